"""This package judges the claims of published papers against a report's results."""
