"""The guided search of a sweep: multi-objective Bayesian optimisation over its grid. Start at `source.py`."""
