"""Pinned data files, and the ground truth and images read from them."""
