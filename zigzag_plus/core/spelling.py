"""Suggestions for names that are not known."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 16


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to `name`, or with all of them if none is near."""
    spelled = {option.lower(): option for option in known}
    if nearest := get_close_matches(name[:100].lower(), spelled, n=2, cutoff=0.7):
        return f"Did you mean {' or '.join(f'`{spelled[option]}`' for option in nearest)}?"
    options = list(spelled.values())
    if not options:
        return "Remove it."
    return f"Use one of: {', '.join(options[:_MOST_LISTED])}{', ...' if len(options) > _MOST_LISTED else '.'}"
