"""The keys of an accelerator file, and the values that each takes."""

from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from zigzag_plus.core.fields import (
    MAX_LOOP_SIZE,
    ONE_OR_MORE,
    PAIRS,
    Bits,
    Cost,
    Section,
    Text,
    choice,
    distinct,
    parse_choice,
    parse_loop,
    parse_name,
    parse_whole,
    split_pair,
    whole,
)
from zigzag_plus.hardware.accelerator import Direction

MEMORY_OPERANDS = ("I1", "I2", "O")
MAX_AXES = 6
MAX_LEVELS = 8
MAX_AXIS_SIZE = 2**20


def _axis(value: object) -> str:
    return parse_name(value, "D[0-9]{1,2}", "an axis. Write D1, D2 and so on")


def _flow(value: object) -> tuple[str, str]:
    operand, direction = split_pair(value, "I1, tl")
    return parse_choice(operand, MEMORY_OPERANDS), parse_choice(direction, ("tl", "fh", "fl", "th"))


def _unrolled_loop(value: object) -> tuple[str, int]:
    loop, factor = split_pair(value, "K, 32")
    return parse_loop(loop), parse_whole(factor, 1, MAX_LOOP_SIZE)


def _distinct_axes(value: object) -> object:
    """`d1` and `D1` are one key, which must not silently lose a value."""
    if isinstance(value, dict):
        distinct()([key.strip().upper() for key in value])
    return value


_Value = TypeVar("_Value")
Axis = Annotated[str, BeforeValidator(_axis)]
Axes = Annotated[list[Axis], ONE_OR_MORE, AfterValidator(distinct())]
PerAxis = Annotated[dict[Axis, _Value], BeforeValidator(_distinct_axes)]
MemoryOperand = Annotated[str, choice(*MEMORY_OPERANDS)]
UnrolledLoops = Annotated[
    list[Annotated[tuple[str, int], BeforeValidator(_unrolled_loop)]],
    PAIRS,
    AfterValidator(distinct(lambda unrolled: unrolled[0])),
]


class PortSection(Section):
    name: Text = Field(description="a name such as r_port_1")
    type: Annotated[Literal["read", "write", "read_write"], choice("read", "write", "read_write")] = Field(
        description="read, write or read_write"
    )
    bandwidth_min: Bits = Field(description="the bits of the smallest access")
    bandwidth_max: Bits = Field(description="the bits that the port moves in a cycle")
    allocation: Annotated[list[Annotated[tuple[str, Direction], BeforeValidator(_flow)]], PAIRS] = Field(
        description="the flows on this port, such as `I1, tl`"
    )


class MemorySection(Section):
    size: Bits = Field(description="the bits in one copy of the memory")
    r_cost: Cost | None = None
    w_cost: Cost | None = None
    area: Cost | None = None
    latency: Annotated[int, whole(0, 2**31)] = 1
    mem_type: Text | None = None
    auto_cost_extraction: bool = False
    operands: Annotated[list[MemoryOperand], Field(min_length=1), ONE_OR_MORE, AfterValidator(distinct())] = Field(
        description="which of I1, I2 and O the memory holds"
    )
    ports: Annotated[list[PortSection], AfterValidator(distinct(lambda port: port.name))] = Field(
        description="a list of ports, each with name, type, bandwidth_min, bandwidth_max and allocation"
    )
    served_dimensions: Axes = Field(description="the axes that share one copy, or [] for a copy per multiplier")
    force_double_buffering: bool = False


class ArraySection(Section):
    dimensions: Annotated[Axes, Field(min_length=1, max_length=MAX_AXES)] = Field(
        description="the axes of the array, such as [D1, D2]"
    )
    sizes: Annotated[list[Annotated[int, whole(1, MAX_AXIS_SIZE)]], ONE_OR_MORE] = Field(
        description="the multipliers along each axis, such as [32, 32]"
    )
    unit_energy: Cost | None = None
    unit_area: Cost | None = None
    systolic_dimensions: Axes | None = None
    input_precision: Annotated[list[Annotated[int, whole(1, 1024)]], Field(min_length=2, max_length=2)] | None = None
    is_imc: bool = False
    imc_type: Annotated[str, choice("analog", "digital")] | None = None
    adc_resolution: Cost | None = None
    bit_serial_precision: Cost | None = None


class VectorUnitSection(Section):
    lanes: Annotated[int, whole(1, MAX_AXIS_SIZE)] = Field(description="the operations that it does in a cycle")
    unit_energy: Cost = Field(description="the pJ of one operation")
    unit_area: Cost | None = None


class AcceleratorSection(Section):
    name: Text | None = None
    memories: dict[str, MemorySection] = Field(description="the memories by name, innermost first")
    operational_array: ArraySection = Field(description="the multipliers' dimensions, sizes and unit_energy")
    dataflows: PerAxis[UnrolledLoops] | None = None
    vector_unit: VectorUnitSection | None = None
