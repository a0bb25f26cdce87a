"""The values of the accelerator file that one case changes, each named by a path."""

from typing import Any

from pydantic import BaseModel

from zigzag_plus.core.document import model_in
from zigzag_plus.core.spelling import suggest
from zigzag_plus.hardware.schema import AcceleratorSection


def change(data: dict[str, Any], path: str, value: object) -> None:
    """Set the value at a path such as `memories.dram.ports.rw_port_1.bandwidth_max`. Raises `ValueError`."""
    block: Any = data
    # The section that `block` is, or else that of its items.
    section: type[BaseModel] | None = AcceleratorSection
    is_section, rest = True, path
    while True:
        steps = {name: name for name in section.model_fields} if section and is_section else _items(block)
        name = max((name for name in steps if f"{rest}.".startswith(f"{name}.")), key=len, default=None)
        if name is None:
            step = rest.split(".")[0]
            raise ValueError(f"the accelerator has no `{step[:60]}` there. {suggest(step, steps)}")
        inner = model_in(section.model_fields[name].annotation) if section and is_section else section
        if name == rest:
            if inner or value is None:
                raise ValueError("give one value, with the whole path to it, such as `memories.dram.size: 1 GiB`.")
            block[steps[name]] = value
            return
        block = block.get(name) if isinstance(block, dict) else block[steps[name]]
        is_section = isinstance(block, dict) and not (is_section and name == "memories")
        section, rest = inner if isinstance(block, dict | list) else None, rest[len(name) + 1 :]


def _items(block: object) -> dict[str, Any]:
    """An item of a list goes by its name, and by its position from 0."""
    if not isinstance(block, list):
        return {key: key for key in block} if isinstance(block, dict) else {}
    named = {item["name"]: index for index, item in enumerate(block) if isinstance(item, dict) and "name" in item}
    return {str(index): index for index in range(len(block))} | named
