"""Writes bert_base.onnx beside this file: BERT-base (Devlin et al., 2018) with its pooler, without its weights.

`batch` and `sequence` are left open. Attention is written out as products, as most exports have it.
"""

import onnx
from onnx import TensorProto
from weightless import Network, save, tensor

_LAYERS, _WIDTH, _HEADS, _INNER = 12, 768, 12, 3072
_VOCABULARY, _POSITIONS = 30522, 512
_HEAD_SIZE = _WIDTH // _HEADS


def _linear(network: Network, name: str, source: str, features: int, columns: int) -> str:
    product = network.matmul(name, source, features, columns)
    return network.add("Add", f"{name}.biased", product, network.weight(f"{name}.bias", columns))


def _add_and_norm(network: Network, name: str, first: str, second: str) -> str:
    total = network.add("Add", f"{name}.add", first, second)
    scale, bias = network.weight(f"{name}.scale", _WIDTH), network.weight(f"{name}.shift", _WIDTH)
    return network.add("LayerNormalization", f"{name}.norm", total, scale, bias, epsilon=1e-12)


def _embed(network: Network) -> str:
    words = network.add("Gather", "words", network.weight("words.weight", _VOCABULARY, _WIDTH), "input_ids")
    types = network.add("Gather", "types", network.weight("types.weight", 2, _WIDTH), "token_type_ids")
    length = network.add("Shape", "length", "input_ids", start=1)
    table = network.weight("positions.weight", _POSITIONS, _WIDTH)
    positions = network.add("Slice", "positions", table, network.constant([0]), length)
    return _add_and_norm(network, "embeddings", network.add("Add", "tokens", words, types), positions)


def _mask(network: Network) -> str:
    """What is added to the scores: 0 for a token, and a large negative number for padding."""
    kept = network.add("Cast", "mask.kept", "attention_mask", to=TensorProto.FLOAT)
    padding = network.add("Sub", "mask.padding", network.constant(1.0), kept)
    penalty = network.add("Mul", "mask.penalty", padding, network.constant(-10000.0))
    return network.add("Unsqueeze", "mask", penalty, network.constant([1, 2]))


def _heads(network: Network, name: str, source: str, order: list[int]) -> str:
    value = _linear(network, name, source, _WIDTH, _WIDTH)
    value = network.add("Reshape", f"{name}.split", value, network.constant([0, 0, _HEADS, _HEAD_SIZE]))
    return network.add("Transpose", f"{name}.heads", value, perm=order)


def _layer(network: Network, name: str, source: str, mask: str) -> str:
    query = _heads(network, f"{name}.query", source, [0, 2, 1, 3])
    key = _heads(network, f"{name}.key", source, [0, 2, 3, 1])
    values = _heads(network, f"{name}.value", source, [0, 2, 1, 3])
    value = network.add("MatMul", f"{name}.scores", query, key)
    value = network.add("Mul", f"{name}.scaled", value, network.constant(_HEAD_SIZE**-0.5))
    value = network.add("Softmax", f"{name}.softmax", network.add("Add", f"{name}.masked", value, mask))
    value = network.add("MatMul", f"{name}.context", value, values)
    value = network.add("Transpose", f"{name}.tokens", value, perm=[0, 2, 1, 3])
    value = network.add("Reshape", f"{name}.joined", value, network.constant([0, 0, _WIDTH]))
    value = _linear(network, f"{name}.output", value, _WIDTH, _WIDTH)
    attended = _add_and_norm(network, f"{name}.attention", value, source)
    value = network.add("Gelu", f"{name}.gelu", _linear(network, f"{name}.up", attended, _WIDTH, _INNER))
    return _add_and_norm(network, name, _linear(network, f"{name}.down", value, _INNER, _WIDTH), attended)


def make_bert_base() -> onnx.ModelProto:
    network = Network("bert_base")
    value, mask = _embed(network), _mask(network)
    for layer in range(_LAYERS):
        value = _layer(network, f"layer{layer}", value, mask)
    first = network.add("Gather", "first_token", value, network.constant(0), axis=1)
    pooled = network.add("Tanh", "pooled", network.gemm("pooler", first, _WIDTH, _WIDTH))
    inputs = ("input_ids", "token_type_ids", "attention_mask")
    return network.model(
        [tensor(name, "batch", "sequence", dtype=TensorProto.INT64) for name in inputs],
        [tensor(value, "batch", "sequence", _WIDTH), tensor(pooled, "batch", _WIDTH)],
    )


if __name__ == "__main__":
    save(make_bert_base())
