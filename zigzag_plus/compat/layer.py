"""A layer and its mapping, under ZigZag's names."""

from collections.abc import Mapping
from itertools import pairwise
from math import ceil, prod
from typing import ClassVar

from zigzag_plus.compat.names import ByName, Name, Placeholder
from zigzag_plus.hardware.accelerator import Accelerator
from zigzag_plus.mapping.mapping import FlatMapping
from zigzag_plus.mapping.tiling import tile_count, ways_unrolled
from zigzag_plus.results import MappedLayer
from zigzag_plus.workload.einsum import Einsum

Loops = list[tuple[Name, float]]
_MAPPING_ELSEWHERE = "A layer's `to_dict()` has its `mapping`, and its `tiles` and `traffic` by memory."


class MemoryOperandLinks(ByName[Name]):
    @property
    def layer_operands(self) -> list[Name]:
        return list(self)

    @property
    def mem_operands(self) -> list[Name]:
        return list(self.values())

    def layer_to_mem_op(self, layer_op: object) -> Name:
        return self[layer_op]

    def mem_to_layer_op(self, mem_op: object) -> Name:
        return ByName((held, operand) for operand, held in self.items())[mem_op]


class LayerNode(Placeholder):
    """A layer. The sizes are those of one run, and `total_mac_count` is that of all `repeats` runs."""

    _older: ClassVar[Mapping[str, str]] = {
        "total_MAC_count": "total_mac_count",
        "loop_dim_size": "layer_dim_sizes",
        "user_spatial_mapping": "spatial_mapping",
        "operand_list": "layer_operands",
    }
    _elsewhere = "A layer's `to_dict()` has its `workload` entry and its `tensors`."

    def __init__(self, row: MappedLayer, einsum: Einsum, mapping: FlatMapping, number: int, name: str) -> None:
        precision = row.workload.operand_precision
        self.id, self.name, self.type, self.repeats = number, name, row.op_type, row.repeats
        self.equation = row.workload.equation
        self.layer_dim_sizes = ByName(einsum.ranks)
        self.layer_dims = list(self.layer_dim_sizes)
        self.layer_operands = [Name(operand.name) for operand in einsum.operands]
        self.output_operand, *self.input_operands = self.layer_operands
        self.operand_precision = ByName(precision.items())
        self.operand_size_elem = ByName((operand.name, einsum.elements(operand)) for operand in einsum.operands)
        self.operand_size_bit = ByName((name, size * precision[name]) for name, size in self.operand_size_elem.items())
        self.operand_data_reuse = ByName((name, einsum.macs / size) for name, size in self.operand_size_elem.items())
        self.total_mac_count = row.macs
        self.memory_operand_links = MemoryOperandLinks((operand, Name(held)) for operand, held in mapping.links)
        self.spatial_mapping = ByName((axis, ByName(loops)) for axis, loops in mapping.spatial)

    def __repr__(self) -> str:
        return self.name


class TemporalMapping(Placeholder):
    """The temporal loops by operand and level, innermost first.

    In the stationary form, a level also has the loops above it that are irrelevant to its tile.
    """

    _elsewhere = _MAPPING_ELSEWHERE

    def __init__(self, einsum: Einsum, mapping: FlatMapping) -> None:
        loops: Loops = [(Name(loop), size) for loop, size in mapping.temporal]
        self.mapping_dic_origin: ByName[list[Loops]] = ByName()
        self.mapping_dic_stationary: ByName[list[Loops]] = ByName()
        for operand in einsum.operands:
            cuts = dict(mapping.cuts)[operand.name]
            relevant = [place for place, (loop, _) in enumerate(loops) if loop in operand.ranks]
            moved = tuple(min((place for place in relevant if place >= cut), default=len(loops)) for cut in cuts)
            for by_operand, ends in ((self.mapping_dic_origin, cuts), (self.mapping_dic_stationary, moved)):
                by_operand[Name(operand.name)] = [loops[start:end] for start, end in pairwise((0, *ends))]
        self.mem_level = ByName((operand, len(levels)) for operand, levels in self.mapping_dic_origin.items())
        self.total_cycle = prod(tile_count(size, ways_unrolled(mapping.spatial, loop)) for loop, size in einsum.ranks)

    def __repr__(self) -> str:
        return str(self.mapping_dic_stationary)


class SpatialMapping(Placeholder):
    """The unrolled loops by operand: those that each level is the first to span, and then those that none spans."""

    _elsewhere = _MAPPING_ELSEWHERE

    def __init__(self, einsum: Einsum, mapping: FlatMapping, hardware: Accelerator, *, averaged: bool) -> None:
        self.mapping_dict_origin: ByName[list[Loops]] = ByName()
        for operand in einsum.operands:
            left = _factors(einsum, mapping, averaged=averaged)
            memories = hardware.levels(dict(mapping.links)[operand.name])[: len(dict(mapping.cuts)[operand.name])]
            levels = []
            for axes in (*(memory.served_dimensions for memory in memories), tuple(left)):
                joined: dict[Name, float] = {}
                for axis in axes:
                    for loop, ways in left.pop(axis, {}).items():
                        joined[Name(loop)] = joined.get(Name(loop), 1) * ways
                levels.append(list(joined.items()))
            self.mapping_dict_origin[Name(operand.name)] = levels

    def get_unrolling(self, op: object, level: int) -> Loops:
        return self.mapping_dict_origin[op][level]

    def __repr__(self) -> str:
        return f"SpatialMapping({self.mapping_dict_origin})"


class CombinedMapping(Placeholder):
    _elsewhere = _MAPPING_ELSEWHERE

    def __init__(self, spatial: SpatialMapping, temporal: TemporalMapping) -> None:
        self.spatial_mapping, self.temporal_mapping, self.mem_level = spatial, temporal, temporal.mem_level


def _factors(einsum: Einsum, mapping: FlatMapping, *, averaged: bool) -> dict[str, dict[str, float]]:
    """The spatial factors by axis and loop. On average, the largest of a loop that does not divide is smaller."""
    factors: dict[str, dict[str, float]] = {axis: dict(loops) for axis, loops in mapping.spatial}
    for loop, size in einsum.ranks if averaged else ():
        axes = [loops for loops in factors.values() if loop in loops]
        ways = prod(loops[loop] for loops in axes)
        if size % ways:
            max(axes, key=lambda loops: loops[loop])[loop] *= size / (ceil(size / ways) * ways)
    return factors
