"""Runs the pipeline over many accelerators: the sweep file, its points, the workers, the store and the fronts."""
