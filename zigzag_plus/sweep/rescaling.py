"""Makes the stated energy and area of a memory follow its size and width."""

from collections.abc import Callable, Iterator
from typing import Any

from zigzag_plus.core.diagnostics import Diagnostic
from zigzag_plus.hardware.estimates import DEFAULT_TECHNOLOGY_NM, SIZES_BITS, Estimate, MemoryKind, rescale
from zigzag_plus.sweep.paths import Data

_FIGURES = {"r_cost": "read", "w_cost": "write", "area": ""}
_ONE = Estimate(1.0, 1.0, 1.0)


def rescale_memory(stated: Data, design: Data, name: str, is_given: Callable[[str], bool]) -> Iterator[Diagnostic]:
    """Change the memory `name` of `design`, but for the keys that the sweep gives itself."""
    old, new = stated["memories"][name], design["memories"][name]
    if new.get("auto_cost_extraction"):
        return
    node, kind = design.get("technology_nm", DEFAULT_TECHNOLOGY_NM), kind_of(design, name, stated)
    extrapolated = uneven = False
    for key, way in _FIGURES.items():
        before, after = _widths(old, way), _widths(new, way)
        shapes = (old["size"], max(before)), (new["size"], max(after))
        if key not in old or is_given(key):
            continue
        ratio = rescale(_ONE, *shapes, node, kind)
        new[key] = old[key] * getattr(ratio, key)
        extrapolated |= ratio.extrapolated
        uneven |= bool(way) and len({now / then for then, now in zip(before, after, strict=False)}) > 1
    if "leakage_mw" in old and not is_given("leakage_mw") and kind != "dram" and new["size"] != old["size"]:
        new["leakage_mw"] = old["leakage_mw"] * new["size"] / old["size"]
    if extrapolated:
        message = "its costs are rescaled by estimates from outside their table."
        yield Diagnostic("SWEEP005", "info", f"memory `{name}`", message)
    if uneven:
        message = (
            "only some of its ports change in width, but a word costs the same on all of them, so its energy follows "
            "the widest. Sweep `ports.*.bandwidth_max`, or sweep the costs together with the width."
        )
        yield Diagnostic("SWEEP006", "warning", f"memory `{name}`", message)


def kind_of(design: Data, name: str, stated: Data | None = None) -> MemoryKind:
    """ZigZag's files seldom say that their top memory is DRAM, except by its name and its size."""
    if (kind := design["memories"][name].get("mem_type")) is not None:
        return "dram" if kind.strip().lower() == "dram" else "sram"
    memories = (stated or design)["memories"]
    is_vast_top = name == list(memories)[-1] and memories[name]["size"] > SIZES_BITS[-1]
    return "dram" if is_vast_top or "dram" in name.lower() else "sram"


def _widths(memory: dict[str, Any], way: str) -> list[int]:
    ports = [port for port in memory["ports"] if way in port["type"] and port["allocation"]]
    return [port["bandwidth_max"] for port in ports or memory["ports"]] or [1]
