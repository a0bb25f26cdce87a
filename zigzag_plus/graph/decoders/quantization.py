"""Reads the width of the weights from the `quantization_config` that a quantizer leaves in a `config.json`."""

from collections.abc import Mapping

from zigzag_plus.graph.decoders.architecture import Quantization
from zigzag_plus.graph.decoders.settings import Settings

_KEY = "quantization_config"
# Where older compressed-tensors and MLX put it, each with the key that tells it from a section on something else.
_OTHER_KEYS = {"compression_config": "config_groups", "quantization": "bits"}
_INTEGERS = {2: "int2", 4: "int4", 8: "int8"}
_BITSANDBYTES_GROUP = 64
_MOST_GROUP = 2**20
_FIX = "Remove it, and give the bits of the weights as in --precision W=4."


def read_quantization(settings: Settings) -> Quantization | None:
    """None if the model is not quantized. What cannot be read is an error, as the model's size depends on it."""
    name = _section_name(settings)
    section = settings.section(name)
    if not section.given:
        return None
    if section.flag("load_in_4bit"):
        return Quantization("int4", _BITSANDBYTES_GROUP)
    if section.flag("load_in_8bit"):
        return Quantization("int8", None)
    if section.value("quant_method") in ("fp8", "fbgemm_fp8"):
        return Quantization("float8e4m3fn", None)
    groups = section.section("config_groups")
    if len(groups.given) == 1:
        section = groups.section(next(iter(groups.given))).section("weights")
    key = next((key for key in ("bits", "num_bits", "w_bit") if key in section.given), None)
    if key is None:
        raise settings.error(name, f"it does not state one width for the weights. {_FIX}")
    bits = section.value(key)
    if not isinstance(bits, int) or bits not in _INTEGERS:
        raise section.wrong(key, f"2, 4 or 8. For another width, remove `{name}` and give one as in --precision W=3")
    # -1 stands for a scale to each column.
    group = section.optional_whole("q_group_size" if key == "w_bit" else "group_size", _MOST_GROUP, least=-1)
    return Quantization(_INTEGERS[bits], group if group and group > 0 else None)


def _section_name(settings: Settings) -> str:
    for name, sign in _OTHER_KEYS.items():
        if not settings.value(_KEY) and isinstance(section := settings.value(name), Mapping) and section.get(sign):
            return name
    return _KEY
