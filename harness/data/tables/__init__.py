"""This package reads users' tables of architectures, which hold their scores or their ground truth.

Every file first becomes a TextGrid, which is rows of text (`formats`, `grid`). Finding the header and
the column of architectures turns that into a Sheet (`header_rows`, `arch_column`, `sheet`). `scores` and
`truth` then read a Sheet's numbers. A *field* is the text at one row and column.
"""
