"""The compiled parts of the search; docs/search.md explains how they fit together."""
