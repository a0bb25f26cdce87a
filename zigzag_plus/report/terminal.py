"""A result for a person at a terminal."""

import re
from collections.abc import Sequence
from typing import TextIO

from rich.box import Box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.spelling import suggest
from zigzag_plus.core.units import format_count, format_energy
from zigzag_plus.network.layer_result import MappedLayer
from zigzag_plus.network.left_out import count_by_operator
from zigzag_plus.network.result import Result
from zigzag_plus.report import text
from zigzag_plus.report.loop_nest import loop_nest

_HEADINGS = ("Layer", "MACs", "Energy", "Cycles", "Use", "Gap", "Bottleneck")
_NARROWEST_NAME = 12
# A rule under the headings, and nothing else.
_RULES = Box("    \n    \n -- \n    \n -- \n -- \n    \n    \n", ascii=True)


def costliest_layer(result: Result) -> list[MappedLayer]:
    """The layer with the largest value of the objective, if any is mapped."""

    def value(layer: MappedLayer) -> float:
        energy, latency = layer.cost.energy_pj, layer.cost.latency_cycles
        return {"energy": energy, "latency": latency, "edp": energy * latency}[result.objective]

    return [max(result.mapped, key=value)] if result.mapped else []


def layers_named(result: Result, names: Sequence[str]) -> list[MappedLayer]:
    layers = {layer.name: layer for layer in result.mapped}
    for name in names:
        if name not in layers:
            raise ZigzagPlusError(f"--show-mapping: no mapped layer is called `{name}`. {suggest(name, layers)}")
    return [layers[name] for name in names]


def print_result(result: Result, shown: Sequence[MappedLayer] | None, file: TextIO) -> None:
    """The table, the loop nests of `shown` (else of the costliest layer), and last the totals."""
    console = Console(file=file, markup=False, highlight=False, emoji=False)

    def say(line: str = "", style: str = "") -> None:
        console.print(Text(text.printable(line), style), soft_wrap=True)

    say(f"{result.model} on {result.hardware.name}, for least {text.OBJECTIVE_NAMES[result.objective]}", "bold")
    if result.mapped:
        say(f"Precision: {text.precision_summary(result)}")
        say()
        _print_table(result, console)
        say("Use: share of the multipliers at work over the layer's cycles.", "dim")
        say("Gap: at most this far above the best possible; 0 is a proved optimum.", "dim")
    for layer in costliest_layer(result) if shown is None else shown:
        say()
        say(f"Mapping of {layer.name}{', the costliest layer' if shown is None else ''}", "bold")
        for line in loop_nest(layer, result.hardware):
            say(line)
    if shown is None and len(result.mapped) > 1:
        say("For other layers, add --show-mapping LAYER or --show-all-mappings.", "dim")
    say()
    if result.unsupported:
        say(f"Unsupported, so not in the totals: {count_by_operator(node.op_type for node in result.unsupported)}")
    totals = result.totals
    figures = f"{format_energy(totals.energy_pj)}, {text.cycles(totals.latency_cycles)} cycles, {totals.macs:,} MACs"
    say(f"Total{' (partial)' if totals.partial else ''}: {figures}", "bold")


def _print_table(result: Result, console: Console) -> None:
    rows = [_row(layer) for layer in result.mapped]
    widths = [max(cell_len(cell) for cell in column) for column in zip(_HEADINGS, *rows, strict=True)]
    others = sum(widths[1:]) + 2 * (len(widths) - 1)
    # Only names give way, by folding. In a pipe nothing does, so that each layer stays one line.
    if console.is_terminal:
        widths[0] = min(widths[0], max(_NARROWEST_NAME, console.width - others))
    table = Table(box=_RULES, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False, width=widths[0] + others)
    for heading, width in zip(_HEADINGS, widths, strict=True):
        is_name = heading in ("Layer", "Bottleneck")
        table.add_column(heading, justify="left" if is_name else "right", width=width, overflow="fold")
    for name, *figures in rows:
        table.add_row(Text(_folded(name, widths[0])), *map(Text, figures))
    console.width = max(console.width, widths[0] + others)
    console.print(table, crop=False)


def _folded(name: str, width: int) -> str:
    """Broken between the parts of a path such as `/encoder/layer.0/MatMul`, with the later lines indented."""
    lines = [""]
    for part in re.split(r"(?=[/.])", name):
        if lines[-1].strip() and cell_len(lines[-1] + part) > width:
            lines.append(" ")
        lines[-1] += part
    return "\n".join(lines)


def _row(layer: MappedLayer) -> tuple[str, ...]:
    return (
        text.printable(layer.name),
        format_count(layer.macs),
        format_energy(layer.cost.energy_pj),
        text.cycles(layer.cost.latency_cycles),
        text.percent(layer.cost.utilization),
        text.gap(layer.solution.gap),
        text.printable(layer.cost.bottleneck),
    )
