"""A row per node, for spreadsheets."""

import csv
import io

from zigzag_plus.report.run_document import CAUSES, Plain, memory_energy_of
from zigzag_plus.report.text import csv_cell

_NO_CYCLES = dict.fromkeys(CAUSES, 0.0)
_NAMING = ("name", "op_type", "kind", "branch", "repeats")
_COLUMNS = (
    *(*_NAMING, "macs", "ops", "energy_pj", "latency_cycles", "lower_bound", "gap", "network_gap", "bottleneck"),
    *("spatial_utilization", "utilization", *_NO_CYCLES, "mac_energy_pj", "op_energy_pj"),
)


def layers_csv(document: Plain) -> str:
    """An unsupported node's figures are empty, not 0."""
    memories = {f"memory_{memory['name']}_energy_pj": memory["name"] for memory in document["hardware"]["memories"]}
    columns = [*_COLUMNS, *memories, "fused_into", "origins", "reason"]
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(csv_cell, columns))
    for layer in document["layers"]:
        row = _row(layer, memories) | {"origins": "; ".join(layer["origins"])}
        writer.writerow(csv_cell(row.get(column, "")) for column in columns)
    return file.getvalue()


def _row(layer: Plain, memories: dict[str, str]) -> dict[str, object]:
    if layer["kind"] == "unsupported":
        return {column: layer[column] for column in (*_NAMING, "reason")}
    if layer["kind"] not in ("mapped", "streamed"):
        return dict(layer)
    return {
        **layer,
        **layer.get("search", {}),
        **layer.get("array", {}),
        **(_NO_CYCLES | layer["latency"]),
        "mac_energy_pj": layer["energy"].get("mac_pj", 0.0),
        "op_energy_pj": layer["energy"].get("op_pj", 0.0),
        **{column: memory_energy_of(layer, memory) for column, memory in memories.items()},
    }
