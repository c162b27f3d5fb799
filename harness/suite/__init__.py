"""Suites: from a YAML file to tasks, and from the tasks' results to table rows."""
