"""Tiny language models, as configurations and as exports."""

from onnx import TensorProto

from zigzag_plus.graph import GraphBuilder

WIDTH, HEADS, KV_HEADS, HEAD_SIZE, INNER, VOCABULARY = 32, 4, 2, 8, 64, 96
# The weights of the projections of one block's attention.
ATTENTION = 2 * WIDTH * HEAD_SIZE * (HEADS + KV_HEADS)


def tiny(model_type="llama", blocks=1, **keys):
    sizes = {"vocab_size": VOCABULARY, "hidden_size": WIDTH, "intermediate_size": INNER, "head_dim": HEAD_SIZE}
    heads = {"num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS}
    return {"model_type": model_type, "num_hidden_layers": blocks, **sizes, **heads, **keys}


def runtime_export(batch="batch_size", tokens="sequence_length", past="past_sequence_length", mask="total", size=None):
    """One block as ONNX Runtime's model builder writes it: GroupQueryAttention, with its lengths from the mask."""
    g = GraphBuilder({"": 21, "com.microsoft": 1}, name="export")
    ids = g.inp("input_ids", TensorProto.INT64, [batch, tokens])
    seen = g.inp("attention_mask", TensorProto.INT64, [batch, mask])
    shape = [batch, KV_HEADS, past, size or HEAD_SIZE]
    caches = [g.inp(f"past_key_values.0.{kind}", TensorProto.FLOAT, shape) for kind in ("key", "value")]
    last = g.op.Cast(g.op.Sub(g.op.ReduceSum(seen, [1], keepdims=0), 1), to=TensorProto.INT32)
    total = g.op.Cast(g.op.Gather(g.op.Shape(seen), 1), to=TensorProto.INT32)
    hidden = g.op.Gather(g.weight("embedding", [VOCABULARY, WIDTH]), ids)
    query, key, value = (
        g.op.MatMul(hidden, g.weight(name, [WIDTH, heads * HEAD_SIZE]))
        for name, heads in (("query", HEADS), ("key", KV_HEADS), ("value", KV_HEADS))
    )
    outputs = g.op.GroupQueryAttention(
        *(query, key, value, *caches, last, total),
        outputs=["attended", "present.0.key", "present.0.value"],
        domain="com.microsoft",
        num_heads=HEADS,
        kv_num_heads=KV_HEADS,
    )
    for output in outputs:
        g.out(output)
    return g.to_onnx(shapes=False)


def runtime_export_macs(tokens, cached):
    return tokens * (WIDTH * HEAD_SIZE * (HEADS + 2 * KV_HEADS) + 2 * HEADS * HEAD_SIZE * (tokens + cached))


def merged_export():
    """As Optimum merges two decoders: `use_cache_branch` picks the one that reads the cache. It has one head."""
    g = GraphBuilder(name="merged")
    ids = g.inp("input_ids", TensorProto.INT64, ["batch_size", "sequence_length"])
    g.inp("attention_mask", TensorProto.INT64, ["batch_size", "past_sequence_length + 1"])
    past = g.inp("past_key_values.0.key", TensorProto.FLOAT, ["batch_size", 1, "past_sequence_length", WIDTH])
    has_cache = g.inp("use_cache_branch", TensorProto.BOOL, [1])
    table, arms = g.weight("embedding", [VOCABULARY, WIDTH]), {}
    for name in ("then_branch", "else_branch"):
        arm = arms[name] = g.subgraph(name)
        new = arm.op.Unsqueeze(arm.op.Gather(table, ids), [1])
        keys = arm.op.Concat(past, new, axis=2) if name == "then_branch" else new
        scores = arm.op.Softmax(arm.op.MatMul(new, arm.op.Transpose(keys, perm=[0, 1, 3, 2])))
        arm.out(arm.op.MatMul(scores, keys))
        arm.out(keys)
    for output in g.op.If(has_cache, outputs=["attended", "present.0.key"], **arms):
        g.out(output)
    return g.to_onnx(shapes=False)
