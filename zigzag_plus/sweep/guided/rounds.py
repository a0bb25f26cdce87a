"""The rounds of a guided search, which make its choices independent of the order in which workers finish."""

from collections.abc import Iterator
from itertools import count

_LEAST_ROUND = 2
# A round is this share of the designs before it. Larger rounds keep more workers busy, and learn more slowly.
_GROWTH = 16


def round_turns() -> Iterator[range]:
    """The turns of each round. They do not depend on the budget, so a larger one keeps the designs of a smaller."""
    start = 0
    for _ in count():
        stop = start + max(_LEAST_ROUND, start // _GROWTH)
        yield range(start, stop)
        start = stop
