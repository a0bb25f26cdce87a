"""A layer and an accelerator simple enough to reason about."""

from zigzag_plus.hardware.accelerator import Accelerator, Core, Memory, OperationalArray, Port
from zigzag_plus.workload.einsum import Einsum, Operand, Window
from zigzag_plus.workload.layer import Layer, Precision

FLOWS = [("I1", "tl"), ("I2", "tl"), ("O", "tl"), ("O", "fl"), ("I1", "fh"), ("I2", "fh"), ("O", "fh"), ("O", "th")]


def product_layer(rows, reduced, columns):
    operands = Operand("O", ("D", "K")), Operand("I", ("D", "C")), Operand("W", ("C", "K"))
    return Layer(Einsum((("D", rows), ("C", reduced), ("K", columns)), operands), Precision())


def convolution_layer(filters, channels, side, taps):
    sizes = {"K": filters, "C": channels, "OY": side, "OX": side, "FY": taps, "FX": taps}
    windows = [Window(f"I{axis}", f"O{axis}", f"F{axis}", 1, 1, side + taps - 1) for axis in "YX"]
    operands = Operand("O", ("K", "OY", "OX")), Operand("W", ("K", "C", "FY", "FX")), Operand("I", ("C", *windows))
    return Layer(Einsum(tuple(sizes.items()), operands), Precision())


def two_level_accelerator(buffer_bits=1024, dram_bits=2**60, dram_width=16, axes=(("D1", 4),), energy=1.0):
    """A buffer with a port of its own for each flow from or to the array, under a DRAM with a single port."""

    def memory(name, size, cost, width, groups):
        ports = tuple(Port(f"rw_port_{n}", "read_write", width, width, tuple(group)) for n, group in enumerate(groups))
        return Memory(name, size, cost, cost, ("I1", "I2", "O"), ports, tuple(axis for axis, _ in axes))

    buffer = memory("buffer", buffer_bits, energy, 256, [*([flow] for flow in FLOWS[:4]), FLOWS[4:]])
    dram = memory("dram", dram_bits, 100 * energy, dram_width, [FLOWS])
    return Accelerator("two_levels", (Core(OperationalArray(axes, 0.5 * energy)),), (buffer, dram))
