"""Ranking suites: proxies and rankers against a benchmark's trained accuracies."""
