"""A benchmark of one's own: a sample of a space, trained on an image set."""
