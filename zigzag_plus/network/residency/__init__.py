"""Chooses the memory in which each tensor stays between the layers."""
