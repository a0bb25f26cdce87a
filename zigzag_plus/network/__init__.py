"""The cost of a whole network."""
