"""Search suites: each method finds a cell on an image set, and the cell is retrained and tested."""
