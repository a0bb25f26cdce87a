"""Builds the ONNX graph of one pass of a decoder: new tokens in, the logits of the last one and the caches out."""

from collections.abc import Iterable, Sequence

import numpy as np
import onnx
import onnx_ir as ir

from zigzag_plus.graph.building.builder import GraphBuilder
from zigzag_plus.graph.decoders.architecture import Decoder, Experts
from zigzag_plus.graph.decoders.hints import EXPERT_ROUNDING, MASKED_WINDOW
from zigzag_plus.graph.decoders.routing import rounding_of

# Attention has windows from this version on.
_OPSET = 25
_RUNTIME = "com.microsoft"
_NAMED_SIZES = ("batch", "sequence", "past_sequence")


def build_decoder(
    decoder: Decoder, name: str, sizes: tuple[int, int, int] | None = None, blocks: Iterable[int] | None = None
) -> onnx.ModelProto:
    """The model, without data in its weights. All that belongs to block `n` has a name that starts with `layern.`.

    `sizes` fixes the batch, the new tokens and the cached ones, which are otherwise named dimensions. `blocks` leaves
    out all but those with these numbers.
    """
    builder = _DecoderBuilder(decoder, name, sizes or _NAMED_SIZES)
    return builder.build(range(len(decoder.blocks)) if blocks is None else blocks)


