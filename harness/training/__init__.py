"""Trains any space's network on images: batches, checkpoints and curves. `jobs` needs no torch."""
