"""This package carries out each command. Both the command line and the Python API call it."""
