"""Export of results for other tools: `source` selects the rows, the writers encode them, `destination` commits them."""
