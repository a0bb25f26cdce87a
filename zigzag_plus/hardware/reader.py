"""Reads an accelerator file: brings its keys to the current form, checks them, and builds the `Accelerator`."""

from contextlib import suppress
from math import prod
from pathlib import PurePath
from typing import Any

from pydantic import TypeAdapter

from zigzag_plus.core.document import Document
from zigzag_plus.core.errors import Diagnostic, ZigzagPlusError
from zigzag_plus.core.fields import optional_keys
from zigzag_plus.core.keys import KeySorter
from zigzag_plus.core.yaml_tree import Tree
from zigzag_plus.hardware.accelerator import (
    MEMORY_OPERANDS,
    Accelerator,
    Core,
    MacCost,
    Memory,
    OperationalArray,
    Port,
    VectorUnit,
)
from zigzag_plus.hardware.checks import cells_of, check_array, check_array_and_memories, check_axes, check_chip
from zigzag_plus.hardware.estimates import DEFAULT_TECHNOLOGY_NM, MemoryEstimate, estimate_macro_cells, estimate_section
from zigzag_plus.hardware.macro import Macro
from zigzag_plus.hardware.memory_types import type_of
from zigzag_plus.hardware.metrics import peak_of
from zigzag_plus.hardware.ports import PortExpander
from zigzag_plus.hardware.relative import CLOCK, Relative, word_energy
from zigzag_plus.hardware.schema import (
    MAX_LEVELS,
    VOCABULARY,
    AcceleratorSection,
    ArraySection,
    Clock,
    MemorySection,
    OperandTypesSection,
    with_pairs_as_text,
)

MAX_MEMORIES = 256
MAX_PORTS = 256
# For a file whose clock has an error. That is reported by itself, and is no reason to refuse its rates too.
_PLACEHOLDER_MHZ = 1000.0


def load_accelerator(source: object, *, macro_alone: bool = False) -> tuple[Accelerator, list[Diagnostic]]:
    """The accelerator in a file, a bundled example or a dict, and the warnings about it.

    `macro_alone` also admits a macro with no memory but its cells, on which no layer can run.
    """
    document = open_accelerator(source)
    accelerator = _accelerator(document, _parse(document))
    if accelerator.array.macro and len(accelerator.memories) == 1 and not macro_alone:
        _reject_macro_alone(document, accelerator)
    return accelerator, document.finish()


def current_accelerator(source: object) -> tuple[dict[str, Any], list[Diagnostic]]:
    """An accelerator file of any form as plain data in the current form, and the warnings about it.

    Ports are named and numbers are bare, but for rates, times and energies a bit, which must outlast a change of clock.
    """
    document = open_accelerator(source)
    section = _parse(document)
    data: dict[str, Any] = {"name": _accelerator(document, section).name}
    data |= with_pairs_as_text(section.model_dump(exclude_unset=True, exclude_none=True))
    for name, memory in section.memories.items():
        # ZigZag requires this key.
        data["memories"][name].setdefault("latency", memory.latency)
    return data, document.finish()


def open_accelerator(source: object) -> Document:
    """Open an accelerator file, and give its keys their current names and its memories named ports.

    Its values are not checked yet. The document keeps the lines that they came from.
    """
    document = Document.open(source, "hardware", "accelerator")
    if not isinstance(data := document.data, dict):
        document.fail((), "not an accelerator. Give a file with the keys `memories` and `operational_array`.")
    if data.keys() & {"type", "cores"}:
        from zigzag_plus.hardware.older_forms import reject_unmodelled_stream_files

        reject_unmodelled_stream_files(document)
    _check_limits(document)
    KeySorter(document, AcceleratorSection, VOCABULARY).sort(data)
    document.context[CLOCK] = clock_of(data)
    document.repeats = [((str(place[0]).lower(), *place[1:]), line) for place, line in document.repeats]
    memories = _memory_blocks(data)
    top_levels = {operand: name for name, memory in memories.items() for operand in _operands(memory)}
    for name, memory in memories.items():
        is_top = {operand: top_levels[operand] == name for operand in _operands(memory)}
        PortExpander(document, ("memories", name), memory, is_top).expand()
    return document


