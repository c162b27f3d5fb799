"""What ranking and selection share: a sample of a benchmark, its scores, and the rankings made of them."""
