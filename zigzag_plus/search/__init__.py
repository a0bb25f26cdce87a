"""The best mapping of one layer, with a proved lower bound."""
