"""The constraints that a mapping file and the options put on the mappings of one layer."""

from dataclasses import dataclass

from zigzag_plus.hardware.accelerator import Unrolling
from zigzag_plus.mapping.mapping import DEFAULT_LINKS, Cuts, OperandLinks


@dataclass(frozen=True)
class OrderedLoop:
    """One entry of a `temporal_ordering`.

    With no `size`, the search chooses how often the loop runs here. With no `loop` either, the entry is a
    wildcard: any loops, in any order. Beside a wildcard, a loop's first open entry takes at least one of its factors.
    """

    loop: str | None = None
    size: int | None = None


@dataclass(frozen=True)
class Constraints:
    """Constraints on one layer. They name only axes that the array has and loops that the layer has."""

    spatial: Unrolling = ()
    """The axes that are given, with their factors as written; the search may lower them. Other axes are open."""
    hints: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Per open axis, the only loops that may lie on it."""
    ordering: tuple[OrderedLoop, ...] = ()
    """The loop order, innermost first, if any. Without a wildcard, the loops that it omits run outside the others."""
    cuts: Cuts = ()
    """For some or all operands, how many entries of `ordering` lie at or below each level."""
    links: OperandLinks = DEFAULT_LINKS
    linked: bool = False
    """Whether the `links` are given, so that the inputs may not swap their memories."""
    mixed: bool = False
    """Whether an open axis may hold several loops."""
    even: bool = False
    """Whether the operands that share a memory must be cut at the same loop there."""
    dividing: bool = False
    """Whether the tiles that the search chooses must divide their loops, as in ZigZag."""
