"""This package holds what every layer may use: errors, options, hashing, files, seeds and progress."""
