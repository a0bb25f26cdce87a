"""What `describe` prints for people."""

from collections.abc import Iterator, Mapping
from typing import Any

from zigzag_plus.core.text import format_bits, printable
from zigzag_plus.report.text import aligned

_KINDS = {
    "multipliers": "multipliers",
    "analog_imc": "analog in-memory compute",
    "digital_imc": "digital in-memory compute",
}


def description_lines(described: Mapping[str, Any]) -> Iterator[str]:
    array = described["array"]
    heading = f"{printable(described['accelerator'])}: {' x '.join(map(str, array['axes'].values()))}"
    traits = [f"{heading} {_KINDS[array['kind']]}"]
    if array["input_precision"]:
        traits.append("{}-bit activations, {}-bit weights".format(*array["input_precision"]))
    if array["cycles_per_mac"] > 1:
        traits.append(f"{array['cycles_per_mac']} cycles a MAC")
    yield ", ".join(traits)
    for rows in (_peak(described), _components(described), _memories(described)):
        yield ""
        yield from aligned(rows, left_columns=1)
    yield ""
    area = described["area"]
    if area["total_mm2"] is None:
        yield "Area: not stated. Give `unit_area`, and each memory's `area` or `auto_cost_extraction`."
    else:
        yield printable("; ".join([f"Area: {_figure(area['total_mm2'])} mm²", *area["caveats"]]))
    if described["leakage_mw"] is not None:
        yield f"Leakage: {_figure(described['leakage_mw'])} mW"
    if lacking := [f"no {name}" for name, is_able in described["compiler"].items() if not is_able]:
        yield f"Compiler: {', '.join(lacking)}"


def _peak(described: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    peak, no_clock = described["peak"], "needs clock_mhz"
    yield "Peak, of the array alone", ""
    yield "Clock, MHz", _figure(described["clock_mhz"], "not stated")
    yield "MACs a cycle", _figure(peak["macs_per_cycle"])
    yield "pJ a MAC", _figure(peak["energy_per_mac_pj"])
    yield "TOP/s", _figure(peak["tops"], no_clock)
    yield "TOP/s/W", _figure(peak["tops_per_w"], "needs an energy")
    yield "TOP/s/mm²", _figure(peak["tops_per_mm2"], "needs the array's area" if peak["tops"] else no_clock)


def _components(described: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    energy, delay = described["array"]["energy_per_cycle_pj"], described["array"]["delay_ns"]
    areas = {part["name"]: part["area_mm2"] for part in described["area"]["parts"] if part["group"] != "memory"}
    yield "Component", "pJ a cycle", "Delay, ns", "Area, mm²"
    for name in energy | areas:
        area = _figure(areas[name], "not stated") if name in areas else ""
        yield name, _figure(energy.get(name)), _figure(delay.get(name)), area


def _memories(described: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    yield "Memory", "Holds", "Size", "Copies", "Word, bits", "Read, pJ", "Write, pJ", "Area of all, mm²", "Costs"
    for memory in described["memories"]:
        each = memory["area_per_copy_mm2"]
        no_area = "not stated" if memory["name"] in described["area"]["unstated"] else "off chip"
        yield (
            memory["name"],
            " ".join(memory["operands"]),
            format_bits(memory["size_bits"]),
            f"{memory['copies']:,}",
            " ".join(map(str, sorted(set(memory["bandwidth_bits"].values())))),
            _figure(memory["r_cost_pj"]),
            _figure(memory["w_cost_pj"]),
            no_area if each is None else _figure(each * memory["copies"]),
            "estimated" if memory["estimated"] else "given",
        )


def _figure(value: float | None, absent: str = "") -> str:
    if value is None:
        return absent
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
