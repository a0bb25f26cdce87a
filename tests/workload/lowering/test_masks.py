"""The band of a softmax, against the probabilities that ONNX Runtime computes."""

import random
import tracemalloc

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper

from tests.onnx_models import parse, shaped
from tests.operator_models import RUNTIME, compare, lower, ones, operator
from tests.workload.lowering.checker import lowered_shaped
from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.workload.lowering.model import rewrite_for_costing
from zigzag_plus.workload.node import Mask

SIZE = 32
POSITIONS = """rows = Range(past, total, i1) q = Unsqueeze(rows, l1) k = Range(i0, total, i1)
    causal = LessOrEqual(k, q) tokens = Unsqueeze(padding, l12) real = Cast <to = 9> (tokens)
    weights = Cast <to = 1> (tokens) full = ConstantOfShape <value = float[1] {1}> (square)"""
ADDED = "bias = Where(keep, zero, lowest) s = Add(x, bias)"
FORMS = {
    "ranges": (f"keep = And(causal, real) {ADDED}", (None, 2)),
    "window": (f"gap = Sub(q, k) near = Less(gap, i3) keep = And(near, causal) {ADDED}", (0, 2)),
    "future": (f"keep = Not(causal) {ADDED}", None),
    "selected": ("s = Where(causal, x, minus_inf)", (None, 2)),
    "lowered padding": (
        "w = Where(causal, x, lowest) i = Sub(one, weights) p = Mul(i, small) s = Add(w, p)",
        (None, 2),
    ),
    "triangle": ("f = Mul(full, lowest) m = Trilu(f, i3) s = Add(x, m)", (None, 2)),
    "product": (
        "t = Trilu <upper = 0> (full, i1) m = Mul(t, weights) i = Sub(m, one) n = Mul(i, large) s = Add(x, n)",
        (None, 1),
    ),
    "subtracted": (
        "b = Cast <to = 1> (causal) w = Mul(x, b) i = Sub(one, b) n = Mul(i, large) s = Sub(w, n)",
        (None, 2),
    ),
    "masked fill": (
        """late = Greater(k, q) f = Cast <to = 1> (late) c = Mul(f, lowest) e = Expand(c, whole) a = Add(e, weights)
        z = Equal(a, zero) m = Where(z, lowest, e) s = Add(x, m)""",
        (None, 2),
    ),
    "assigned to a slice": (
        """c = Where(causal, zero, lowest) e = Expand(c, whole) m = Where(real, e, lowest) both = Range(i0, i2, i1)
        at = Unsqueeze(both, l1) n = ScatterND(e, at, m) s = Add(x, n)""",
        (None, 2),
    ),
    "minimum": ("c = Where(causal, zero, small) p = Where(real, zero, small) m = Min(c, p) s = Add(x, m)", (None, 2)),
    "sliced table": (f"keep = Slice(table, corner, ends) {ADDED}", (None, 2)),
    "transposed table": (f"t = Transpose(table) keep = Slice(t, origin, square) {ADDED}", (0, None)),
    "table with an empty row": (f"keep = Slice(strict, origin, square) {ADDED}", None),
    "padding alone": (f"keep = Identity(real) {ADDED}", None),
    "opened at run time": (f"keep = Or(causal, real) {ADDED}", None),
    "only lowered": ("m = Where(causal, zero, one) s = Sub(x, m)", None),
    "scaled back": ("w = Where(causal, x, small) s = Div(w, large)", None),
    "capped": ("w = Where(causal, x, small) s = Tanh(w)", None),
}


def in_pieces(body, queries=5, keys=7):
    model = parse(
        f"""net (float[2,3,{queries},{keys}] x, int64[2,{keys}] padding) => (float[?,?,?,?] y)
        <int64 i0 = {{0}}, int64 i1 = {{1}}, int64 i2 = {{2}}, int64 i3 = {{3}}, int64 past = {{{keys - queries}}},
        int64 total = {{{keys}}}, int64[1] l1 = {{1}}, int64[2] l12 = {{1, 2}}, int64[2] origin = {{0, 0}},
        int64[2] square = {{{queries}, {keys}}}, int64[4] whole = {{2, 1, {queries}, {keys}}},
        int64[2] corner = {{{keys - queries}, 0}}, int64[2] ends = {{{keys}, {keys}}}, float zero = {{0}},
        float one = {{1}}, float small = {{-10000}}, float large = {{10000}}, float lowest = {{-3.4e38}}>
        {{ {POSITIONS} {body} y = Softmax(s) }}""",
        23,
    )
    tables = {"table": np.tri(80, dtype=bool), "strict": np.tri(80, k=-1, dtype=bool), "minus_inf": np.float32("-inf")}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in tables.items())
    return model


