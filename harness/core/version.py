"""This module holds the release number, which the build reads too."""

__version__ = "0.2.0"
