"""One search on a user's images: running it, judging its model, and keeping its files."""
