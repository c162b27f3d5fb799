"""This package holds the tables and the claims of ZO-DARTS+ (Xie et al., 2024)."""
