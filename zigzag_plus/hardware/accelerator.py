"""An accelerator: cores, memories, and the links between them. Units are bits, pJ and cycles."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import fsum, prod
from typing import Any, Literal, NamedTuple

from zigzag_plus.core.memo import memoized
from zigzag_plus.hardware.macro import Macro
from zigzag_plus.hardware.memory_types import is_off_chip

# To lower, from higher, from lower, to higher.
Direction = Literal["tl", "fh", "fl", "th"]
# Per axis, the loops unrolled on it with their factors.
Unrolling = tuple[tuple[str, tuple[tuple[str, int], ...]], ...]
MEMORY_OPERANDS = ("I1", "I2", "O")


@dataclass(frozen=True)
class Port:
    """A port of a memory, which moves one word a cycle.

    `allocation` lists what it carries, as pairs of a memory operand (`I1`, `I2` or `O`) and a direction.
    With `is_rate`, `bandwidth_max` is what a rate comes to in a cycle, and no real word. It need not be whole, and the
    smallest access may be larger.
    """

    name: str
    type: Literal["read", "write", "read_write"]
    bandwidth_min: int
    bandwidth_max: float
    allocation: tuple[tuple[str, Direction], ...]
    is_rate: bool = False


@memoized
@dataclass(frozen=True)
class Memory:
    """One level of the memory hierarchy, of which the chip may have many copies.

    `size`, `area` and `leakage_mw` are those of one copy; `r_cost` and `w_cost` are per word of `bandwidth_max`.
    `block_transfers`, `setup_cycles` and `overlap` describe the transfers between it and the memories below it.
    """

    name: str
    size: int
    r_cost: float
    w_cost: float
    operands: tuple[str, ...]
    ports: tuple[Port, ...]
    served_dimensions: tuple[str, ...]
    force_double_buffering: bool = False
    area: float | None = None
    latency: int = 1
    mem_type: str = "sram"
    estimated: bool = False
    leakage_mw: float | None = None
    block_transfers: bool = False
    setup_cycles: float = 0.0
    overlap: float = 1.0

    @property
    def off_chip(self) -> bool:
        return is_off_chip(self.mem_type)

    def port_for(self, memory_operand: str, direction: Direction) -> Port:
        return next(port for port in self.ports if (memory_operand, direction) in port.allocation)

    def word_energy(self, direction: Direction) -> float:
        return self.r_cost if direction in ("tl", "th") else self.w_cost


class Link(NamedTuple):
    """Carries one memory operand between two neighbouring levels."""

    memory_operand: str
    low: Memory
    high: Memory

    @property
    def ends(self) -> tuple[tuple[Memory, Direction], tuple[Memory, Direction]]:
        """The memory that is read and the one that is written. Outputs move up a link, and the others down."""
        if self.memory_operand == "O":
            return (self.low, "th"), (self.high, "fl")
        return (self.high, "tl"), (self.low, "fh")


class MacCost(NamedTuple):
    """What one multiplier takes for one multiply-accumulate."""

    cycles: int
    energy_pj: float


@memoized
@dataclass(frozen=True)
class OperationalArray:
    """The array of multipliers, or of in-memory macros.

    With a `macro`, that prices the MACs, and `unit_energy` is for operations that are no MACs. `other_precisions` pairs
    the bits of activations and weights with the cost of a MAC at those.
    """

    axes: tuple[tuple[str, int], ...]
    unit_energy: float
    unit_area: float | None = None
    systolic_dimensions: tuple[str, ...] = ()
    input_precision: tuple[int, int] | None = None
    accumulator_precision: int | None = None
    other_precisions: tuple[tuple[tuple[int, int], MacCost], ...] = ()
    scale_unit_energy: bool = False
    unit_leakage_mw: float | None = None
    macro: Macro | None = None
    min_row_cycles: float = 0.0

    @property
    def kind(self) -> str:
        return f"{self.macro.kind}_imc" if self.macro else "multipliers"

    @cached_property
    def multipliers(self) -> int:
        return prod(size for _, size in self.axes)

    @property
    def lanes(self) -> int:
        """How many operations other than MACs it does in a cycle. A macro has one adder a column for them."""
        return self.macro.columns * self.macro.count if self.macro else self.multipliers

    def mac_cost(self, activation_bits: int, weight_bits: int) -> MacCost:
        """The cost of a MAC outside a macro, in the fastest mode.

        Operands that are wider than the multiplier are split, with a pass for each pair of pieces.
        """
        bits, native = (activation_bits, weight_bits), MacCost(1, self.unit_energy)
        if self.input_precision is None:
            return native
        modes = {self.input_precision: native, **dict(self.other_precisions)}
        if bits in modes:
            return modes[bits]
        passes = {widths: prod(map(pieces, bits, widths)) for widths in modes}
        cost = min(MacCost(count * modes[mode].cycles, count * modes[mode].energy_pj) for mode, count in passes.items())
        if not self.scale_unit_energy:
            return cost
        # An operand of no bits is absent, as the weights of a pooling layer are, and scales nothing.
        scale = prod(own / stated for own, stated in zip(bits, self.input_precision, strict=True) if own)
        return MacCost(cost.cycles, self.unit_energy * scale)


def pieces(bits: int, width: int) -> int:
    """Into how many pieces a multiplier's input of this `width` splits an operand."""
    return max(1, -(-bits // width))


@dataclass(frozen=True)
class VectorUnit:
    """Does the work that is no multiply-accumulate: `lanes` operations a cycle, at `unit_energy` each."""

    lanes: int
    unit_energy: float
    unit_area: float | None = None
    unit_leakage_mw: float | None = None


@dataclass(frozen=True)
class Core:
    """The units that compute. `dataflows` are the unrollings that its array is wired for, if the file states any."""

    array: OperationalArray
    vector_unit: VectorUnit | None = None
    dataflows: Unrolling = ()


@memoized
@dataclass(frozen=True)
class Accelerator:
    """A chip, as the cost model sees it. An accelerator file describes one core.

    Memories are listed innermost first, and each has a port for every flow that can occur.
    `clock_mhz` is the file's, or else that of its macro. `leakage_mw` is in addition to that of the parts.
    `fuses` and `prefetches` say whether its compiler can fuse layers, and load weights ahead of their layer.
    """

    name: str
    cores: tuple[Core, ...]
    memories: tuple[Memory, ...]
    clock_mhz: float | None = None
    leakage_mw: float | None = None
    layer_overhead_cycles: float = 0.0
    fuses: bool = True
    prefetches: bool = True

    @property
    def core(self) -> Core:
        """The core that runs every step."""
        (core,) = self.cores
        return core

    @cached_property
    def array(self) -> OperationalArray:
        return self.core.array

    @property
    def vector_unit(self) -> VectorUnit | None:
        return self.core.vector_unit

    def with_core(self, **changes: Any) -> "Accelerator":
        """A copy whose core has another `array`, `vector_unit` or `dataflows`."""
        return replace(self, cores=(replace(self.core, **changes),))

    def links(self, memory_operand: str) -> tuple[Link, ...]:
        """The links that carry `I1`, `I2` or `O`, innermost first."""
        return tuple(Link(memory_operand, low, high) for low, high in pairwise(self.levels(memory_operand)))

    def levels(self, memory_operand: str) -> tuple[Memory, ...]:
        """The memories that hold `I1`, `I2` or `O`, innermost first."""
        return self._levels.get(memory_operand, ())

    @property
    def top_memories(self) -> set[Memory]:
        """Those that are the outermost level of some operand."""
        return {self.levels(operand)[-1] for operand in MEMORY_OPERANDS}

    @cached_property
    def _levels(self) -> dict[str, tuple[Memory, ...]]:
        return {held: tuple(memory for memory in self.memories if held in memory.operands) for held in MEMORY_OPERANDS}

    @cached_property
    def operation_unit(self) -> VectorUnit:
        """What does the operations that are no MACs: the vector unit, or else the array, one a multiplier and cycle."""
        return self.vector_unit or VectorUnit(self.array.lanes, self.array.unit_energy)

    @property
    def total_leakage_mw(self) -> float | None:
        """The sum of all leakage that the file states; None if it states none."""
        parts = [(1, self.leakage_mw), (self.array.multipliers, self.array.unit_leakage_mw)]
        parts += [(self.vector_unit.lanes, self.vector_unit.unit_leakage_mw)] if self.vector_unit else []
        parts += [(self.copies(memory), memory.leakage_mw) for memory in self.memories if memory.leakage_mw is not None]
        stated = [copies * each for copies, each in parts if each is not None]
        return fsum(stated) if stated else None

    @cached_property
    def static_pj_per_cycle(self) -> float:
        """The energy that leaks in a cycle; 0 without a clock or a stated leakage."""
        return 1000 * (self.total_leakage_mw or 0.0) / self.clock_mhz if self.clock_mhz else 0.0

    def feeds_memories(self, memory: Memory) -> bool:
        """Whether some operand has a level below this memory."""
        return any(self.levels(operand)[0] != memory for operand in memory.operands)

    @property
    def cells(self) -> Memory | None:
        """The memory that a macro computes in."""
        return self.levels("I2")[0] if self.array.macro else None

    def copies(self, memory: Memory) -> int:
        """How many of a memory the chip has: one per position of the axes that neither it nor a level below serves."""
        counts = []
        for operand in memory.operands:
            levels = self.levels(operand)
            spanned = {axis for level in levels[: levels.index(memory) + 1] for axis in level.served_dimensions}
            counts.append(prod(size for axis, size in self.array.axes if axis not in spanned))
        return max(counts)
