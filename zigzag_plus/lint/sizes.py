"""The options that bind a model and choose its precision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Literal

from zigzag_plus.core.errors import ZigzagPlusError


@dataclass(frozen=True)
class Sizes:
    """False if nothing is given."""

    dims: Mapping[str, int] = field(default_factory=dict)
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    input_values: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.dims, Mapping) or not _are_sizes(list(self.dims.values())):
            raise ZigzagPlusError(f'dims: {self.dims!r} is not a dict of sizes. Give one like {{"batch": 4}}.')
        if not isinstance(self.input_shapes, Mapping) or not all(map(_are_sizes, self.input_shapes.values())):
            raise ZigzagPlusError(
                f'input_shapes: {self.input_shapes!r} is not a dict of shapes. Give one like {{"x": [1, 3, 32, 32]}}.'
            )
        if not isinstance(self.input_values, Mapping):
            raise ZigzagPlusError(f'input_values: {self.input_values!r} is not a dict. Give one like {{"rate": 8000}}.')

    def __bool__(self) -> bool:
        return bool(self.dims or self.input_shapes or self.input_values)


def _are_sizes(sizes: object) -> bool:
    return isinstance(sizes, list | tuple) and all(isinstance(n, Integral) and int(n) >= 0 for n in sizes)


def check_widths(precision: object) -> Mapping[str, int] | Literal["model"]:
    if precision == "model":
        return "model"
    widths = {} if precision is None else precision
    is_known = isinstance(widths, Mapping) and set(widths) <= {"W", "I", "O", "O_final"}
    if not (isinstance(widths, Mapping) and is_known and _are_sizes(list(widths.values())) and all(widths.values())):
        raise ZigzagPlusError(
            f'precision: {precision!r} is not allowed. Give "model", or bits like {{"W": 4, "O": 32}}.'
        )
    return widths
