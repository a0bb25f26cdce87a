"""Writes data as YAML that is pleasant to edit."""

from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    """Lists are indented under their key, those of plain values stay on one line, and nothing is aliased."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _list(dumper: _Dumper, items: list[object]) -> yaml.Node:
    is_flat = not any(isinstance(item, list | dict) or "," in str(item) for item in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_flat)


_Dumper.add_representer(list, _list)


def yaml_text(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=2**30)


def with_pairs_as_text(value: Any) -> Any:
    """A model's dump, with each tuple as a file has it: `K, 32`."""
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    if isinstance(value, dict):
        return {key: with_pairs_as_text(item) for key, item in value.items()}
    return [with_pairs_as_text(item) for item in value] if isinstance(value, list) else value
