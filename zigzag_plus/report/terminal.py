"""A result for a person at a terminal."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import zip_longest
from typing import TextIO

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.spelling import suggest
from zigzag_plus.core.units import format_count, format_energy
from zigzag_plus.network import paths
from zigzag_plus.network.layer_result import MappedLayer
from zigzag_plus.network.left_out import count_by_operator
from zigzag_plus.network.result import Result
from zigzag_plus.report import text
from zigzag_plus.report.loop_nest import loop_nest

_TEXT_COLUMNS = ("Layer", "Bottleneck", "If", "Arm")
_NARROWEST_NAME = 12
_READABLE_NAME = 20
_GUTTER = "  "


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
        rows = [_row(layer) for layer in result.mapped]
        usual = {"Branch": "0", "Runs": "1"}
        headings = [heading for heading in rows[0] if any(row[heading] != usual.get(heading) for row in rows)]
        _print_table(headings, [[row[heading] for heading in headings] for row in rows], "Layer", console)
        if "Runs" in headings:
            say("Runs: times that the layer runs, one after another; its figures are those of all runs.", "dim")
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
    if result.branches:
        _print_table(text.BRANCH_HEADINGS, text.branch_cells(result), "If", console)
        say("A branch's figures are those of its own layers, without the branches in it.", "dim")
        say()
        say(f"Best path: {text.figures(result.path(paths.cheapest))}")
        say(f"Worst path: {text.figures(result.path(paths.costliest))}")
    if with_macs := [node.name for node in result.unsupported if node.may_hold_macs]:
        say(f"Left out, though they may hold MACs: {', '.join(with_macs)}")
    if result.unsupported:
        say(f"Unsupported, so not in the totals: {count_by_operator(node.op_type for node in result.unsupported)}")
    kind = ", ".join(text.kind_of_totals(result))
    say(f"Total{f' ({kind})' if kind else ''}: {text.figures(asdict(result.totals))}", "bold")


def _print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], names: str, console: Console) -> None:
    columns = dict(zip(headings, zip(headings, *rows, strict=True), strict=True))
    widths = {heading: max(map(cell_len, cells)) for heading, cells in columns.items()}

    def room_for_names() -> int:
        return console.width - sum(width + len(_GUTTER) for heading, width in widths.items() if heading != names)

    # Only names and ports give way, by folding. In a pipe nothing does, so that each layer stays one line.
    if console.is_terminal:
        if "Bottleneck" in widths and room_for_names() < min(widths[names], _READABLE_NAME):
            parts = (part for cell in columns["Bottleneck"] for part in _parts(cell))
            widths["Bottleneck"] = max(cell_len(part) + part.startswith(".") for part in parts)
        widths[names] = min(widths[names], max(_NARROWEST_NAME, room_for_names()))
    rule = "-" * (sum(widths.values()) + len(_GUTTER) * (len(widths) - 1))
    console.print(Text("\n".join((*_row_lines(headings, widths), rule)), "bold"), soft_wrap=True)
    for row in rows:
        console.print(Text("\n".join(_row_lines(row, widths))), soft_wrap=True)


def _row_lines(row: Sequence[str], widths: dict[str, int]) -> Iterator[str]:
    folded = (_folded(cell, width) for cell, width in zip(row, widths.values(), strict=True))
    for cells in zip_longest(*folded, fillvalue=""):
        padded = []
        for cell, (heading, width) in zip(cells, widths.items(), strict=True):
            padding = " " * (width - cell_len(cell))
            padded.append(cell + padding if heading in _TEXT_COLUMNS else padding + cell)
        yield _GUTTER.join(padded).rstrip()


def _parts(name: str) -> list[str]:
    return re.split(r"(?=[/.])", name)


def _folded(name: str, width: int) -> list[str]:
    """Broken between the parts of a path such as `/encoder/layer.0/MatMul`, with the later lines indented."""
    lines = [""]
    for part in _parts(name):
        if lines[-1].strip() and cell_len(lines[-1] + part) > width:
            lines.append(" ")
        lines[-1] += part
    return [piece for line in lines for piece in chop_cells(line, width)]


def _row(layer: MappedLayer) -> dict[str, str]:
    return {
        "Layer": text.printable(layer.name),
        "Branch": str(layer.branch),
        "Runs": f"{layer.repeats:,}",
        "MACs": format_count(layer.macs),
        "Energy": format_energy(layer.cost.energy_pj),
        "Cycles": text.cycles(layer.cost.latency_cycles),
        "Use": text.percent(layer.cost.utilization),
        "Gap": text.gap(layer.solution.gap),
        "Bottleneck": text.printable(layer.cost.bottleneck),
    }
