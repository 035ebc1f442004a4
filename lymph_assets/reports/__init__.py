"""Figures and the HTML page, from published tables. Nothing here changes a result."""
