"""A result as one page that needs no other file and no script."""

from dataclasses import fields
from math import fsum

import jinja2

from zigzag_plus.core.units import format_count, format_energy
from zigzag_plus.cost.breakdown import Latency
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
        objective=text.OBJECTIVE_NAMES[result.objective],
        precision=text.precision_summary(result),
        energy_by_place=_energy_by_place(result),
        latency_by_cause=_latency_by_cause(result),
        unsupported=count_by_operator(node.op_type for node in result.unsupported),
        loop_nest=loop_nest,
    )


def _energy_by_place(result: Result) -> list[tuple[str, dict[str, float], float]]:
    """The multipliers and each memory, with the energy by operand and in all."""
    flows = [flow for layer in result.mapped for flow in layer.cost.traffic]
    places: list[tuple[str, dict[str, float], float]] = [
        ("multipliers", {}, fsum(layer.cost.mac_energy_pj for layer in result.mapped))
    ]
    for memory in result.hardware.memories:
        by_operand: dict[str, float] = {}
        for flow in flows:
            if flow.memory == memory.name:
                by_operand[flow.operand] = by_operand.get(flow.operand, 0.0) + flow.energy_pj
        places.append((memory.name, by_operand, fsum(by_operand.values())))
    return places


def _latency_by_cause(result: Result) -> dict[str, float]:
    return {
        part.name.removesuffix("_cycles").replace("_", " "): fsum(
            getattr(layer.cost.latency, part.name) for layer in result.mapped
        )
        for part in fields(Latency)
    }
