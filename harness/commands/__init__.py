"""Each command from start to finish, behind the command line and the Python API alike."""
