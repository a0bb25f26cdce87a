"""The memories that can hold a whole tensor, and the way that a streamed tensor takes through them."""

from functools import lru_cache

from zigzag_plus.hardware.accelerator import Accelerator, Direction, Memory

# The name of an on-chip memory, or None for the top memory of whichever operand reads or writes the tensor.
Home = str | None


@lru_cache(maxsize=256)
def shared_levels(accelerator: Accelerator, memory_operand: str) -> tuple[Memory, ...]:
    """The operand's levels of which the whole array shares one copy, and its top level in any case."""
    unspanned = {axis for axis, size in accelerator.array.axes if size > 1}
    *lower, top = accelerator.levels(memory_operand)
    shared = []
    for memory in lower:
        unspanned -= set(memory.served_dimensions)
        if not unspanned:
            shared.append(memory)
    return (*shared, top)


@lru_cache(maxsize=256)
def stream_levels(accelerator: Accelerator, memory_operand: str) -> tuple[Memory, ...]:
    """From the memory in which streamed work is done, the innermost shared one with inputs and outputs, to the top."""
    levels = shared_levels(accelerator, memory_operand)
    common = [memory for memory in shared_levels(accelerator, "I1") if memory in shared_levels(accelerator, "O")]
    outward = accelerator.memories[accelerator.memories.index(common[0]) :] if common else ()
    return (*(memory for memory in levels[:-1] if memory in outward), levels[-1])


def up_to(levels: tuple[Memory, ...], home: Home) -> tuple[Memory, ...]:
    return levels if home is None else levels[: [memory.name for memory in levels].index(home) + 1]


def link_ends(low: Memory, high: Memory, memory_operand: str) -> tuple[tuple[Memory, Direction], ...]:
    """Outputs move up a link, and the others down."""
    return ((low, "th"), (high, "fl")) if memory_operand == "O" else ((high, "tl"), (low, "fh"))
