"""What the array itself takes for a layer: its cycles per MAC, and its energy by component."""

from math import ceil

from zigzag_plus.hardware.accelerator import OperationalArray
from zigzag_plus.hardware.macro import Macro
from zigzag_plus.mapping.mapping import Links
from zigzag_plus.workload.layer import Layer, Operand


def applied_and_stored(layer: Layer, links: Links) -> tuple[Operand, Operand]:
    """The operand that is applied to the array as its activations, `I1`, and the one that is its weights, `I2`."""
    operands = {dict(links)[operand.name]: operand for operand in layer.nest.operands}
    return operands["I1"], operands["I2"]


def input_bits(layer: Layer, links: Links) -> tuple[int, int]:
    """In the order of `input_precision`."""
    applied, stored = applied_and_stored(layer, links)
    return getattr(layer.precision, applied.name), getattr(layer.precision, stored.name)


def row_loop(layer: Layer, links: Links) -> str | None:
    """The loop along a row of outputs: their last index that leaves the array's weights as they are."""
    _, stored = applied_and_stored(layer, links)
    return next((loop for loop in reversed(layer.nest.operands[0].direct_loops) if loop not in stored.loops), None)


def barred_loops(layer: Layer, array: OperationalArray, links: Links) -> dict[str, tuple[str, ...]]:
    """Per axis, the loops that its wires cannot take: a macro's columns share their inputs, and its rows one sum."""
    if not array.macro:
        return {}
    applied, _ = applied_and_stored(layer, links)
    return {array.macro.column_axis: applied.loops, array.macro.row_axis: layer.nest.operands[0].loops}


def macro_energy(macro: Macro, bit_macs: float, columns: float, rows: float) -> dict[str, float]:
    """By component, for MACs times their cycles, on so many columns and rows of each macro on average."""
    cycles = bit_macs / (columns * rows)
    parts = {
        name: cycles * (part.always + part.per_row * rows + part.per_column * columns)
        for name, part in macro.cycle_energy.items()
    }
    if macro.trees_per_column:
        parts["adder_trees"] = cycles * columns * macro.tree_energy(ceil(rows - 1e-6))
    return parts


def precision_notes(layer: Layer, array: OperationalArray, links: Links) -> tuple[str, ...]:
    """Where a layer's widths are not those that the array's figures are for, and the file asked for more."""
    bits = input_bits(layer, links)
    if array.macro and bits[0] > array.macro.input_bits:
        note = (
            f"activations of {bits[0]} bits are wider than the macro's {array.macro.input_bits}: a MAC takes "
            f"{array.macro.cycles_per_mac(bits[0])} cycles, and no wider accumulator is charged for. "
            "Raise its `input_precision`, or lower the precision."
        )
        return (note,)
    listed = (array.input_precision, *dict(array.other_precisions))
    if array.other_precisions and not array.scale_unit_energy and bits not in listed:
        note = (
            f"`other_precisions` has no entry for {list(bits)}, so a MAC costs `unit_energy`. "
            "Add one, or set `scale_unit_energy`."
        )
        return (note,)
    return ()
