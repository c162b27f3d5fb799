"""Ground truth: the published benchmarks, and the readers of their files."""
