"""Operations on all the channels of a row of `to_go` at once. Numba would not make vector instructions of them."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic

from zigzag_plus.cost.kernels.records import Array
from zigzag_plus.search.kernels.records import CHANNELS, STALL

_ROW = ir.VectorType(ir.DoubleType(), CHANNELS)
_IS_STALL = ir.Constant(ir.VectorType(ir.IntType(1), CHANNELS), [channel == STALL for channel in range(CHANNELS)])


def _rows(context: Any, builder: Any, array_type: Any, array: Any) -> Callable[[Any], Any]:
    """The function from a row's number to its address, in a contiguous array."""
    data = context.make_array(array_type)(context, builder, array).data
    first_of = context.get_constant(types.int64, CHANNELS)
    return lambda row: builder.bitcast(builder.gep(data, [builder.mul(row, first_of)]), _ROW.as_pointer())


def _lower(builder: Any, address: Any, values: Any) -> None:
    known = builder.load(address, align=8)
    builder.store(builder.select(builder.fcmp_ordered("<", values, known), values, known), address, align=8)


def _fill_row(_context: object, table: Any, _row: object, _value: object) -> tuple[Any, Any]:
    """Set each channel of a row to one value."""

    def generate(context: Any, builder: Any, _signature: object, arguments: Any) -> None:
        values = ir.Constant(_ROW, ir.Undefined)
        for channel in range(CHANNELS):
            values = builder.insert_element(values, arguments[2], context.get_constant(types.int32, channel))
        builder.store(values, _rows(context, builder, table, arguments[0])(arguments[1]), align=8)

    return types.void(table, types.int64, types.float64), generate


def _lower_row(_context: object, table: Any, _row: object, _other: object) -> tuple[Any, Any]:
    """Lower each channel of a row to that of another row."""

    def generate(context: Any, builder: Any, _signature: object, arguments: Any) -> None:
        address = _rows(context, builder, table, arguments[0])
        _lower(builder, address(arguments[1]), builder.load(address(arguments[2]), align=8))

    return types.void(table, types.int64, types.int64), generate


def _relax_row(_context: object, table: Any, _row: object, costs: Any, _rest: object) -> tuple[Any, Any]:
    """Lower each channel of a row to some costs together with the row `rest`: their sum, or the larger stall."""

    def generate(context: Any, builder: Any, _signature: object, arguments: Any) -> None:
        address = _rows(context, builder, table, arguments[0])
        own = builder.load(_rows(context, builder, costs, arguments[2])(context.get_constant(types.int64, 0)), align=8)
        rest = builder.load(address(arguments[3]), align=8)
        larger = builder.select(builder.fcmp_ordered(">", own, rest), own, rest)
        _lower(builder, address(arguments[1]), builder.select(_IS_STALL, larger, builder.fadd(own, rest)))

    return types.void(table, types.int64, costs, types.int64), generate


fill_row = cast("Callable[[Array, int, float], None]", intrinsic(_fill_row))
lower_row = cast("Callable[[Array, int, int], None]", intrinsic(_lower_row))
relax_row = cast("Callable[[Array, int, Array, int], None]", intrinsic(_relax_row))
