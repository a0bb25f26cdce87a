"""A result as a table, a loop nest, CSV and HTML."""
