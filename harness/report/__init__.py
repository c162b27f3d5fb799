"""This package renders any table as HTML, Markdown, LaTeX, CSV or terminal text.

It knows no kind of experiment, only the contract in `table.py`, and it never imports torch.
"""
