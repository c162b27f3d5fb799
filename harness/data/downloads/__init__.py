"""This package finds, checks and downloads the pinned data files."""
