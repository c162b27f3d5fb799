"""What every layer may use: errors, hashing, files, seeds and progress."""
