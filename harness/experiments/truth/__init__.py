"""This package builds a benchmark of one's own, by training a sample of a search space on an image set."""
