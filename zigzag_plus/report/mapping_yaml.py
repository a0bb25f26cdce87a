"""The mapping file that reproduces a result."""

from dataclasses import asdict, replace

from zigzag_plus.hardware.accelerator import Accelerator
from zigzag_plus.mapping.mapping import Mapping
from zigzag_plus.mapping.writer import mapping_file_text
from zigzag_plus.network.result import Result


def mapping_yaml(result: Result) -> str:
    widths = {
        layer.name: {
            operand: bits
            for operand, bits in asdict(layer.layer.precision).items()
            if layer.precision_source[operand] == "mapping"
        }
        for layer in result.mapped
    }
    return mapping_file_text(
        [(layer.name, _with_all_cuts(layer.solution.mapping, result.hardware)) for layer in result.mapped],
        {**widths, "default": dict(result.default_bits)},
        dict(result.memory_plan.residency),
    )


def _with_all_cuts(mapping: Mapping, accelerator: Accelerator) -> Mapping:
    """A file has a cut for every level, also for those above the memory in which the tensor stays."""
    counts = {operand: len(accelerator.levels(held)) for operand, held in mapping.links}
    cuts = tuple((operand, cuts + cuts[-1:] * (counts[operand] - len(cuts))) for operand, cuts in mapping.cuts)
    return replace(mapping, cuts=cuts)
