"""This package reads suite files, and defines the contract that every kind of experiment follows."""
