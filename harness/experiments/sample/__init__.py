"""Ranking and selection suites share this package: a sample of a benchmark, its scores and its rankings."""
