"""A record of the changes to a model."""
