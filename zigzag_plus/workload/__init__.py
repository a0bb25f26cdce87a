"""Layers as loop nests, and the graph that joins them."""
