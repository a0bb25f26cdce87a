"""The cost of one layer under one mapping."""
