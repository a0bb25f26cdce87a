"""Chooses the precision of a layer's operands."""

from collections.abc import Mapping
from dataclasses import asdict

from zigzag_plus.hardware.accelerator import Accelerator, Memory
from zigzag_plus.workload.layer import Precision

_DEFAULT_BITS = asdict(Precision())


def choose_precision(**sources: Mapping[str, int]) -> tuple[Precision, dict[str, str]]:
    """Each width from the first source that states it, and for each the name of that source."""
    origins = {key: next((name for name, bits in sources.items() if key in bits), "default") for key in _DEFAULT_BITS}
    chosen = {key: sources.get(origin, _DEFAULT_BITS)[key] for key, origin in origins.items()}
    if origins["O"] == "default":
        # A sum is never narrower than its result unless someone says so.
        chosen["O"] = max(chosen["O"], chosen["O_final"])
    return Precision(**chosen), origins


def accelerator_bits(accelerator: Accelerator) -> dict[str, int]:
    """What `input_precision` states. A layer's output is the next one's input, so it has that width too."""
    if accelerator.array.input_precision is None:
        return {}
    activations, weights = accelerator.array.input_precision
    return {"W": weights, "I": activations, "O_final": activations}


def too_small_for(accelerator: Accelerator, precision: Precision) -> tuple[Memory, int] | None:
    """An innermost memory that cannot hold one element of each of its operands, and the bits that would take."""
    needed: dict[Memory, int] = {}
    for memory_operand, bits in (("I1", precision.I), ("I2", precision.W), ("O", precision.O)):
        for memory in accelerator.levels(memory_operand)[:1]:
            needed[memory] = needed.get(memory, 0) + bits
    return next(((memory, bits) for memory, bits in needed.items() if bits > memory.size), None)
