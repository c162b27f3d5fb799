"""Any table as HTML, Markdown, LaTeX, CSV and terminal text. Nothing here names a kind or imports torch."""
