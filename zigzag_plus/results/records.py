"""The parts of a layer's cost that the cost model makes itself."""

from dataclasses import field

from zigzag_plus.hardware.accelerator import Direction
from zigzag_plus.results.base import OMITTED_IF_EMPTY, Number, Record

# The fields of a `Latency`, in the order and with the names that reports give them.
CAUSES = {
    "compute_cycles": "compute",
    "stall_cycles": "stall",
    "bandwidth_wait_cycles": "bandwidth wait",
    "first_load_cycles": "first load",
    "last_store_cycles": "last store",
    "drain_cycles": "drain",
    "short_row_cycles": "short rows",
    "op_cycles": "fused operations",
    "overhead_cycles": "overhead",
}


class Traffic(Record):
    """The transfers of one operand in one direction at one memory, over the whole layer."""

    memory: str
    """The memory's name."""
    operand: str
    """`W` for weights, `I` for inputs or `O` for outputs."""
    direction: Direction
    """Reads to the level below (`tl`) or above (`th`), or writes from the level above (`fh`) or below (`fl`)."""
    port: str
    """The port that carries the transfers."""
    elements: float
    """The elements moved, over all copies of the memory."""
    words: Number
    """The words of the port that they take, over all copies of the memory."""
    energy_pj: float
    """The energy of these reads or writes."""
    busy_cycles: float
    """The cycles for which they keep the port busy."""


class Tile(Record):
    """The part of an operand that one copy of a memory holds at a time."""

    memory: str
    """The memory's name."""
    operand: str
    """`W` for weights, `I` for inputs or `O` for outputs."""
    elements: int
    """The tile's elements."""
    stored_bits: int
    """The room that it takes in one copy of the memory."""
    copies: int
    """The copies of the memory that hold such a tile."""
    double_buffered: bool
    """Whether the next tile can be loaded while this one is in use."""


class MemoryFill(Record):
    """How full one copy of a memory is while a layer runs."""

    memory: str
    """The memory's name."""
    used_bits: int
    """The layer's tiles, and the tensors that are kept there for other layers."""
    size_bits: int
    """The size of one copy."""


class Latency(Record):
    """A mapped layer's cycles by cause. They sum to its `latency_cycles`."""

    compute_cycles: float
    """The array multiplies."""
    stall_cycles: float
    """The array waits for a tile that comes late."""
    first_load_cycles: float
    """The first tiles are loaded, before the array can start."""
    last_store_cycles: float
    """The last outputs are stored, after the array has finished."""
    drain_cycles: float
    """A systolic array fills and drains."""
    bandwidth_wait_cycles: float
    """The time by which the busiest port outlasts all the other causes."""
    short_row_cycles: float = 0.0
    """The array idles between passes that are too short to keep it full."""
    overhead_cycles: float = 0.0
    """The accelerator's fixed overhead for each layer."""
    op_cycles: float = 0.0
    """Fused operations run on the array, or the array waits for the vector unit."""
    added_cycles: dict[str, float] = field(default_factory=dict, metadata=OMITTED_IF_EMPTY)
    """The cycles that your own stages added, by name. Absent if there are none."""
