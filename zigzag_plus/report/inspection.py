"""A model as a line per node."""

from collections.abc import Iterator, Mapping
from typing import Any

from zigzag_plus.core.units import format_bits
from zigzag_plus.report.text import printable


def inspection_lines(inspection: Mapping[str, Any]) -> list[str]:
    """From what `inspect --json` prints."""
    return [printable(line) for line in _lines(inspection)]


def _lines(inspection: Mapping[str, Any]) -> Iterator[str]:
    yield f"{inspection['model']}: {len(inspection['nodes']):,} nodes"
    yield from (f"input {value['name']}: {_tensor(value)}" for value in inspection["inputs"])
    yield from map(_node, inspection["nodes"])
    yield from (f"output {value['name']}: {_tensor(value)}" for value in inspection["outputs"])
    for branch in inspection["branches"]:
        yield f"branch {branch['id']}: `{branch['arm']}` of {branch['if']}, in branch {branch['parent']}"
    totals = inspection["totals"]
    if inspection["branches"]:
        yield f"Best path: {_amount(totals['best_path_macs'])} MACs"
    kind = ", ".join(["worst case"] * bool(inspection["branches"]) + ["partial"] * totals["partial"])
    yield f"Total{f' ({kind})' if kind else ''}: {_amount(totals['macs'])} MACs, {_weights(totals)}"


def _node(node: Mapping[str, Any]) -> str:
    inputs = ", ".join(map(_tensor, node["inputs"]))
    outputs = ", ".join(map(_tensor, node["outputs"]))
    facts = [
        f"branch {node['branch']}" if node["branch"] else "",
        f"{_amount(node['repeats'])} runs" if node["repeats"] != 1 else "",
        f"{_amount(node['macs'])} MACs" if node["macs"] != 0 else "",
        _weights(node) if node["weight_elements"] else "",
    ]
    return "  ".join(filter(None, [f"{node['name']}: {node['op_type']}({inputs}) -> {outputs}", *facts]))


def _tensor(value: Mapping[str, Any] | None) -> str:
    if value is None:
        return "-"
    sizes = "..." if value["shape"] is None else ",".join("?" if size is None else str(size) for size in value["shape"])
    return f"{value['type'] or '?'}[{sizes}]"


def _amount(count: int | str | None) -> str:
    return f"{count:,}" if isinstance(count, int) else count or "?"


def _weights(of: Mapping[str, Any]) -> str:
    return f"{of['weight_elements']:,} weights ({format_bits(8 * of['weight_bytes'])})"
