"""Holds the accelerator and the mapping file against the layers."""

from collections.abc import Iterator, Mapping
from typing import Literal

from zigzag_plus.lint.design.design import Design, PlacedLayer, some_layers
from zigzag_plus.lint.design.entries import check_factors, check_orderings
from zigzag_plus.lint.design.memories import check_order, check_room
from zigzag_plus.lint.design.occupancy import check_occupancy
from zigzag_plus.lint.design.ports import check_ports
from zigzag_plus.lint.findings import Finding
from zigzag_plus.mapping.constraints import Constraints
from zigzag_plus.mapping.file import MappingFile
from zigzag_plus.workload.graph import Workload, WorkloadNode
from zigzag_plus.workload.layer import Layer
from zigzag_plus.workload.precision import accelerator_bits, choose_precision, precision_of, too_small_for


def check_design(design: Design) -> Iterator[Finding]:
    for check in (check_room, check_speed, check_factors, check_orderings):
        yield from check(design)


def check_speed(design: Design) -> Iterator[Finding]:
    """What a run would not refuse or note by itself."""
    for check in (check_order, check_ports, check_occupancy):
        yield from check(design)


def placed_layer(
    workload: Workload, node: WorkloadNode, layer: Layer, constraints: Constraints, mapping_file: MappingFile
) -> PlacedLayer:
    entry = mapping_file.location_for(node.name, node.entry_names)
    return PlacedLayer(node.name, layer, constraints, node.repeats, entry, workload.graph.in_degree(node.name) > 1)


def place_layers(
    workload: Workload, mapping_file: MappingFile, option: Mapping[str, int] | Literal["model"]
) -> tuple[PlacedLayer, ...]:
    """With the precisions and the constraints that a run would give them."""
    stated = accelerator_bits(mapping_file.accelerator)
    if too_small_for(mapping_file.accelerator, choose_precision(accelerator=stated)[0]):
        stated = {}
    placed = []
    for node in workload.nodes:
        if node.nest is not None:
            of_entry = mapping_file.precision_for(node.name, node.entry_names)
            layer = Layer(node.nest, precision_of(node, option=option, entry=of_entry, accelerator=stated).precision)
            constraints = mapping_file.constraints_for(node.name, node.entry_names, node.nest, mixed=False, even=False)
            placed.append(placed_layer(workload, node, layer, constraints, mapping_file))
    return tuple(placed)


def check_uncosted(workload: Workload, label: str) -> Iterator[Finding]:
    groups: dict[tuple[str, bool], list[WorkloadNode]] = {}
    for node in workload.nodes:
        if node.kind == "unsupported":
            groups.setdefault((node.op_type, node.holds_macs), []).append(node)
    for (op_type, holds_macs), nodes in groups.items():
        effect = ", and may hold MACs" if holds_macs else ""
        message = f"{op_type} has no cost in {some_layers([node.name for node in nodes])}{effect}: {nodes[0].reason}."
        yield Finding("HW015", None, message, location=label)
