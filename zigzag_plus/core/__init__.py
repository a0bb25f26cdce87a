"""Errors, diagnostics, units and YAML with line numbers."""
