"""Finds, checks and downloads the pinned data files."""
