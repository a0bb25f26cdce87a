"""Suggestions for names that are not known."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 16


def nearest(name: str, known: Iterable[str]) -> list[str]:
    """Up to two known names that `name` may be a misspelling of, likeliest first."""
    spelled = {option.lower(): option for option in known}
    if name.lower() in spelled:
        return [spelled[name.lower()]]
    return [spelled[option] for option in get_close_matches(name[:200].lower(), spelled, n=2, cutoff=0.7)]


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to `name`, or with all of them if none is near."""
    options = list(known)
    if near := nearest(name, options):
        return f"Did you mean {' or '.join(f'`{option}`' for option in near)}?"
    if not options:
        return "Remove it."
    return f"Use one of: {', '.join(options[:_MOST_LISTED])}{', ...' if len(options) > _MOST_LISTED else '.'}"
