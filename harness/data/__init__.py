"""This package reads the data that experiments need: benchmarks, images and users' tables."""
