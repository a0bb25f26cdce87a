"""A row per node, for spreadsheets."""

import csv
import io
from dataclasses import asdict, fields
from math import fsum

from zigzag_plus.cost.breakdown import Latency
from zigzag_plus.network.layer_result import LayerResult, MappedLayer, UnsupportedNode
from zigzag_plus.network.result import Result
from zigzag_plus.report.text import printable

_COLUMNS = (
    *("name", "op_type", "kind", "branch", "repeats", "macs", "energy_pj", "latency_cycles"),
    *("lower_bound", "gap", "bottleneck"),
    *("spatial_utilization", "utilization", *(field.name for field in fields(Latency)), "mac_energy_pj"),
)


def layers_csv(result: Result) -> str:
    """An unsupported node's figures are empty, not 0."""
    memories = [memory.name for memory in result.hardware.memories]
    columns = [*_COLUMNS, *map(_energy_column, memories), "reason"]
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    for layer in result.layers:
        row = _row(layer, memories) | {"branch": layer.branch, "repeats": layer.repeats}
        writer.writerow(_cell(row.get(column, "")) for column in columns)
    return file.getvalue()


def _energy_column(memory: str) -> str:
    return f"memory_{memory}_energy_pj"


def _row(layer: LayerResult, memories: list[str]) -> dict[str, object]:
    if isinstance(layer, UnsupportedNode):
        return {"name": layer.name, "op_type": layer.op_type, "kind": "unsupported", "reason": layer.reason}
    if not isinstance(layer, MappedLayer):
        return layer.to_dict()
    cost = layer.cost
    return {
        "name": layer.name,
        "op_type": layer.op_type,
        "kind": "mapped",
        "macs": layer.macs,
        "energy_pj": cost.energy_pj,
        "latency_cycles": cost.latency_cycles,
        "lower_bound": layer.solution.lower_bound,
        "gap": layer.solution.gap,
        "bottleneck": cost.bottleneck,
        "spatial_utilization": cost.spatial_utilization,
        "utilization": cost.utilization,
        **asdict(cost.latency),
        "mac_energy_pj": cost.mac_energy_pj,
        **{
            _energy_column(memory): fsum(flow.energy_pj for flow in cost.traffic if flow.memory == memory)
            for memory in memories
        },
    }


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless a quote comes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