def workload_of(source, *, rewritten=True):
    model, _ = shaped(source, None)
    if rewritten:
        rewrite_for_costing(model)
    return lowered_shaped(model)[0]


def limits(nodes):
    (step,) = (node for node in nodes if node.is_softmax)
    return step.mask and step.mask[2:]


def run(model, **feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]


def band_of(probabilities):
    """The tightest limits around what is not 0. The last two axes are the queries and the keys."""
    *_, queries, keys = np.nonzero(probabilities)
    first, last = int((keys - queries).min()), int((keys - queries).max())
    band = first if first > 1 - probabilities.shape[-2] else None, last if last < probabilities.shape[-1] - 1 else None
    return None if band == (None, None) else band


def assert_within(probabilities, band):
    if band is not None:
        first, last = band
        assert first is None or not np.tril(probabilities, first - 1).any()
        assert last is None or not np.triu(probabilities, last + 1).any()


@pytest.mark.parametrize("rewritten", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(5, 7), (60, 62)])
@pytest.mark.parametrize("form", FORMS)
def test_attention_in_pieces(form, queries, keys, rewritten):
    body, expected = FORMS[form]
    model = in_pieces(body, queries, keys)
    assert limits(workload_of(model, rewritten=rewritten).nodes) == expected
    scores = np.random.default_rng(0).normal(size=(2, 3, queries, keys)).astype("f")
    padding = np.int64([[1] * keys, [1] * (keys - 2) + [0, 0]])
    assert expected is None or band_of(run(model, x=scores, padding=padding)) == expected


def test_random_masks_hide_all_that_is_outside_their_band():
    found = 0
    for seed in range(150):
        rng, masks, lines = random.Random(seed), ["causal", "real"], []
        for number in range(4):
            name, (one, other), shift = f"m{number}", rng.sample(masks, 2), f"i{rng.randrange(4)}"
            compared = rng.choice(["Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"])
            options = [
                f"{name}_ = {rng.choice(['Add', 'Sub', 'Mul'])}(q, {shift}) {name} = {compared}(k, {name}_)",
                f"{name}_ = Expand({one}, whole) {name} = Trilu <upper = {rng.randrange(2)}> ({name}_, {shift})",
                f"{name} = {rng.choice(['And', 'Or'])}({one}, {other})",
                f"{name} = And({masks[-1]}, {one})",
                f"{name} = Not({one})",
            ]
            lines.append(rng.choice(options))
            masks.append(name)
        model = in_pieces(f"{' '.join(lines)} keep = Identity(m3) {ADDED}")
        if (band := limits(workload_of(model, rewritten=seed % 2).nodes)) is not None:
            found += 1
            scores = np.zeros((2, 3, 5, 7), "f")
            # With or without its padding inverted, every query sees a key.
            runs = [run(model, x=scores, padding=np.full((2, 7), fill)) for fill in (0, 1)]
            assert any(not np.triu(each, 7 if band[1] is None else band[1] + 1).any() for each in runs), seed
            model.graph.output[0].name, model.graph.output[0].type.tensor_type.elem_type = "keep", 9
            model.graph.output[0].type.tensor_type.ClearField("shape")
            keep = run(model, x=scores, padding=np.random.default_rng(seed).integers(0, 2, (2, 7)))
            assert_within(np.broadcast_to(keep, scores.shape), band)
    assert found >= 30


def test_a_long_mask_is_never_built():
    model = in_pieces(FORMS["masked fill"][0], 32_768, 32_784)
    workload_of(in_pieces(FORMS["masked fill"][0]))
    tracemalloc.start()
    workload = workload_of(model)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (limits(workload.nodes), peak < 2**26) == ((None, 16), True)


def test_a_decode_step_has_no_mask():
    assert limits(workload_of(in_pieces(FORMS["ranges"][0], 1, 7)).nodes) is None


def test_the_ranks_of_a_mask_cannot_be_resized():
    workload = workload_of(in_pieces(FORMS["selected"][0]))
    (step,) = (node for node in workload.nodes if node.is_softmax)
    assert workload.resize(step.name, {"R1": 6}).node(step.name).mask == Mask("R2", "R3", None, 2)
    for rank in ("R2", "R3"):
        with pytest.raises(ZigzagPlusError, match=f"has a mask, a cache or scales that depend on {rank}"):
            workload.resize(step.name, {rank: 9})


