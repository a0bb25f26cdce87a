"""Lets a frozen dataclass keep its hash and its cached properties, which a search asks for very often."""

from dataclasses import fields
from typing import Any, TypeVar

Frozen = TypeVar("Frozen", bound=type)


def memoized(cls: Frozen) -> Frozen:
    """Hash each instance once. Copies and pickles get only the fields, since a hash differs between processes."""
    target: Any = cls
    hash_fields, names = target.__hash__, [field.name for field in fields(target)]

    def hash_once(self: object) -> int:
        state = self.__dict__
        if "_hash" not in state:
            state["_hash"] = hash_fields(self)
        known: int = state["_hash"]
        return known

    def fields_alone(self: object) -> dict[str, object]:
        return {name: getattr(self, name) for name in names}

    target.__hash__, target.__getstate__ = hash_once, fields_alone
    return cls
