"""This package holds the tables and the claims of ParZC (Dong et al., 2024)."""
