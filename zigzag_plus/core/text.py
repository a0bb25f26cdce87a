"""Users' names, as they stand in a message."""

from collections.abc import Collection
from itertools import islice


def some(items: Collection[str], most: int, separator: str = ", ") -> str:
    """`a, b and 3 more`."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return separator.join(islice(items, most)) + more


def some_names(names: Collection[str], most: int = 8) -> str:
    return some([f"`{name}`" for name in names], most)


def printable(text: str) -> str:
    """With control characters written out, so that a name can neither steer a terminal nor break a line."""
    return text if text.isprintable() else "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
