"""The accelerator and its file."""
