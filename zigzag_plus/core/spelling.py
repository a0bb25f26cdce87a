"""Suggestions for names that are not known."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import groupby

_MOST_LISTED = 16


def nearest(name: str, known: Iterable[str]) -> list[str]:
    """Up to two known names that `name` may be a misspelling of, likeliest first."""
    spelled = {option.lower(): option for option in known}
    if name.lower() in spelled:
        return [spelled[name.lower()]]
    close = get_close_matches(name[:200].lower(), spelled, n=2, cutoff=0.7)
    # A doubled letter is too much of a short name, such as `KK`, for the ratio to forgive.
    undoubled = "".join(letter for letter, _ in groupby(name[:200].lower()))
    return [spelled[option] for option in close or ([undoubled] if undoubled in spelled else [])]


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to `name`, or with all of them if none is near."""
    options = list(known)
    if near := nearest(name, options):
        return f"Did you mean {' or '.join(f'`{option}`' for option in near)}?"
    if not options:
        return "Remove it."
    return f"Use one of: {', '.join(options[:_MOST_LISTED])}{', ...' if len(options) > _MOST_LISTED else '.'}"


def slips(typed: str, name: str) -> int:
    """How many letters must be added, dropped, changed or swapped with a neighbour to make `typed` into `name`."""
    rows = [list(range(len(name) + 1))]
    for i, letter in enumerate(typed, 1):
        row = [i]
        for j, wanted in enumerate(name, 1):
            row.append(min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (letter != wanted)))
            if i > 1 and j > 1 and (typed[i - 2], letter) == (wanted, name[j - 2]):
                row[-1] = min(row[-1], rows[-2][j - 2] + 1)
        rows.append(row)
    return rows[-1][-1]
