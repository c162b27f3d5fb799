"""Correlations, tests and metrics: arrays in, numbers out."""
