"""Sequential methods, which choose each architecture from the accuracies of those trained before it."""
