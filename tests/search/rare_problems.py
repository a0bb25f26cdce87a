"""Problems that are hard for the search in a way that one random problem in thousands is."""

from zigzag_plus.hardware.accelerator import Accelerator, Core, Memory, OperationalArray, Port
from zigzag_plus.mapping.constraints import Constraints
from zigzag_plus.search.problem import Problem
from zigzag_plus.workload.einsum import Einsum, Operand, Window
from zigzag_plus.workload.layer import Layer, Precision

EVERY_FLOW = "I1.tl I1.fh I2.tl I2.fh O.tl O.fh O.fl O.th"


def convolution(sizes, precision):
    window = Window("IX", "OX", "FX", 1, 2, 1)
    operands = Operand("O", ("G", "K", "OX")), Operand("I", ("G", "C", window)), Operand("W", ("G", "K", "C", "FX"))
    return Layer(Einsum(tuple(zip(("G", "K", "C", "OX", "FX"), sizes, strict=True)), operands), Precision(*precision))


def memory(name, size, costs, served, ports, twice=False):
    """Each port is its least and greatest width, and its flows."""
    made = tuple(
        Port(f"rw_port_{number}", "read_write", least, most, tuple(tuple(flow.split(".")) for flow in flows.split()))
        for number, (least, most, flows) in enumerate(ports)
    )
    operands = tuple(dict.fromkeys(operand for port in made for operand, _ in port.allocation))
    return Memory(name, size, *costs, operands, made, served, force_double_buffering=twice)


def accelerator(axes, *memories):
    return Accelerator("rare", (Core(OperationalArray(axes, 0.1, systolic_dimensions=(axes[-1][0],))),), memories)


DEAD_END = Problem(
    convolution((6, 3, 5, 2, 1), (8, 8, 16, 8)),
    accelerator(
        (("D1", 4),),
        memory(
            "low",
            192,
            (1.61, 1.92),
            ("D1",),
            [(24, 24, "O.fl O.th I1.tl I1.fh"), (4, 4, "O.tl"), (8, 32, "O.fh")],
            True,
        ),
        memory("top", 4_000_000, (6.24, 2.9), ("D1",), [(24, 24, EVERY_FLOW)], True),
    ),
    Constraints(spatial=(("D1", (("G", 3),)),)),
    top_levels=(("W", "top"),),
    reserved_bits=(("top", 8),),
)
HELD_DOWN = Problem(
    convolution((2, 6, 2, 1, 1), (8, 4, 8, 8)),
    accelerator(
        (("D1", 2), ("D2", 3)),
        memory("low", 96, (1.69, 1.77), ("D1",), [(16, 16, "O.tl O.th"), (24, 24, "I2.tl I2.fh O.fh O.fl")]),
        memory("middle", 200, (7.67, 4.4), ("D2",), [(16, 64, "O.th"), (4, 4, "O.tl O.fl"), (24, 24, "O.fh")]),
        memory("top", 10**6, (12.59, 11.63), ("D1", "D2"), [(16, 64, EVERY_FLOW)]),
    ),
    Constraints(spatial=(("D1", ()), ("D2", (("C", 2),))), even=True),
)
