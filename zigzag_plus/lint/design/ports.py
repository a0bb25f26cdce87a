"""Ports that cannot keep the array busy."""

from collections.abc import Iterator
from math import prod

from zigzag_plus.hardware.accelerator import Accelerator, Memory, Port
from zigzag_plus.lint.design.design import NOTABLE_CYCLES, Design, PlacedLayer
from zigzag_plus.lint.design.occupancy import compute_cycles
from zigzag_plus.lint.findings import Finding

# How many times too slow a port must be. One at the array gets more room, as an operand may be held there.
_SLOWDOWN = 2
_SLOWDOWN_AT_THE_ARRAY = 8


def check_ports(design: Design) -> Iterator[Finding]:
    accelerator = design.accelerator
    computing = [compute_cycles(placed, accelerator.array) for placed in design.layers]
    for memory in accelerator.memories if design.layers else ():
        for number, port in enumerate(memory.ports):
            rate = port.bandwidth_max * accelerator.copies(memory)
            moving = [least_bits(design, placed, memory, port) / rate for placed in design.layers]
            cycles = sum(map(max, computing, moving))
            subject = f"the port `{port.name}` of `{memory.name}` moves {port.bandwidth_max:,} bits a cycle"
            if cycles >= _SLOWDOWN * sum(computing):
                message = (
                    f"{subject}, so the layers take at least {cycles:,.0f} cycles under any mapping, "
                    f"{cycles / sum(computing):,.1f} times what the array needs."
                )
                matters = cycles - sum(computing) >= NOTABLE_CYCLES
            elif (wanted := _bits_at_the_array(design, memory, port)) >= _SLOWDOWN_AT_THE_ARRAY * port.bandwidth_max:
                message = f"{subject}, and its multipliers take {wanted:,} whenever their operand changes."
                matters = sum(computing) >= NOTABLE_CYCLES
            else:
                continue
            location = design.locate(("memories", memory.name, "ports", number))
            yield Finding("HW013", None, message, location=location, severity=None if matters else "info")


def least_bits(design: Design, placed: PlacedLayer, memory: Memory, port: Port) -> float:
    """What must pass the port in all its copies: each element once, and at the array each sum that is made."""
    nest, bits = placed.layer.nest, 0.0
    for operand in nest.operands:
        held = dict(placed.constraints.links)[operand.name]
        directions = [direction for owner, direction in port.allocation if owner == held]
        if not directions:
            continue
        levels = design.accelerator.levels(held)
        level, size = levels.index(memory), nest.elements(operand) * placed.bits(operand.name)
        # The level at which the operand may already lie, or stay.
        home = len(levels) - 1
        if _may_stay(design, placed, operand.name):
            accelerator = design.accelerator
            roomy = (at for at, each in enumerate(levels) if each.size * accelerator.copies(each) >= size)
            home = next(roomy, home)
        lower, higher = ("fl", "th") if operand.name == "O" else ("tl", "fh")
        bits += size * ((lower in directions and level <= home) + (higher in directions and level < home))
        if level == 0 and lower == "fl" and lower in directions:
            added_up = prod(_served_sizes(design.accelerator, memory))
            bits += max(0, nest.macs / added_up * placed.bits("O") - size)
    return bits * placed.repeats


def _may_stay(design: Design, placed: PlacedLayer, operand: str) -> bool:
    """On chip from one layer to the next. The model's own input and output never do, nor weights unless asked."""
    if not design.memory_plan:
        return False
    if operand == "W":
        return design.keep_weights or placed.activations_only
    return placed is not design.layers[0 if operand == "I" else -1]


def _bits_at_the_array(design: Design, memory: Memory, port: Port) -> int:
    """What a full array reads in a cycle, if it shares each element along the longest axis that the memory serves."""
    accelerator, widest = design.accelerator, max(design.layers, key=lambda placed: placed.layer.nest.macs)
    lanes = prod(sorted(_served_sizes(accelerator, memory))[:-1])
    wanted = sum(
        lanes * widest.bits(operand)
        for operand, held in widest.constraints.links
        if operand != "O" and (held, "tl") in port.allocation and accelerator.levels(held)[0] is memory
        if not accelerator.array.macro
    )
    # A register of one element is meant to be shared along all of them.
    return min(wanted, memory.size)


def _served_sizes(accelerator: Accelerator, memory: Memory) -> list[int]:
    return [size for axis, size in accelerator.array.axes if axis in memory.served_dimensions]
