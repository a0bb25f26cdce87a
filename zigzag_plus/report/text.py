"""Figures and users' names as text."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from zigzag_plus.core.units import format_count, format_energy

if TYPE_CHECKING:
    from zigzag_plus.network.result import Result

OBJECTIVE_NAMES = {"edp": "energy-delay product", "energy": "energy", "latency": "latency"}


def printable(text: str) -> str:
    """With control characters written out, so that a name can neither steer a terminal nor break a line."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def cycles(value: float) -> str:
    return f"{value:,.0f}"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def gap(value: float) -> str:
    """Only a proved optimum is 0."""
    if value <= 0:
        return "0"
    return "<0.01%" if value < 1e-4 else f"{value:.2%}"


def figures(of: Mapping[str, float]) -> str:
    macs = f"{of['macs']:,}" if isinstance(of["macs"], int) else f"{of['macs']:,.0f}"
    return f"{format_energy(of['energy_pj'])}, {cycles(of['latency_cycles'])} cycles, {macs} MACs"


def kind_of_totals(result: "Result") -> list[str]:
    """What a reader must know of the totals."""
    over_paths = ["expected" if result.is_expectation else "worst case"] if result.branches else []
    return over_paths + ["partial"] * result.totals.partial


BRANCH_HEADINGS = ("Branch", "In", "If", "Arm", "Probability", "MACs", "Energy", "Cycles")


def branch_cells(result: "Result") -> list[tuple[str, ...]]:
    """A row for the top and for each arm, with the figures of its own layers."""
    top = {"id": 0, "parent": "", "if": "", "arm": "always", "probability": None, **result.own_figures[0]}
    return [
        (
            *(printable(str(row[key])) for key in ("id", "parent", "if", "arm")),
            "" if row["probability"] is None else f"{row['probability']:.6g}",
            format_count(row["macs"]),
            format_energy(row["energy_pj"]),
            cycles(row["latency_cycles"]),
        )
        for row in (dict[str, Any](top), *result.branch_rows())
    ]


def precision_summary(result: "Result") -> str:
    """Each precision in use, and where it came from."""
    summaries: dict[str, None] = {}
    for layer in result.mapped:
        bits = layer.layer.precision
        operands_of: dict[str, list[str]] = {}
        for operand, source in layer.precision_source.items():
            operands_of.setdefault(source, []).append(operand)
        sources = ", ".join(
            source if len(operands_of) == 1 else f"{source}: {' '.join(operands)}"
            for source, operands in operands_of.items()
        )
        summaries[f"W={bits.W}, I={bits.I}, O={bits.O}, O_final={bits.O_final} bits ({sources})"] = None
    return "; ".join(summaries)
