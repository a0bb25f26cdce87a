"""What a run comes to, in the words that the terminal and the page share."""

from collections import Counter
from collections.abc import Iterator
from math import fsum

from zigzag_plus.core.units import format_energy
from zigzag_plus.report import text
from zigzag_plus.report.run_document import ARRAY, OPERAND_NAMES, OPERANDS, VECTOR_UNIT, Plain, Run, is_dram

_KINDS = {
    "mapped": "mapped on the array",
    "streamed": "streamed",
    "fused": "fused into these",
    "free": "free",
    "unsupported": "unsupported",
}


def kind_of_totals(run: Run) -> list[str]:
    """What a reader must know of the totals."""
    branches = run.document["branches"]
    expected = any(branch["probability"] is not None for branch in branches)
    return (["expected" if expected else "worst case"] if branches else []) + ["partial"] * run.totals["partial"]


def precision(run: Run) -> str:
    """Each precision in use, and where it came from."""
    summaries: dict[str, None] = {}
    for layer in run.mapped:
        bits = layer["workload"]["operand_precision"]
        operands_of: dict[str, list[str]] = {}
        for operand, source in layer["precision_source"].items():
            operands_of.setdefault(source, []).append(operand)
        sources = ", ".join(
            source if len(operands_of) == 1 else f"{source}: {' '.join(operands)}"
            for source, operands in operands_of.items()
        )
        widths = ", ".join(f"{operand}={bits[operand]}" for operand in ("W", "I", "O", "O_final"))
        summaries[f"{widths} bits ({sources})"] = None
    return "; ".join(summaries)


def node_counts(run: Run) -> str:
    counts = Counter(layer["kind"] for layer in run.document["layers"])
    return ", ".join(f"{counts[kind]:,} {words}" for kind, words in _KINDS.items() if counts[kind]) or "none"


def network_gap(run: Run) -> str:
    gap, objective = run.document["search"]["gap"], text.OBJECTIVE_NAMES[run.document["objective"]]
    if gap <= 0:
        return f"0, so the network's {objective} is a proved optimum"
    return f"the network's {objective} is within {text.gap(gap).removeprefix('<')} of the best possible"


def bottleneck(run: Run) -> str:
    """What limits the most cycles, and what takes the most energy."""
    clauses = [_slowest(run)] if run.totals["latency_cycles"] else []
    clauses += [_hungriest(run)] if run.totals["energy_pj"] else []
    return "; ".join(clauses) or "none, as nothing takes time or energy"


def _slowest(run: Run) -> str:
    if (overhead := run.cycles_by_cause.get("overhead_cycles", 0)) > run.totals["latency_cycles"] / 2:
        return f"the layers' fixed overhead takes {text.share(overhead, run.totals['latency_cycles'])} of the cycles"
    limits = run.cycles_by_bottleneck
    parts = [("the array", [ARRAY]), ("the vector unit", [VECTOR_UNIT])]
    for memory in run.memories:
        ports = [port for name in memory["bandwidth_bits"] if limits.get(port := f"{memory['name']}.{name}")]
        parts.append((f"port {ports[0]}" if len(ports) == 1 else f"the bandwidth of {memory['name']}", ports))
    cycles, subject, names = max((fsum(limits.get(name, 0) for name in names), words, names) for words, names in parts)
    clause = f"{subject} sets the pace for {text.share(cycles, run.totals['latency_cycles'])} of the cycles"
    if names == [VECTOR_UNIT]:
        return clause

    def work(layer: Plain) -> Iterator[tuple[str, float]]:
        if layer["kind"] == "mapped" and layer["bottleneck"] in names:
            yield "all", layer["latency_cycles"]
            yield "busy", layer["latency_cycles"] * layer["array"]["utilization"]

    mapped = run.sums("latency_cycles", work)
    if not mapped.get("all") or mapped["all"] < cycles / 2:
        return f"{clause}, chiefly with streamed operations"
    # It tells how much a wider port could gain at most.
    whose = "its" if names == [ARRAY] else "the"
    return f"{clause}, with {text.share(mapped['busy'], mapped['all'])} of {whose} multipliers at work"


def _hungriest(run: Run) -> str:
    memory, whole = max(run.memories, key=run.energy_of), run.totals["energy_pj"]
    if (computing := fsum(run.compute_energy.values())) >= run.energy_of(memory):
        return f"computing takes the most energy ({text.share(computing, whole)})"
    operand = max(OPERANDS, key=lambda operand: run.memory_energy.get((memory["name"], operand), 0.0))
    share = text.share(run.energy_of(memory), whole)
    return f"{memory['name']} takes the most energy ({share}), chiefly for {OPERAND_NAMES[operand]}"


def array(run: Run) -> str:
    described, lanes = run.hardware["array"], run.hardware["vector_lanes"]
    kind = {"analog_imc": "analog in-memory array", "digital_imc": "digital in-memory array"}
    size = " x ".join(map(str, described["axes"].values()))
    return f"{size} {kind.get(described['kind'], 'multipliers')}" + (f", {lanes} vector lanes" if lanes else "")


def area(run: Run) -> str:
    stated = run.document["area"]
    if stated["total_mm2"] is None:
        return "not stated in the accelerator file"
    return "; ".join([f"{text.number(stated['total_mm2'])} mm²", *stated["caveats"]])


def time_and_power(run: Run) -> str:
    """Empty without a clock."""
    totals = run.totals
    if not totals["latency_seconds"]:
        return ""
    figures = [
        text.with_prefix(totals["latency_seconds"], "s"),
        f"{text.number(totals['inferences_per_second'])} inferences/s",
        text.with_prefix(totals["power_w"], "W"),
    ]
    if totals["tops_per_w"]:
        figures += [f"{text.number(totals['tops'])} TOP/s", f"{text.number(totals['tops_per_w'])} TOP/s/W"]
    return f"At {text.number(totals['clock_mhz'])} MHz: {', '.join(figures)} ({leakage(run)})"


def leakage(run: Run) -> str:
    static = run.totals["static_energy_pj"]
    return "no leakage is stated" if static is None else f"with {format_energy(static)} of leakage on top of the total"


def plan_heading(run: Run) -> str:
    return "Memory plan" if run.plan["enabled"] else "Memory plan: off"


def plan_facts(run: Run) -> Iterator[tuple[str, str]]:
    plan = run.plan
    on_chip = set(plan["on_chip"])
    kept = Counter(tensor["memory"] for tensor in plan["tensors"] if tensor["name"] in on_chip)
    homes = ", ".join(f"{text.counted(count, 'tensor')} in {memory}" for memory, count in kept.most_common())
    yield "Kept on chip", homes or "no tensor"
    for fill in plan["fill"]:
        peak, size = max(fill["used_bytes"], default=0), fill["size_bytes"]
        yield f"Peak fill of {fill['memory']}", f"{text.size(peak)} of {text.size(size)} ({text.share(peak, size)})"
    peaks = plan["peak_activation_bytes"], plan["peak_activation_bytes_without_reuse"]
    yield "Peak of activations", "{}; {} without reuse".format(*map(text.size, peaks))
    traffic, saved = plan["dram_traffic_bytes"], plan["dram_traffic_saved_bytes"]
    effect = f"; the plan {'saves' if saved > 0 else 'adds'} {text.size(abs(saved))}"
    effect += f" ({text.share(abs(saved), traffic + saved)})"
    yield f"{top_name(run)} traffic", text.size(traffic) + (effect if saved else "")


def top_name(run: Run) -> str:
    if all(map(is_dram, run.tops)):
        return "DRAM"
    return " and ".join(memory["name"] for memory in run.tops)
