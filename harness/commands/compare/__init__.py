"""This package finds what changed between two reports, and between two runs of the benchmarking tool asv."""
