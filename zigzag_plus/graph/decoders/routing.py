"""How many experts a pass needs, if each token picks its own at random."""

from math import floor


def experts_used(count: int, chosen: int, tokens: int, rounding: float) -> int:
    """The expected number of distinct experts, rounded up if its fraction is at least `1 - rounding`."""
    expected = count * (1 - (1 - chosen / count) ** tokens)
    return max(chosen, min(floor(expected + rounding), count, chosen * tokens))


def rounding_of(block: int, blocks: int) -> float:
    """Early blocks round down and late ones up, so that the mean over a model keeps the expectation's fraction."""
    return (block + 0.5) / blocks
