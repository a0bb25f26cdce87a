"""Mappings, and the constraints of a mapping file."""
