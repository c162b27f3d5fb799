"""This package defines the built-in benchmarks, and reads their files."""
