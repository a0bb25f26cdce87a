"""Shape inference, with symbols for the sizes that are open."""
