"""Search and truth suites share this package: an image set, and how networks are trained on it."""
