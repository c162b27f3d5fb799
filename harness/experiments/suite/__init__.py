"""Suite files, and what a kind of experiment makes of one. Nothing here names a kind."""