class _DecoderBuilder:
    def __init__(self, decoder: Decoder, name: str, sizes: Sequence[int | str]) -> None:
        self._decoder, (self._batch, self._tokens, self._past) = decoder, sizes
        self._graph = GraphBuilder({"": _OPSET} | ({_RUNTIME: 1} if decoder.experts else {}), name=name)
        self._op, self._type = self._graph.op, ir.DataType[decoder.element_type.upper()]
        self._angles: list[str] = []
        self._caches: list[str] = []
        self._hints: dict[str, tuple[str, str]] = {}

    def build(self, blocks: Iterable[int]) -> onnx.ModelProto:
        decoder = self._decoder
        table = self._weight("embedding.weight", decoder.vocabulary, decoder.width)
        value = self._embed(table)
        for number in blocks:
            value = self._block(number, value)
        for output in (self._logits(value, table), *self._caches):
            self._graph.out(output)
        model = self._graph.to_onnx(shapes=False)
        for node in model.graph.node:
            if hint := self._hints.get(node.name):
                node.metadata_props.add(key=hint[0], value=hint[1])
        return model

    def _embed(self, table: str) -> str:
        decoder, op, rows = self._decoder, self._op, [self._batch, self._tokens]
        value: str = op.Gather(table, self._graph.inp("input_ids", onnx.TensorProto.INT64, rows), name="embedding")
        if decoder.scales_embeddings:
            value = op.Mul(value, self._scalar(decoder.width**0.5), name="embedding.scale")
        if decoder.rotary_size:
            # As inputs, since a table of angles for every position would pass for weights.
            shape = [*rows, decoder.rotary_size // 2]
            self._angles = [self._graph.inp(f"rotary.{kind}", int(self._type), shape) for kind in ("cos", "sin")]
            return value
        places = self._weight("positions.weight", decoder.positions, decoder.width)
        places = op.Gather(places, self._graph.inp("position_ids", onnx.TensorProto.INT64, rows), name="positions")
        return self._add("embedding.add", value, places)

    def _block(self, number: int, source: str) -> str:
        decoder, name = self._decoder, f"layer{number}"
        normed = self._norm(f"{name}.attention_norm", source)
        attended = self._attention(name, normed, decoder.blocks[number].window)
        if decoder.norms_results:
            attended = self._norm(f"{name}.attention_result_norm", attended)
        source = self._add(f"{name}.attention_add", source, attended)
        if not decoder.is_parallel:
            normed = self._norm(f"{name}.feed_forward_norm", source)
        if decoder.experts and decoder.blocks[number].has_experts:
            result = self._mixture(name, normed, decoder.experts, rounding_of(number, len(decoder.blocks)))
        else:
            result = self._feed_forward(name, normed, decoder.inner)
        if decoder.norms_results:
            result = self._norm(f"{name}.feed_forward_result_norm", result)
        return self._add(f"{name}.feed_forward_add", source, result)

    def _attention(self, name: str, source: str, window: int | None) -> str:
        decoder = self._decoder
        widths = {"query": decoder.heads * decoder.head_size}
        widths |= dict.fromkeys(("key", "value"), decoder.kv_heads * decoder.head_size)
        if decoder.fuses_projections:
            query, key, value = self._fused(name, "qkv", source, widths, "qkv")
            query = self._placed(f"{name}.query", query, decoder.heads)
            key = self._placed(f"{name}.key", key, decoder.kv_heads)
        else:
            query, key = (
                self._placed(f"{name}.{kind}", self._project(f"{name}.{kind}", source, widths[kind], "qkv"), heads)
                for kind, heads in (("query", decoder.heads), ("key", decoder.kv_heads))
            )
            value = self._project(f"{name}.value", source, widths["value"], "qkv")
        shape = [self._batch, decoder.kv_heads, self._kept(window), decoder.head_size]
        past = [self._graph.inp(f"{name}.past_{kind}", int(self._type), shape) for kind in ("key", "value")]
        no_mask = None
        attended, *present = self._op.Attention(
            *(query, key, value, no_mask, *past),
            name=f"{name}.attention",
            outputs=[f"{name}.attention", f"{name}.present_key", f"{name}.present_value"],
            q_num_heads=decoder.heads,
            kv_num_heads=decoder.kv_heads,
            is_causal=1,
            left_window_size=window and window - 1,
            softcap=decoder.score_cap,
        )
        self._caches += present
        if window:
            self._hints[f"{name}.attention"] = MASKED_WINDOW, "1"
        return self._project(f"{name}.output", attended, decoder.width, "output")

    def _kept(self, window: int | None) -> int | str:
        """The cached positions that a block with this window still needs."""
        if window is None:
            return self._past
        return min(self._past, window - 1) if isinstance(self._past, int) else f"Min({window - 1}, {self._past})"

    def _placed(self, name: str, value: str, heads: int) -> str:
        """Queries or keys, normalised by head and rotated by position where the model does that."""
        decoder, op = self._decoder, self._op
        if decoder.norms_heads:
            value = op.Reshape(value, [0, 0, heads, decoder.head_size], name=f"{name}.heads")
            value = self._norm(f"{name}.norm", value)
            value = op.Reshape(value, [0, 0, heads * decoder.head_size], name=f"{name}.joined")
        if decoder.rotary_size:
            part = decoder.rotary_size if decoder.rotary_size < decoder.head_size else None
            value = op.RotaryEmbedding(
                value, *self._angles, name=f"{name}.rotary", num_heads=heads, rotary_embedding_dim=part
            )
        return value

    def _feed_forward(self, name: str, source: str, inner: int) -> str:
        decoder, kind = self._decoder, "feed_forward"
        if not decoder.is_gated:
            hidden = self._activate(name, self._project(f"{name}.up", source, inner, kind))
        elif decoder.fuses_projections:
            gate, up = self._fused(name, "gate_up", source, {"gate": inner, "up": inner}, kind)
            hidden = self._op.Mul(self._activate(name, gate), up, name=f"{name}.gated")
        else:
            gate = self._activate(name, self._project(f"{name}.gate", source, inner, kind))
            hidden = self._op.Mul(gate, self._project(f"{name}.up", source, inner, kind), name=f"{name}.gated")
        return self._project(f"{name}.down", hidden, decoder.width, kind)

    def _mixture(self, name: str, source: str, experts: Experts, rounding: float) -> str:
        op, width, node = self._op, self._decoder.width, f"{name}.experts"
        scores = op.MatMul(source, self._weight(f"{name}.router.weight", width, experts.count), name=f"{name}.router")
        scores = op.Flatten(scores, name=f"{name}.router.rows", axis=2)
        gate, up = (
            self._stored(f"{node}.{kind}", [experts.count, experts.inner, width], axis=2) for kind in ("gate", "up")
        )
        down = self._stored(f"{node}.down", [experts.count, width, experts.inner], axis=2)
        no_bias, self._hints[node] = None, (EXPERT_ROUNDING, repr(rounding))
        result: str = op.MoE(
            *(source, scores, gate, no_bias, down, no_bias, up),
            name=node,
            domain=_RUNTIME,
            k=experts.chosen,
            activation_type=self._decoder.activation.removesuffix("_tanh"),
        )
        if not experts.shared_inner:
            return result
        name = f"{name}.shared"
        shared = self._feed_forward(name, source, experts.shared_inner)
        share = op.MatMul(source, self._weight(f"{name}.share.weight", width, 1), name=f"{name}.share")
        shared = op.Mul(shared, op.Sigmoid(share, name=f"{name}.sigmoid"), name=f"{name}.scaled")
        return self._add(f"{name}.add", result, shared)

    def _logits(self, source: str, table: str) -> str:
        decoder, op = self._decoder, self._op
        last = self._norm("norm", op.Gather(source, -1, name="last_token", axis=1))
        if not decoder.ties_embeddings:
            table = self._weight("logits.weight", decoder.vocabulary, decoder.width)
        bias = self._weight("logits.bias", decoder.vocabulary) if "logits" in decoder.biases else None
        logits: str = op.Gemm(last, table, bias, name="logits", transB=1)
        if decoder.logit_cap:
            cap = self._scalar(decoder.logit_cap)
            logits = op.Mul(op.Tanh(op.Div(logits, cap, name="logits.div"), name="logits.tanh"), cap, name="logits.cap")
        return logits

    def _fused(self, block: str, name: str, source: str, widths: dict[str, int], kind: str) -> Sequence[str]:
        """One projection for several results, of these names and widths."""
        whole = self._project(f"{block}.{name}", source, sum(widths.values()), kind)
        outputs = [f"{block}.{part}" for part in widths]
        self._op.Split(whole, list(widths.values()), name=f"{block}.{name}.split", outputs=outputs, axis=-1)
        return outputs

    def _project(self, name: str, source: str, columns: int, kind: str) -> str:
        weights = self._stored(name, [self._last_size(source), columns], axis=0)
        product: str = self._op.MatMul(source, weights, name=name)
        if kind not in self._decoder.biases:
            return product
        return self._add(f"{name}.add_bias", product, self._weight(f"{name}.bias", columns))

    def _stored(self, name: str, shape: list[int], axis: int) -> str:
        """The weights of a projection that sums along `axis`, quantized if the model is."""
        if (quantization := self._decoder.quantization) is None:
            return self._weight(f"{name}.weight", *shape)
        codes = self._graph.weight(f"{name}.weight", shape, int(ir.DataType[quantization.element_type.upper()]))
        group = min(quantization.group or shape[axis], shape[axis])
        scales = self._weight(f"{name}.scales", *shape[:axis], -(-shape[axis] // group), *shape[axis + 1 :])
        return str(self._op.DequantizeLinear(codes, scales, name=f"{name}.dequantize", axis=axis, block_size=group))

    def _norm(self, name: str, source: str) -> str:
        width = self._last_size(source)
        scale = self._weight(f"{name}.scale", width)
        if self._decoder.has_layer_norm:
            return str(self._op.LayerNormalization(source, scale, self._weight(f"{name}.bias", width), name=name))
        return str(self._op.RMSNormalization(source, scale, name=name))

    def _activate(self, block: str, source: str) -> str:
        kind = self._decoder.activation
        op_type = {"silu": "Swish", "relu": "Relu"}.get(kind, "Gelu")
        attributes = {"approximate": "tanh"} if kind == "gelu_tanh" else {}
        return str(self._graph.make_node(op_type, [source], name=f"{block}.activation", attributes=attributes))

    def _add(self, name: str, one: str, other: str) -> str:
        return str(self._op.Add(one, other, name=name))

    def _weight(self, name: str, *shape: int) -> str:
        return self._graph.weight(name, shape, int(self._type))

    def _scalar(self, number: float) -> object:
        return np.array(number, self._type.numpy())

    def _last_size(self, value: str) -> int:
        size = (self._graph.shape(value) or ())[-1]
        assert isinstance(size, int)
        return size
