"""Running tasks in worker processes, and keeping their results."""
