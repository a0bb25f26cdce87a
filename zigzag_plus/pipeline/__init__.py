"""Stages, and the pipeline that runs them."""
