"""What search and truth share: an image set, how networks are trained on it, and the task that does so."""
