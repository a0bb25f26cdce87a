"""Reads a Hugging Face `config.json` into a `Decoder`. Absent keys take the defaults of the model's family."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from zigzag_plus.core.errors import unreadable
from zigzag_plus.core.fields import shown
from zigzag_plus.core.text import nearest
from zigzag_plus.graph.decoders.architecture import Activation, Block, Decoder, Experts
from zigzag_plus.graph.decoders.families import ALIASES, FAMILIES, Family
from zigzag_plus.graph.decoders.quantization import read_quantization
from zigzag_plus.graph.decoders.settings import Settings

_MOST_BLOCKS, _MOST_HEADS, _MOST_EXPERTS = 1024, 2**12, 2**16
_MOST_WIDTH, _MOST_VOCABULARY, _MOST_POSITIONS = 2**20, 2**24, 2**31
_ACTIVATIONS: dict[str, Activation] = {
    "silu": "silu",
    "swish": "silu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
}
_TYPES = {"float32": "float", "float16": "float16", "bfloat16": "bfloat16", "float64": "double"}
_LAYER_TYPES = ("full_attention", "sliding_attention")
_NOT_CAUSAL = ("add_cross_attention", "use_bidirectional_attention")
# Keys by which models with code of their own depart from the family that they name.
_DEPARTURES = ("num_experts", "num_local_experts", "n_routed_experts", "kv_lora_rank", "multi_query")


def read_config(source: Path | Mapping[str, object], label: str) -> Decoder:
    """The decoder that a file, or its content, describes. `label` names it in messages."""
    outer = Settings(_parsed(source, label) if isinstance(source, Path) else source, label)
    # A model that also sees images or hears speech has its decoder's keys in a section.
    inner = outer.section("text_config") if outer.value("text_config") else outer
    model_type = _model_type(
        inner if inner.value("model_type") else outer, may_be_typed="architectures" not in outer.given
    )
    family = FAMILIES[ALIASES.get(model_type, model_type)]
    settings = replace(inner, defaults=family.defaults, spellings=family.spellings)
    _refuse_other_structures(settings, model_type)

    width = settings.whole("hidden_size", _MOST_WIDTH)
    heads, kv_heads, head_size = _heads(settings, width)
    experts = _experts(settings)
    count = settings.whole("num_hidden_layers", _MOST_BLOCKS)
    has_experts = _blocks_with_experts(settings, count) if experts else [False] * count
    is_tied = (outer if "tie_word_embeddings" in outer.given else settings).flag("tie_word_embeddings")
    return Decoder(
        vocabulary=settings.whole("vocab_size", _MOST_VOCABULARY),
        width=width,
        inner=_size(settings, "intermediate_size", _MOST_WIDTH) or 4 * width,
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        blocks=tuple(map(Block, _windows(settings, family, count), has_experts)),
        positions=settings.whole("max_position_embeddings", _MOST_POSITIONS),
        rotary_size=_rotary_size(settings, head_size) if family.has_rotary else 0,
        activation=_ACTIVATIONS[settings.choice("hidden_act", _ACTIVATIONS, "a known activation")],
        element_type=_element_type(outer) or _element_type(settings) or "float",
        biases=frozenset(kind for kind, key in family.biases.items() if key is True or settings.flag(str(key))),
        experts=experts,
        quantization=read_quantization(outer) or read_quantization(inner),
        ties_embeddings=is_tied,
        scales_embeddings=family.scales_embeddings,
        has_layer_norm=family.has_layer_norm,
        norms_heads=family.norms_heads or ("qk_layernorm" in family.defaults and settings.flag("qk_layernorm")),
        norms_results=family.norms_results,
        is_gated=family.is_gated,
        is_parallel=family.is_parallel,
        fuses_projections=family.fuses_projections,
        score_cap=_cap(settings, "attn_logit_softcapping"),
        logit_cap=_cap(settings, "final_logit_softcapping"),
    )


def _parsed(path: Path, label: str) -> Mapping[str, object]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise unreadable(label, f"cannot be read ({error.strerror}). Check the path and its rights.") from None
    except json.JSONDecodeError as error:
        cause = f"not valid JSON at column {error.colno} ({error.msg.removesuffix(' at')})"
        raise unreadable(f"{label}:{error.lineno}", f"{cause}. Correct it, or download the file again.") from None
    except (ValueError, RecursionError) as error:
        raise unreadable(label, f"not valid JSON ({error}). Save it as UTF-8, or download it again.") from None
    if not isinstance(content, dict):
        raise unreadable(label, "it holds no keys. Give a model's config.json; a workload file must end in .yaml.")
    return content


def _model_type(settings: Settings, *, may_be_typed: bool) -> str:
    """In a file that a tool wrote, a name that is like a known one is another family, and no misspelling."""
    known = sorted((*FAMILIES, *ALIASES))
    value = settings.value("model_type") or _type_of_class(settings.value("architectures"), known)
    if isinstance(value, str) and value in known:
        return value
    if value is None:
        cause = "it is missing, so this is not a model's config.json."
    else:
        hint = "".join(f" Did you mean `{near}`?" for near in nearest(str(value), known)[:1] if may_be_typed)
        cause = f"{shown(value)} is not a family that can be built.{hint}"
    raise settings.error("model_type", f"{cause} Give one of {', '.join(known)}; or export the model to ONNX.")


def _type_of_class(classes: object, known: Iterable[str]) -> str | None:
    """The `model_type` that a class such as `Qwen2MoeForCausalLM` stands for, or else its name."""
    if not isinstance(classes, list | tuple) or not classes:
        return None
    stem = re.sub("(ForCausalLM|LMHeadModel)$", "", str(classes[0])).lower()
    return next((name for name in known if name.replace("_", "") == stem), str(classes[0]))


def _refuse_other_structures(settings: Settings, model_type: str) -> None:
    for key in filter(settings.flag, _NOT_CAUSAL):
        raise settings.error(key, "only a plain causal decoder can be built. Export the model to ONNX, and give that.")
    read = {*settings.defaults, *settings.spellings.values()}
    for key in _DEPARTURES:
        value = settings.given.get(key)
        if key not in read and (value is True or (isinstance(value, int) and value > 1)):
            message = f"the family `{model_type}` has no such part. Export the model to ONNX, or remove a leftover key."
            raise settings.error(key, message)


def _size(settings: Settings, key: str, most: int) -> int | None:
    """A size that may be null only in the families whose default is."""
    if key not in settings.defaults:
        return None
    return settings.whole(key, most) if settings.defaults[key] else settings.optional_whole(key, most)


def _cap(settings: Settings, key: str) -> float | None:
    return settings.optional_number(key) if key in settings.defaults else None


def _heads(settings: Settings, width: int) -> tuple[int, int, int]:
    """The heads of the queries, those of the keys and values, and the size of each."""
    heads, key = settings.whole("num_attention_heads", _MOST_HEADS), "num_key_value_heads"
    kv_heads = (key in settings.defaults and settings.optional_whole(key, _MOST_HEADS)) or heads
    if heads % kv_heads:
        origin = "" if key in settings.given else ", the family's default,"
        raise settings.error(key, f"{kv_heads}{origin} does not divide the {heads} query heads. Give a divisor of it.")
    head_size = _size(settings, "head_dim", _MOST_WIDTH // heads)
    if head_size is None and width % heads:
        other = ", or state `head_dim`" * ("head_dim" in settings.defaults)
        message = f"{heads} does not divide the width of {width}. Give a divisor of it{other}."
        raise settings.error("num_attention_heads", message)
    return heads, kv_heads, head_size or width // heads


def _rotary_size(settings: Settings, head_size: int) -> int:
    key, share = "partial_rotary_factor", None
    if key in settings.defaults:
        share = settings.section("rope_parameters").optional_number(key, 1) or settings.optional_number(key, 1)
    size = int(head_size * (share or 1))
    if size < 2 or head_size % 2:
        message = f"heads of {head_size} cannot be rotated in pairs. Give them an even size, and rotate 2 or more."
        raise settings.error("head_dim" if settings.value("head_dim") else "num_attention_heads", message)
    return size - size % 2


def _experts(settings: Settings) -> Experts | None:
    if "num_experts" not in settings.defaults:
        return None
    # The families that have dense blocks too take 0 for a dense model.
    if not (count := settings.whole("num_experts", _MOST_EXPERTS, int("mlp_only_layers" not in settings.defaults))):
        return None
    inner = _size(settings, "moe_intermediate_size", _MOST_WIDTH) or settings.whole("intermediate_size", _MOST_WIDTH)
    key = "shared_expert_intermediate_size"
    shared = settings.whole(key, _MOST_WIDTH, least=0) if key in settings.defaults else 0
    return Experts(count, settings.whole("num_experts_per_tok", count), inner, shared)


def _blocks_with_experts(settings: Settings, count: int) -> list[bool]:
    if "mlp_only_layers" not in settings.defaults:
        return [True] * count
    step, dense = settings.whole("decoder_sparse_step", _MOST_BLOCKS), settings.value("mlp_only_layers") or []
    if not isinstance(dense, list | tuple) or not all(type(number) is int for number in dense):
        raise settings.wrong("mlp_only_layers", "a list of the numbers of layers")
    return [number not in dense and (number + 1) % step == 0 for number in range(count)]


def _windows(settings: Settings, family: Family, count: int) -> list[int | None]:
    """The window of each block."""
    is_off = "use_sliding_window" in family.defaults and not settings.flag("use_sliding_window")
    if family.windows == "none" or is_off:
        return [None] * count
    window = settings.optional_whole("sliding_window", _MOST_POSITIONS)
    return [window if slides else None for slides in _sliding_blocks(settings, family, count)]


def _sliding_blocks(settings: Settings, family: Family, count: int) -> list[bool]:
    if (listed := settings.value("layer_types")) is not None:
        if not isinstance(listed, list | tuple) or any(kind not in _LAYER_TYPES for kind in listed):
            raise settings.wrong("layer_types", f"a list of only {' and '.join(_LAYER_TYPES)}")
        if len(listed) != count:
            message = f"it has {len(listed)} entries for {count} layers. Give one for each, or remove it."
            raise settings.error("layer_types", message)
        return [kind == "sliding_attention" for kind in listed]
    numbers = range(count)
    if family.windows == "all":
        return [True] * count
    if family.windows in ("alternate", "pattern"):
        period = settings.whole("sliding_window_pattern", _MOST_BLOCKS) if family.windows == "pattern" else 2
        return [(number + 1) % period != 0 for number in numbers]
    border = settings.whole("max_window_layers", _MOST_POSITIONS, least=0)
    return [number >= border if family.windows == "late" else number < border and number % 2 == 0 for number in numbers]


def _element_type(settings: Settings) -> str | None:
    key = "torch_dtype" if settings.value("dtype") is None else "dtype"
    if (value := settings.value(key)) in (None, "auto"):
        return None
    if (name := str(value).removeprefix("torch.")) not in _TYPES:
        raise settings.wrong(key, f"one of: {', '.join(_TYPES)}. For integers, use --precision")
    return _TYPES[name]
