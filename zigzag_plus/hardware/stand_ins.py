"""Stands in for the values at fault in an accelerator file, so that the rules that join keys still find the rest.

The file is refused in any case. A stand-in is chosen to cause no mistake of its own.
"""

import re
from typing import Any

from zigzag_plus.core.document import Document
from zigzag_plus.core.fields import optional_keys
from zigzag_plus.core.yaml_tree import Place
from zigzag_plus.hardware.accelerator import MEMORY_OPERANDS
from zigzag_plus.hardware.schema import AcceleratorSection, ArraySection, MemorySection, PortSection


def sound_array(document: Document, block: object) -> ArraySection | None:
    place = ("operational_array",)
    stand_ins = optional_keys(ArraySection) | {"unit_energy": 1, "input_precision": [1024, 1]}
    if isinstance(block, dict):
        stand_ins["is_imc"] = "imc_type" in block
        if isinstance(block.get("dimensions"), list):
            stand_ins["sizes"] = [1] * len(block["dimensions"])
    document.salvage(ArraySection, block, place, stand_ins)
    return document.parse(ArraySection, block, place)


def sound_memory(document: Document, name: str, block: object, array: ArraySection | None) -> MemorySection | None:
    """None if not even its operands can be told."""
    place = ("memories", name)
    if not isinstance(block, dict):
        return document.parse(MemorySection, block, place)
    ports = block["ports"] if isinstance(block.get("ports"), list) else []
    flows = [port.get("allocation") for port in ports if isinstance(port, dict)]
    operands = _operands_in([block.get("operands"), flows])
    for number, port in enumerate(ports):
        _mend_port(document, place, number, port)
    stand_ins = optional_keys(MemorySection) | {
        "size": 1,
        "r_cost": 1,
        "w_cost": 1,
        "auto_cost_extraction": True,
        "operands": operands,
        "ports": [],
        "served_dimensions": array.dimensions if array else [],
    }
    document.salvage(MemorySection, block, place, stand_ins)
    if document.is_settled((*place, "operands")) and not (flows and operands):
        # The operand at fault may be one that no other memory holds.
        document.settle((*place, "ports"))
        document.settle(("memories",))
    return document.parse(MemorySection, block, place)


def drop_other_faults(document: Document) -> None:
    """Of the keys beside the array and the memories."""
    document.salvage(AcceleratorSection, document.data, (), optional_keys(AcceleratorSection))


def _mend_port(document: Document, memory: Place, number: int, port: Any) -> None:
    place = (*memory, "ports", number)
    is_empty = isinstance(port, dict) and "allocation" in port and port["allocation"] is None
    stand_ins = {
        "name": f"port {number + 1}",
        "type": "read_write",
        "bandwidth_min": 1,
        "bandwidth_max": 2**60,
        "allocation": [],
    }
    document.salvage(PortSection, port, place, stand_ins)
    if document.is_settled((*place, "allocation")) and not is_empty:
        # The flow at fault may be one that no other port has.
        document.settle((*memory, "ports"))


def _operands_in(value: object) -> list[str]:
    words = _words(value)
    return [operand for operand in MEMORY_OPERANDS if operand in words]


def _words(value: object) -> set[str]:
    if isinstance(value, list | dict):
        return {word for item in value for word in _words(item)}
    return set(re.findall(r"\w+", value.upper())) if isinstance(value, str) else set()
