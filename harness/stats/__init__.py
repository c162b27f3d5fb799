"""This package computes correlations, tests and metrics from arrays. It knows no models and no files."""
