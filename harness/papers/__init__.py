"""Which of the papers' claims the results bear out."""
