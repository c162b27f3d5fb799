"""Rank correlations and their intervals: arrays in, numbers out."""