def clock_of(data: dict[str, Any]) -> float | None:
    """Find the clock before the file is checked, as its rates and times need it: `clock_mhz`, else the macro's."""
    if data.get("clock_mhz") is not None:
        with suppress(ValueError):
            return float(TypeAdapter(Clock).validate_python(data["clock_mhz"]))
        return _PLACEHOLDER_MHZ
    block = data.get("operational_array")
    if not isinstance(block, dict) or "is_imc" not in block:
        return None
    with suppress(ValueError, ZigzagPlusError):
        array, scratch = ArraySection.model_validate(block), Document(Tree(), "")
        check_array(scratch, array)
        scratch.finish()
        # The size of the cells has no part in the clock.
        return _macro(array, cell_bits=0).clock_mhz if array.is_imc else None
    return _PLACEHOLDER_MHZ


def _check_limits(document: Document) -> None:
    """Refuse too many memories or ports, before any work that grows with their number."""
    if isinstance(memories := document.data.get("memories"), dict) and len(memories) > MAX_MEMORIES:
        document.fail(("memories",), f"{len(memories):,} memories. Use at most {MAX_LEVELS} levels for each operand.")
    for name, memory in _memory_blocks(document.data).items():
        if isinstance(ports := memory.get("ports"), list) and len(ports) > MAX_PORTS:
            document.fail(("memories", name, "ports"), f"{len(ports):,} ports. List at most {MAX_PORTS}.")


