"""A result as one page that needs no other file and no script."""

from dataclasses import asdict, fields
from math import fsum

import jinja2

from zigzag_plus.core.units import format_count, format_energy
from zigzag_plus.cost.breakdown import Latency
from zigzag_plus.network import paths
from zigzag_plus.network.left_out import count_by_operator
from zigzag_plus.network.result import Result
from zigzag_plus.report import text
from zigzag_plus.report.loop_nest import loop_nest


def report_html(result: Result) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("zigzag_plus.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "energy": format_energy,
        "amount": format_count,
        "cycles": text.cycles,
        "percent": text.percent,
        "gap": text.gap,
    }
    return environment.get_template("report.html").render(
        result=result,
        totals=result.totals,
        headline=text.figures(asdict(result.totals)),
        best_path=text.figures(result.path(paths.cheapest)),
        worst_path=text.figures(result.path(paths.costliest)),
        branch_headings=text.BRANCH_HEADINGS,
        branch_cells=text.branch_cells(result),
        repeats=any(layer.repeats > 1 for layer in result.mapped),
        objective=text.OBJECTIVE_NAMES[result.objective],
        precision=text.precision_summary(result),
        energy_by_place=_energy_by_place(result),
        latency_by_cause=_latency_by_cause(result),
        unsupported=count_by_operator(node.op_type for node in result.unsupported),
        loop_nest=loop_nest,
    )


def _energy_by_place(result: Result) -> list[tuple[str, dict[str, float], float]]:
    """The energy of the multipliers and of each memory, by operand and in all. Layers count as in the totals."""
    weights = result.weights("energy_pj")
    flows = [(flow, weights[layer.branch]) for layer in result.mapped for flow in layer.cost.traffic]
    places: list[tuple[str, dict[str, float], float]] = [
        ("multipliers", {}, fsum(weights[layer.branch] * layer.cost.mac_energy_pj for layer in result.mapped))
    ]
    for memory in result.hardware.memories:
        by_operand: dict[str, float] = {}
        for flow, weight in flows:
            if flow.memory == memory.name:
                by_operand[flow.operand] = by_operand.get(flow.operand, 0.0) + weight * flow.energy_pj
        places.append((memory.name, by_operand, fsum(by_operand.values())))
    return places


def _latency_by_cause(result: Result) -> dict[str, float]:
    weights = result.weights("latency_cycles")
    return {
        part.name.removesuffix("_cycles").replace("_", " "): fsum(
            weights[layer.branch] * getattr(layer.cost.latency, part.name) for layer in result.mapped
        )
        for part in fields(Latency)
    }
