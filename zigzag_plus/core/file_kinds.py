"""Tells what an input is, for someone who gave it in the place of another."""


def is_accelerator(data: object) -> bool:
    return bool(_keys(data) & {"memories", "operational_array", "multipliers"})


def is_workload(data: object) -> bool:
    return isinstance(data, list) and any("equation" in _keys(entry) for entry in data)


def _keys(block: object) -> set[str]:
    return {key.lower() for key in block} if isinstance(block, dict) else set()
