"""The kinds of experiment. Each folder has one's settings, tasks, table, prose and figures."""
