"""Image sets: the built-in ones, and users' own folders and files."""
