"""This package carries out the `search` command: it runs one search, judges its model and saves its files."""
