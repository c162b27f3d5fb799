"""One-shot methods, which train a supernet and read a cell off its architecture weights α."""
