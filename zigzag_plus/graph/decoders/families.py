"""The families of language models, with the defaults of their configuration classes in `transformers`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# Which blocks have the window where `layer_types` does not say.
WindowRule = Literal["none", "all", "late", "alternate", "early_alternate", "pattern"]


@dataclass(frozen=True)
class Family:
    """What a `model_type` implies. A key that is not among its `defaults` has no effect on that family."""

    defaults: Mapping[str, object]
    windows: WindowRule = "none"
    biases: Mapping[str, bool | str] = field(default_factory=dict)
    """By kind of projection: True, or the key that says whether it has a bias."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """The family's own name for a key. Both are read."""
    has_layer_norm: bool = False
    has_rotary: bool = True
    norms_heads: bool = False
    norms_results: bool = False
    scales_embeddings: bool = False
    is_gated: bool = True
    is_parallel: bool = False
    fuses_projections: bool = False


def _defaults(
    vocabulary: int,
    width: int,
    inner: int | None,
    blocks: int,
    heads: int,
    kv_heads: int | None,
    positions: int,
    **others: object,
) -> dict[str, object]:
    return {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": blocks,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "max_position_embeddings": positions,
        "head_dim": None,
        "hidden_act": "silu",
        "tie_word_embeddings": False,
    } | others


def _without(defaults: Mapping[str, object], *keys: str) -> dict[str, object]:
    return {key: value for key, value in defaults.items() if key not in keys}


_BY_KEY: dict[str, bool | str] = {"qkv": "attention_bias", "output": "attention_bias"}
_IN_BLOCKS: dict[str, bool | str] = {"qkv": True, "output": True, "feed_forward": True}
_LOCAL_EXPERTS = {"num_experts": "num_local_experts"}
_MISTRAL = _defaults(32000, 4096, 14336, 32, 32, 8, 131072, sliding_window=4096)
_QWEN_WINDOW = {"use_sliding_window": False, "sliding_window": 4096, "max_window_layers": 28}
_QWEN = _defaults(151936, 4096, 22016, 32, 32, 32, 32768) | _QWEN_WINDOW
_QWEN_EXPERTS = _QWEN_WINDOW | {"decoder_sparse_step": 1, "mlp_only_layers": None}
_GEMMA = {"head_dim": 256, "hidden_act": "gelu_pytorch_tanh", "tie_word_embeddings": True}
_GEMMA2 = _defaults(256000, 2304, 9216, 26, 8, 4, 8192, sliding_window=4096) | _GEMMA
_GEMMA_ACTIVATION = {"hidden_act": "hidden_activation"}

FAMILIES = {
    "llama": Family(_defaults(32000, 4096, 11008, 32, 32, None, 2048), biases=_BY_KEY | {"feed_forward": "mlp_bias"}),
    "mistral": Family(_MISTRAL, "all"),
    "mixtral": Family(
        _MISTRAL | {"sliding_window": None, "num_experts": 8, "num_experts_per_tok": 2}, "all", spellings=_LOCAL_EXPERTS
    ),
    "qwen2": Family(_QWEN, "late", {"qkv": True}),
    "qwen2_moe": Family(
        _defaults(151936, 2048, 5632, 24, 16, 16, 32768, num_experts=60, num_experts_per_tok=4, qkv_bias=True)
        | {"moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632}
        | _QWEN_EXPERTS,
        "early_alternate",
        {"qkv": "qkv_bias"},
    ),
    "qwen3": Family(_QWEN | {"head_dim": 128}, "late", _BY_KEY, norms_heads=True),
    "qwen3_moe": Family(
        _defaults(151936, 2048, 6144, 24, 32, 4, 32768, num_experts=128, num_experts_per_tok=8)
        | {"moe_intermediate_size": 768}
        | _QWEN_EXPERTS,
        "all",
        _BY_KEY,
        _LOCAL_EXPERTS,
        norms_heads=True,
    ),
    "gemma": Family(_defaults(256000, 3072, 24576, 28, 16, 16, 8192) | _GEMMA, biases=_BY_KEY, scales_embeddings=True),
    "gemma2": Family(
        _GEMMA2 | {"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0},
        "alternate",
        _BY_KEY,
        _GEMMA_ACTIVATION,
        norms_results=True,
        scales_embeddings=True,
    ),
    "gemma3_text": Family(
        _GEMMA2
        | {"vocab_size": 262208, "max_position_embeddings": 131072, "sliding_window_pattern": 6}
        | {"attn_logit_softcapping": None, "final_logit_softcapping": None},
        "pattern",
        _BY_KEY,
        _GEMMA_ACTIVATION,
        norms_heads=True,
        norms_results=True,
        scales_embeddings=True,
    ),
    "phi": Family(
        _defaults(51200, 2048, 8192, 24, 32, None, 2048, hidden_act="gelu_new")
        | {"partial_rotary_factor": 0.5, "qk_layernorm": False},
        biases=_IN_BLOCKS | {"logits": True},
        has_layer_norm=True,
        is_gated=False,
        is_parallel=True,
    ),
    "phi3": Family(
        _defaults(32064, 3072, 8192, 32, 32, None, 4096, sliding_window=None, partial_rotary_factor=1.0),
        "all",
        fuses_projections=True,
    ),
    "phimoe": Family(
        _defaults(32064, 4096, 6400, 32, 32, 8, 131072, sliding_window=None, num_experts=16, num_experts_per_tok=2),
        "all",
        _BY_KEY | {"logits": "lm_head_bias"},
        _LOCAL_EXPERTS,
        has_layer_norm=True,
    ),
    "gpt2": Family(
        _without(
            _defaults(50257, 768, None, 12, 12, None, 1024, hidden_act="gelu_new", tie_word_embeddings=True),
            "num_key_value_heads",
            "head_dim",
        ),
        biases=_IN_BLOCKS,
        spellings={
            "hidden_size": "n_embd",
            "intermediate_size": "n_inner",
            "num_hidden_layers": "n_layer",
            "num_attention_heads": "n_head",
            "max_position_embeddings": "n_positions",
            "hidden_act": "activation_function",
        },
        has_layer_norm=True,
        has_rotary=False,
        is_gated=False,
        fuses_projections=True,
    ),
}
# Other values of `model_type` that mean one of the families.
ALIASES = {"gemma3": "gemma3_text"}
