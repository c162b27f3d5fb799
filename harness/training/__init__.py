"""The trainer for any space's network, and the jobs, batches and checkpoints that searches share with it."""
