"""Results as tables and figures. Nothing here imports torch."""
