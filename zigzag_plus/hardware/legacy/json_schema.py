"""The JSON Schema of an accelerator file, in its current, older and shorter forms."""

from zigzag_plus.core.json_schema import Json, allow_instead, block_of, json_schema
from zigzag_plus.hardware.legacy.keys import VOCABULARY, OperandPorts
from zigzag_plus.hardware.schema import AcceleratorSection, MemorySection, PortSection


def accelerator_schema() -> Json:
    schema = json_schema("zigzag-plus accelerator", AcceleratorSection, VOCABULARY)
    allow_instead(block_of(schema, MemorySection), "ports", ["bandwidth", "bandwidth_max", "r_bw"])
    port = block_of(schema, PortSection)
    for key in ("name", "type", "allocation"):
        allow_instead(port, key, list(OperandPorts.model_fields))
    # A port may take its widths from its memory.
    port["required"] = [key for key in port["required"] if not key.startswith("bandwidth")]
    return schema