def zeros(*shape):
    return np.zeros(shape, np.float32)


def one_hot(first, end):
    """With equal scores and these values, the output of an attention is its probabilities."""
    return np.eye(SIZE, dtype=np.float32)[None, first:end]


def assert_band(nodes, output):
    """The mask is the band of the runtime's probabilities, without the queries and keys that are not computed."""
    seen = output.reshape(-1, SIZE)
    seen = seen[seen.any(axis=1)][:, seen.any(axis=0)]
    sizes = nodes["node/scores"].einsum.sizes
    assert "N" in sizes or (sizes["D"], sizes["K"]) == seen.shape
    assert limits(nodes.values()) == (None if "N" in sizes else band_of(seen))


@pytest.mark.parametrize("seed", range(40))
def test_onnxs_attention(seed):
    rng = random.Random(seed)
    queries, past, known = rng.randint(1, 9), rng.choice([0, 0, 6]), {}
    keys = queries if past else rng.randint(2, 12)
    inputs = [zeros(1, 1, queries, SIZE), zeros(1, 1, keys, SIZE), one_hot(past, past + keys)[None], None]
    if seed % 2:
        offsets = np.arange(past + keys) - np.arange(queries)[:, None]
        keep = (offsets >= past - rng.randint(queries, 9) * (keys < queries) - 2) & (offsets <= past + rng.randrange(3))
        inputs[3] = keep if seed % 4 == 1 else np.where(keep, 0, -np.inf).astype("f")
        known = {"x3": np.nan_to_num(inputs[3]).tolist()}
    inputs += [zeros(1, 1, past, SIZE), one_hot(0, past)[None]] if past else []
    attributes = {"is_causal": int(seed % 2 == 0 or rng.random() < 0.3), "softcap": rng.choice([0.0, 5.0])}
    assert_band(*compare("Attention", *inputs, opset=23, outputs=3 if past else 1, input_values=known, **attributes))


@pytest.mark.parametrize("window", [-1, 2, 5, 16])
@pytest.mark.parametrize(("new", "past"), [(1, 9), (4, 0), (4, 9), (12, 0), (12, 3)])
def test_group_query_attention(new, past, window):
    values, cache = one_hot(past, past + new), np.concatenate([one_hot(0, past), zeros(1, new, SIZE)], axis=1)[None]
    known = {"x5": [past + new - 1], "x6": past + new}
    inputs = [0 * values, 0 * values, values, 0 * cache, cache, np.int32(known["x5"]), np.int32(known["x6"])]
    attributes = {"domain": RUNTIME, "num_heads": 1, "kv_num_heads": 1, "local_window_size": window, "outputs": 3}
    assert_band(*compare("GroupQueryAttention", *inputs, input_values=known, **attributes))


@pytest.mark.parametrize(("queries", "keys", "past"), [(5, 5, 0), (5, 5, 4), (3, 8, 0), (1, 1, 4)])
def test_unidirectional_multi_head_attention(queries, keys, past):
    inputs = [zeros(1, queries, SIZE), zeros(1, keys, SIZE), one_hot(past, past + keys)]
    inputs += [None, None, None, zeros(1, 1, past, SIZE), one_hot(0, past)[None]] if past else []
    attributes = {"domain": RUNTIME, "num_heads": 1, "unidirectional": 1, "outputs": 3 if past else 1}
    assert_band(*compare("MultiHeadAttention", *inputs, **attributes))


def test_the_padding_of_a_projecting_attention():
    weights = np.concatenate([zeros(SIZE, 2 * SIZE), one_hot(0, SIZE)[0]], axis=1)
    inputs, attributes = [one_hot(0, 6), weights, zeros(3 * SIZE)], {"domain": RUNTIME, "num_heads": 1}
    table = np.tri(6, k=1, dtype=np.int32)[None]
    assert_band(*compare("Attention", *inputs, table, input_values={"x3": table.tolist()}, **attributes))
    padding = ones(1, 6, dtype=np.int32)
    assert_band(*compare("Attention", *inputs, padding, unidirectional=1, **attributes))
    # Behind padding on the left, the first queries see no key.
    model = operator("Attention", *inputs, padding, unidirectional=1, **attributes)
    assert limits(lower(model, x3=[0, 0, 1, 1, 1, 1])[0].values()) is None
