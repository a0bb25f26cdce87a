"""Writes llama_decoder.onnx beside this file: a Llama-style decoder with a KV cache, without its weights.

It has 1.5 billion parameters, and 32 query heads that share 8 heads of keys and values. One call takes `sequence` new
tokens after `past_sequence` cached ones, and gives the logits of the last:

    prefill    --dim sequence=128 --dim past_sequence=0
    decode     --dim sequence=1 --dim past_sequence=128
"""

import onnx
from onnx import TensorProto
from weightless import Network, save, tensor

_LAYERS, _WIDTH, _HEADS, _KV_HEADS, _INNER = 16, 2048, 32, 8, 8192
_VOCABULARY, _POSITIONS = 128256, 131072
_HEAD_SIZE = _WIDTH // _HEADS
_CACHED = ("key", "value")


def _norm(network: Network, name: str, source: str) -> str:
    return network.add("RMSNormalization", name, source, network.weight(f"{name}.scale", _WIDTH))


def _rotated(network: Network, name: str, source: str, heads: int) -> str:
    projected = network.matmul(name, source, _WIDTH, heads * _HEAD_SIZE)
    cos, sin = (network.weight(f"rotary.{table}", _POSITIONS, _HEAD_SIZE // 2) for table in ("cos", "sin"))
    return network.add("RotaryEmbedding", f"{name}.rotary", projected, cos, sin, "position_ids", num_heads=heads)


def _attention(network: Network, name: str, source: str) -> str:
    normed = _norm(network, f"{name}.attention_norm", source)
    query = _rotated(network, f"{name}.query", normed, _HEADS)
    key = _rotated(network, f"{name}.key", normed, _KV_HEADS)
    value = network.matmul(f"{name}.value", normed, _WIDTH, _KV_HEADS * _HEAD_SIZE)
    no_mask = ""
    attended = network.add(
        "Attention",
        f"{name}.attention",
        *(query, key, value, no_mask, *(f"{name}.past_{kind}" for kind in _CACHED)),
        outputs=[f"{name}.attention", *(f"{name}.present_{kind}" for kind in _CACHED)],
        q_num_heads=_HEADS,
        kv_num_heads=_KV_HEADS,
        is_causal=1,
    )
    output = network.matmul(f"{name}.output", attended, _WIDTH, _WIDTH)
    return network.add("Add", f"{name}.attention_add", source, output)


def _feed_forward(network: Network, name: str, source: str) -> str:
    normed = _norm(network, f"{name}.feed_forward_norm", source)
    gate = network.matmul(f"{name}.gate", normed, _WIDTH, _INNER)
    gate = network.add("Mul", f"{name}.silu", gate, network.add("Sigmoid", f"{name}.sigmoid", gate))
    value = network.add("Mul", f"{name}.gated", gate, network.matmul(f"{name}.up", normed, _WIDTH, _INNER))
    return network.add("Add", f"{name}.feed_forward_add", source, network.matmul(f"{name}.down", value, _INNER, _WIDTH))


def _caches(names: list[str], state: str, length: str) -> list[onnx.ValueInfoProto]:
    shape = "batch", _KV_HEADS, length, _HEAD_SIZE
    return [tensor(f"{name}.{state}_{kind}", *shape) for name in names for kind in _CACHED]


def make_llama_decoder() -> onnx.ModelProto:
    network = Network("llama_decoder")
    value = network.add("Gather", "embedding", network.weight("embedding.weight", _VOCABULARY, _WIDTH), "input_ids")
    names = [f"layer{layer}" for layer in range(_LAYERS)]
    for name in names:
        value = _feed_forward(network, name, _attention(network, name, value))
    last = network.add("Gather", "last_token", value, network.constant(-1), axis=1)
    logits = network.matmul("logits", _norm(network, "norm", last), _WIDTH, _VOCABULARY)
    tokens = [tensor(name, "batch", "sequence", dtype=TensorProto.INT64) for name in ("input_ids", "position_ids")]
    return network.model(
        [*tokens, *_caches(names, "past", "past_sequence")],
        [tensor(logits, "batch", _VOCABULARY), *_caches(names, "present", "past_sequence + sequence")],
        opset=23,
    )


if __name__ == "__main__":
    save(make_llama_decoder())
