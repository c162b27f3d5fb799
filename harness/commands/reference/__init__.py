"""This package rebuilds the reference report from its records, and spot-checks them against the code."""