def _memory_blocks(data: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The memories that are blocks of keys. The schema reports the others."""
    memories = data["memories"] if isinstance(data.get("memories"), dict) else {}
    return {name: memory for name, memory in memories.items() if isinstance(memory, dict)}


def _operands(memory: dict[str, Any]) -> list[str]:
    """The operands of a memory that is not parsed yet. Empty if they have an error, which the schema reports."""
    written = memory.get("operands")
    items = written.split(",") if isinstance(written, str) else written if isinstance(written, list) else []
    names = [item.strip().upper() if isinstance(item, str) else "" for item in items]
    return names if len(set(names) & set(MEMORY_OPERANDS)) == len(names) else []


def _parse(document: Document) -> AcceleratorSection:
    """The checked keys of a normalised document. Raises with all its errors."""
    array = check_array_and_memories(document)
    section = document.salvage(AcceleratorSection, document.data, (), optional_keys(AcceleratorSection))
    dataflows = document.data.get("dataflows")
    if array and isinstance(dataflows, dict):
        check_axes(document, ("dataflows",), [axis.strip().upper() for axis in dataflows], array.dimensions)
    if section is None:
        raise document.as_error()
    document.finish()
    return section


def _accelerator(document: Document, section: AcceleratorSection) -> Accelerator:
    array, dataflows = section.operational_array, section.dataflows or {}
    cells = cells_of(section.memories) if array.is_imc else None
    macro = None if cells is None else _macro(array, section.memories[cells].size)
    if macro:
        check_chip(document, section, macro)
    memories: list[Memory] = []
    for name, memory in section.memories.items():
        estimate = None
        if memory.auto_cost_extraction and macro and name == cells:
            estimate = estimate_macro_cells(document, name, memory, macro)
        elif memory.auto_cost_extraction:
            estimate = estimate_section(document, name, memory, section.technology_nm or DEFAULT_TECHNOLOGY_NM)
        memories.append(_memory(name, memory, estimate, is_last=len(memories) + 1 == len(section.memories)))
    core = Core(
        array=_array(array, macro, section.operand_precision),
        dataflows=tuple((axis, tuple(dataflows[axis])) for axis in array.dimensions if axis in dataflows),
        vector_unit=VectorUnit(**section.vector_unit.model_dump()) if section.vector_unit else None,
    )
    accelerator = Accelerator(
        name=section.name or PurePath(document.label).stem,
        cores=(core,),
        memories=tuple(memories),
        clock_mhz=section.clock_mhz or (macro.clock_mhz if macro else None),
        leakage_mw=section.leakage_mw,
        layer_overhead_cycles=float(section.layer_overhead_cycles),
        fuses=section.compiler is None or section.compiler.fusion,
        prefetches=section.compiler is None or section.compiler.prefetch,
    )
    if accelerator.total_leakage_mw and not accelerator.clock_mhz:
        document.warn("HW009", (), "leakage is stated, and without a clock it cannot be counted. Add `clock_mhz`.")
    return accelerator


def _macro(array: ArraySection, cell_bits: int) -> Macro:
    """The macro that an array's checked keys describe, with `cell_bits` at each crossing."""
    assert array.imc_type
    assert array.input_precision
    assert array.bit_serial_precision
    (column_axis, columns), (row_axis, rows), *others = array.macro_axes
    input_bits, weight_bits = array.input_precision
    return Macro(
        kind=array.imc_type,
        column_axis=column_axis,
        row_axis=row_axis,
        columns=columns,
        rows=rows,
        count=prod(size for _, size in others),
        input_bits=input_bits,
        weight_bits=weight_bits,
        bits_per_cycle=array.bit_serial_precision,
        adc_bits=array.adc_resolution or 0.0,
        depth=cell_bits // weight_bits,
    )


def _reject_macro_alone(document: Document, accelerator: Accelerator) -> None:
    peak = peak_of(accelerator)
    figures = {"TOP/s": peak.tops, "TOP/s/W": peak.tops_per_w, "TOP/s/mm²": peak.tops_per_mm2}
    message = (
        "this is a macro alone: no memory holds the inputs (I1) and outputs (O) of a layer, so none can run. "
        f"Its peak is {', '.join(f'{value:.4g} {unit}' for unit, value in figures.items() if value)}; "
        "`zigzag-plus describe` gives these by component. To run a network, add memories as the example "
        "`analog_imc` does."
    )
    document.error(("memories",), message, "HW066")


def _array(array: ArraySection, macro: Macro | None, types: OperandTypesSection | None) -> OperationalArray:
    unit_energy = macro.addition_energy if macro and array.unit_energy is None else array.unit_energy
    assert unit_energy is not None
    precision = array.input_precision or ([types.input] * 2 if types and types.input else None)
    return OperationalArray(
        axes=tuple(zip(array.dimensions, array.sizes, strict=True)),
        unit_energy=unit_energy,
        unit_area=None if macro else array.unit_area,
        systolic_dimensions=tuple(array.systolic_dimensions or ()),
        input_precision=(precision[0], precision[1]) if precision else None,
        accumulator_precision=array.accumulator_precision or (types.accumulator if types else None),
        other_precisions=tuple(
            ((entry.input_precision[0], entry.input_precision[1]), MacCost(entry.cycles, entry.unit_energy))
            for entry in array.other_precisions or ()
        ),
        scale_unit_energy=array.scale_unit_energy,
        unit_leakage_mw=array.unit_leakage_mw,
        macro=macro,
        min_row_cycles=float(array.min_row_cycles),
    )


def _memory(name: str, memory: MemorySection, estimate: MemoryEstimate | None, *, is_last: bool) -> Memory:
    costs = estimate or memory
    assert costs.r_cost is not None
    assert costs.w_cost is not None
    return Memory(
        name=name,
        size=memory.size,
        r_cost=word_energy(costs.r_cost, max(memory.widths("read"), default=1)),
        w_cost=word_energy(costs.w_cost, max(memory.widths("write"), default=1)),
        operands=tuple(memory.operands),
        ports=_ports(memory),
        served_dimensions=tuple(memory.served_dimensions),
        force_double_buffering=memory.force_double_buffering,
        area=costs.area,
        latency=memory.latency,
        mem_type=type_of(name, memory.mem_type, memory.size if is_last and not estimate else 0),
        estimated=estimate is not None,
        leakage_mw=memory.leakage_mw,
        block_transfers=memory.block_transfers,
        setup_cycles=float(memory.setup_cycles),
        overlap=memory.overlap,
    )


def _ports(memory: MemorySection) -> tuple[Port, ...]:
    """Build a memory's ports. As in ZigZag, a flow that several ports list belongs to the last of them."""
    port_of_flow = {flow: port.name for port in memory.ports for flow in port.allocation}
    return tuple(
        Port(
            name=port.name,
            type=port.type,
            bandwidth_min=port.bandwidth_min,
            bandwidth_max=float(port.bandwidth_max) if port.bandwidth_max % 1 else int(port.bandwidth_max),
            allocation=tuple(flow for flow in dict.fromkeys(port.allocation) if port_of_flow[flow] == port.name),
            is_rate=isinstance(port.bandwidth_max, Relative),
        )
        for port in memory.ports
    )
