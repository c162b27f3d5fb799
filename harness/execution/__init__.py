"""This package runs tasks in worker processes, and keeps their results in a store.

Start with `task.Task`, which is the unit of work, and `executor.Executor`, which completes tasks.
"""
