"""ZigZag's keys and small values, in forms that serve scripts of any of its generations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar

from zigzag_plus.compat.stand_in import StandIn

Value = TypeVar("Value")


class Name(str):
    """ZigZag 2 keyed its results by text, and ZigZag 3 by objects with a `name`. This is both."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return str(self)

    def is_output(self) -> bool:
        return self == "O"


LayerDim = LayerOperand = MemoryOperand = Name


class ByName(dict[Name, Value], StandIn):
    """Finds a key by its text, so that ZigZag's own `LayerOperand` and the like serve too."""

    _elsewhere = "It is a dict, by the name of an operand, a loop or an axis."

    def __init__(self, items: Iterable[tuple[str, Value]] = ()) -> None:
        super().__init__((Name(key), value) for key, value in items)

    def __getitem__(self, key: object) -> Value:
        return super().__getitem__(Name(key))

    def __contains__(self, key: object) -> bool:
        return super().__contains__(Name(key))

    def get(self, key: object, default: Any = None) -> Any:
        return super().get(Name(key), default)

    @property
    def data(self) -> "ByName[Value]":
        return self


class DataDirection(StrEnum):
    RD_OUT_TO_LOW = "rd_out_to_low"
    WR_IN_BY_LOW = "wr_in_by_low"
    RD_OUT_TO_HIGH = "rd_out_to_high"
    WR_IN_BY_HIGH = "wr_in_by_high"


@dataclass(frozen=True)
class FourWay:
    """A figure of one memory level, for each direction."""

    rd_out_to_low: float = 0
    wr_in_by_low: float = 0
    rd_out_to_high: float = 0
    wr_in_by_high: float = 0

    @classmethod
    def of(cls, by_direction: Mapping[str, float]) -> "FourWay":
        return cls(*(by_direction.get(direction, 0) for direction in ("tl", "fl", "th", "fh")))

    @property
    def data(self) -> dict[DataDirection, float]:
        return {direction: getattr(self, direction) for direction in DataDirection}

    def get(self, direction: str) -> float:
        return self.data[DataDirection(direction)]

    def __add__(self, other: "FourWay") -> "FourWay":
        return FourWay(*(figure + other.get(direction) for direction, figure in self.data.items()))

    def __mul__(self, times: float) -> "FourWay":
        return FourWay(*(figure * times for figure in self.data.values()))
