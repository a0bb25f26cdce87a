"""Chooses the precision of a layer's operands."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Literal, NamedTuple

from zigzag_plus.hardware.accelerator import Accelerator, Memory
from zigzag_plus.workload.graph import WorkloadNode
from zigzag_plus.workload.layer import Precision

_DEFAULT_BITS = asdict(Precision())


class PrecisionChoice(NamedTuple):
    """`source` names the source of each width. `notes` name no layer, so that equal ones can be reported once."""

    precision: Precision
    source: dict[str, str]
    notes: tuple[str, ...]


def precision_of(
    node: WorkloadNode,
    *,
    option: Mapping[str, int] | Literal["model"],
    entry: Mapping[str, int],
    accelerator: Mapping[str, int],
) -> PrecisionChoice:
    """Each of a layer's four widths from the first source that states it. The sources, by their names in a result:

    `option`: what `--precision` lists; or `types`, with `--precision model`: the model's types as they are.
    `mapping`: `entry`, from `MappingFile.precision_for`. `mapping_file_text` must be given these widths again.
    `model`: ZigZag's node attributes, or a workload file's `operand_precision`.
    `quantized`: the model's quantized types, which never set the sums.
    `accelerator`: from `accelerator_bits`, or nothing where those are `too_small_for` its memories.
    `default`: 8 bits, and for sums 16 or the finished outputs' width.
    """
    quantized = dict(node.quantized_bits)
    model_sums = quantized.pop("O", 0)
    precision, source = choose_precision(
        option={} if option == "model" else option,
        types=dict(node.typed_bits) if option == "model" else {},
        mapping=entry,
        model=dict(node.stated_bits),
        quantized=quantized,
        accelerator=accelerator,
    )
    notes = []
    if source["O"] == "default" and model_sums > precision.O:
        notes.append(
            f"the model's sums have {model_sums} bits, and are costed at {precision.O}. "
            f"Give --precision O={model_sums} to cost them as they are."
        )
    if option == "model" and node.typed_bits and (untyped := [key for key in source if source[key] != "types"]):
        notes.append(f"the model has no type for {', '.join(untyped)}, so --precision model does not apply there.")
    return PrecisionChoice(precision, source, tuple(notes))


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
