"""Evaluators say what an architecture is worth, by looking it up in a benchmark or by training it."""
