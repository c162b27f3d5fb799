"""This package judges a trained model against baselines, for `search` and for `evaluate MODEL`."""
