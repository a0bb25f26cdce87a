"""An accelerator: an array of multipliers under a hierarchy of memories. Units are bits, pJ and cycles."""

from dataclasses import dataclass
from typing import Literal

# To lower, from higher, from lower, to higher.
Direction = Literal["tl", "fh", "fl", "th"]
# Per axis, the loops unrolled on it with their factors.
Unrolling = tuple[tuple[str, tuple[tuple[str, int], ...]], ...]


@dataclass(frozen=True)
class Port:
    """`allocation` pairs a memory operand (`I1`, `I2` or `O`) with a direction."""

    name: str
    type: Literal["read", "write", "read_write"]
    bandwidth_min: int
    bandwidth_max: int
    allocation: tuple[tuple[str, Direction], ...]


@dataclass(frozen=True)
class Memory:
    """`size` is that of one copy; `r_cost` and `w_cost` are per word of the port's `bandwidth_max`."""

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


@dataclass(frozen=True)
class OperationalArray:
    axes: tuple[tuple[str, int], ...]
    unit_energy: float
    unit_area: float | None = None
    systolic_dimensions: tuple[str, ...] = ()
    input_precision: tuple[int, int] | None = None


@dataclass(frozen=True)
class VectorUnit:
    """Does the work that is no multiply-accumulate: `lanes` operations a cycle, at `unit_energy` each."""

    lanes: int
    unit_energy: float
    unit_area: float | None = None


@dataclass(frozen=True)
class Accelerator:
    """Memories are listed innermost first, and each has a port for every flow that can occur."""

    name: str
    array: OperationalArray
    memories: tuple[Memory, ...]
    dataflows: Unrolling = ()
    vector_unit: VectorUnit | None = None

    def levels(self, memory_operand: str) -> tuple[Memory, ...]:
        """The memories that hold `I1`, `I2` or `O`, innermost first."""
        return tuple(memory for memory in self.memories if memory_operand in memory.operands)
