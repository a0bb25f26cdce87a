"""Writes llama_decoder.onnx beside this file: a Llama-style decoder with a KV cache, without its weights.

It has 1.5 billion parameters, and 32 query heads that share 8 heads of keys and values. One call takes `sequence` new
tokens after `past_sequence` cached ones, and gives the logits of the last:

    prefill    --dim sequence=128 --dim past_sequence=0
    decode     --dim sequence=1 --dim past_sequence=128
"""

import onnx
from layers import matmul, save
from onnx import TensorProto

from zigzag_plus.graph import GraphBuilder

_LAYERS, _WIDTH, _HEADS, _KV_HEADS, _INNER = 16, 2048, 32, 8, 8192
_VOCABULARY, _POSITIONS = 128256, 131072
_HEAD_SIZE = _WIDTH // _HEADS
_CACHED = ("key", "value")


def _norm(g: GraphBuilder, name: str, source: str) -> str:
    return g.op.RMSNormalization(source, g.weight(f"{name}.scale", [_WIDTH]), name=name)


def _rotated(g: GraphBuilder, name: str, source: str, heads: int, rotation: list[str]) -> str:
    projected = matmul(g, name, source, heads * _HEAD_SIZE)
    return g.op.RotaryEmbedding(projected, *rotation, name=f"{name}.rotary", num_heads=heads)


def _attention(g: GraphBuilder, name: str, source: str, rotation: list[str]) -> tuple[str, list[str]]:
    """The result, and the cache with the new tokens in it."""
    normed = _norm(g, f"{name}.attention_norm", source)
    query = _rotated(g, f"{name}.query", normed, _HEADS, rotation)
    key = _rotated(g, f"{name}.key", normed, _KV_HEADS, rotation)
    value = matmul(g, f"{name}.value", normed, _KV_HEADS * _HEAD_SIZE)
    past_shape = ["batch", _KV_HEADS, "past_sequence", _HEAD_SIZE]
    past = [g.inp(f"{name}.past_{kind}", TensorProto.FLOAT, past_shape) for kind in _CACHED]
    no_mask = None
    attended, *present = g.op.Attention(
        *(query, key, value, no_mask, *past),
        name=f"{name}.attention",
        outputs=[f"{name}.attention", *(f"{name}.present_{kind}" for kind in _CACHED)],
        q_num_heads=_HEADS,
        kv_num_heads=_KV_HEADS,
        is_causal=1,
    )
    return g.op.Add(source, matmul(g, f"{name}.output", attended, _WIDTH), name=f"{name}.attention_add"), present


def _feed_forward(g: GraphBuilder, name: str, source: str) -> str:
    normed = _norm(g, f"{name}.feed_forward_norm", source)
    gate = matmul(g, f"{name}.gate", normed, _INNER)
    gate = g.op.Mul(gate, g.op.Sigmoid(gate, name=f"{name}.sigmoid"), name=f"{name}.silu")
    value = g.op.Mul(gate, matmul(g, f"{name}.up", normed, _INNER), name=f"{name}.gated")
    return g.op.Add(source, matmul(g, f"{name}.down", value, _WIDTH), name=f"{name}.feed_forward_add")


def make_llama_decoder() -> onnx.ModelProto:
    g = GraphBuilder(name="llama_decoder")
    tokens, positions = (
        g.inp(name, TensorProto.INT64, ["batch", "sequence"]) for name in ("input_ids", "position_ids")
    )
    value = g.op.Gather(g.weight("embedding.weight", [_VOCABULARY, _WIDTH]), tokens, name="embedding")
    tables = [g.weight(f"rotary.{table}", [_POSITIONS, _HEAD_SIZE // 2]) for table in ("cos", "sin")]
    caches = []
    for layer in range(_LAYERS):
        value, present = _attention(g, f"layer{layer}", value, [*tables, positions])
        value = _feed_forward(g, f"layer{layer}", value)
        caches += present
    last = g.op.Gather(value, -1, name="last_token", axis=1)
    for output in (matmul(g, "logits", _norm(g, "norm", last), _VOCABULARY), *caches):
        g.out(output)
    return g.to_onnx(shapes=False)


if __name__ == "__main__":
    save(make_llama_decoder())
