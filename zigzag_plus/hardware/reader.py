"""Reads an accelerator file."""

from pathlib import PurePath
from typing import Any

from zigzag_plus.core.diagnostics import Diagnostic
from zigzag_plus.core.document import Document
from zigzag_plus.hardware.accelerator import Accelerator, Memory, OperationalArray, Port, VectorUnit
from zigzag_plus.hardware.checks import check_array, check_axes, check_hierarchy, check_memory
from zigzag_plus.hardware.legacy import modernize
from zigzag_plus.hardware.schema import AcceleratorSection, ArraySection, MemorySection


def load_accelerator(source: object) -> tuple[Accelerator, list[Diagnostic]]:
    """The accelerator in a file, a bundled example or a dict, and the warnings about it."""
    document = Document.open(source, "hardware", "accelerator")
    if not isinstance(document.data, dict):
        document.error((), "not an accelerator. Give a file with the keys `memories` and `operational_array`.")
        raise document.refusal()
    modernize(document)
    section = document.parse(AcceleratorSection, document.data)
    array = _check_parts(document, document.data)
    if section is None or array is None:
        raise document.refusal()
    dataflows = section.dataflows or {}
    check_axes(document, ("dataflows",), dataflows, array.dimensions)
    warnings = document.finish()
    accelerator = Accelerator(
        name=section.name or PurePath(document.label).stem,
        array=_array(array),
        memories=tuple(_memory(name, memory) for name, memory in section.memories.items()),
        dataflows=tuple((axis, tuple(dataflows[axis])) for axis in array.dimensions if axis in dataflows),
        vector_unit=VectorUnit(**section.vector_unit.model_dump()) if section.vector_unit else None,
    )
    return accelerator, warnings


def _check_parts(document: Document, data: dict[str, Any]) -> ArraySection | None:
    """Check each part that is well formed, so that a mistake in one does not hide those in another."""
    for place, line in document.repeats:
        if len(place) == 2 and place[0] == "memories":
            document.error(place, f"the memory on line {line} has this name too. Rename one of them.")
    array = None
    if "operational_array" in data:
        array = document.parse(ArraySection, data["operational_array"], ("operational_array",))
    if array:
        check_array(document, array)
    if not isinstance(data.get("memories"), dict):
        return array
    memories = {}
    for name, value in data["memories"].items():
        if memory := document.parse(MemorySection, value, ("memories", name)):
            check_memory(document, name, memory, array)
            memories[name] = memory
    if len(memories) == len(data["memories"]):
        check_hierarchy(document, memories, array)
    return array


def _array(array: ArraySection) -> OperationalArray:
    assert array.unit_energy is not None
    precision = array.input_precision
    return OperationalArray(
        axes=tuple(zip(array.dimensions, array.sizes, strict=True)),
        unit_energy=array.unit_energy,
        unit_area=array.unit_area,
        systolic_dimensions=tuple(array.systolic_dimensions or ()),
        input_precision=(precision[0], precision[1]) if precision else None,
    )


def _memory(name: str, memory: MemorySection) -> Memory:
    assert memory.r_cost is not None
    assert memory.w_cost is not None
    return Memory(
        name=name,
        size=memory.size,
        r_cost=memory.r_cost,
        w_cost=memory.w_cost,
        operands=tuple(memory.operands),
        ports=_ports(memory),
        served_dimensions=tuple(memory.served_dimensions),
        force_double_buffering=memory.force_double_buffering,
        area=memory.area,
        latency=memory.latency,
    )


def _ports(memory: MemorySection) -> tuple[Port, ...]:
    """As in ZigZag, a flow that several ports list belongs to the last of them."""
    carriers = {flow: port.name for port in memory.ports for flow in port.allocation}
    return tuple(
        Port(
            name=port.name,
            type=port.type,
            bandwidth_min=port.bandwidth_min,
            bandwidth_max=port.bandwidth_max,
            allocation=tuple(flow for flow in dict.fromkeys(port.allocation) if carriers[flow] == port.name),
        )
        for port in memory.ports
    )
