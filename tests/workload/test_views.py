"""Views against ONNX Runtime: a NaN in one element must reach exactly the outputs that the views say depend on it."""

from itertools import product
from math import prod

import numpy as np
import pytest

from tests.operator_models import RUNTIME, compare, noise, ones, operator
from tests.workload.chains import STEPS, Chain
from tests.workload.lowering.checker import lowered
from zigzag_plus.workload.tensors import DATA_DEPENDENT, FIXED, IRREGULAR, ViewAxis, shifted_axis

onnxruntime = pytest.importorskip("onnxruntime")


def addresses(einsum, view):
    """For every point of the einsum, its element in the flattened tensor, and whether that is inside the tensor."""
    at = dict(zip(einsum.sizes, np.indices(tuple(einsum.sizes.values())), strict=True))
    at |= {name: each.stride * at[each.outer] + each.dilation * at[each.inner] for name, each in einsum.windows.items()}
    address, inside = np.zeros(tuple(einsum.sizes.values()), int), np.ones(tuple(einsum.sizes.values()), bool)
    for axis in view:
        position = axis.offset + axis.step * (0 if axis.rank == FIXED else at[axis.rank] // axis.divisor)
        if sum(other.rank == axis.rank for other in view) > 1:
            position %= axis.size
        address, inside = address * axis.size + position, inside & (position >= 0) & (position < axis.size)
    return address, inside


def reached(workload, name, element):
    """By tensor, the elements that depend on this one, according to the views."""
    marked = {each: np.zeros(tensor.elements, bool) for each, tensor in workload.tensors.items()}
    marked[name][element] = True
    for node in (node for node in workload.nodes if node.einsum):
        points = np.zeros(tuple(node.einsum.sizes.values()), bool)
        for read in node.reads:
            address, inside = addresses(node.einsum, read.view)
            points[inside] |= marked[read.tensor][address[inside]]
        row = tuple(list(node.einsum.sizes).index(rank) for rank in node.einsum.row)
        points |= points.any(axis=row, keepdims=True)
        for write in node.writes:
            address, inside = addresses(node.einsum, write.view)
            marked[write.tensor][address[inside & points]] = True
    return marked


def assert_views_hold(chain, workload, *, sides=True):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    for name in ["x", "x", *(name for name in chain.floats if sides and name in workload.tensors)]:
        contents, element = chain.ones(), chain.rng.randrange(prod(chain.floats[name]))
        contents[name].flat[element] = np.nan
        session = onnxruntime.InferenceSession(chain.model(contents).SerializeToString(), options)
        (result,) = session.run(None, {"x": contents["x"]})
        (output,) = (each for each, tensor in workload.tensors.items() if tensor.role == "output")
        expected = np.flatnonzero(np.isnan(result)).tolist()
        assert np.flatnonzero(reached(workload, name, element)[output]).tolist() == expected, name


def accesses_of(workload):
    return [(node, access) for node in workload.nodes if node.einsum for access in (*node.reads, *node.writes)]


def test_random_chains_depend_on_their_inputs_as_the_views_say():
    exact = 0
    for seed in range(120):
        chain = Chain(seed)
        for step in chain.rng.choices(STEPS.split(), k=4):
            getattr(chain, step)()
        chain.op("Neg")
        workload, _ = lowered(chain.model(chain.ones()))
        # A reshape across the axes of a fused step leaves some tensors without a view.
        if all(access.is_exact for _, access in accesses_of(workload)):
            exact += 1
            assert_views_hold(chain, workload)
            assert_axes_by_rank(workload)
    assert exact >= 100


def assert_axes_by_rank(workload):
    for node, access in accesses_of(workload):
        address, inside = addresses(node.einsum, access.view)
        stored = np.unravel_index(np.where(inside, address, 0), workload.tensors[access.tensor].shape)
        claimed = workload.axes_by_rank(node, access)
        for number, rank in enumerate(node.einsum.sizes):
            both = np.delete(inside, 0, number) & np.delete(inside, -1, number)
            moving = {axis for axis, position in enumerate(stored) if np.diff(position, axis=number)[both].any()}
            assert moving <= set(claimed.get(rank, ()))
            if access.elements == workload.tensors[access.tensor].elements and rank in node.einsum.operands[0].ranks:
                assert node.einsum.windows or moving == set(claimed.get(rank, ()))


@pytest.mark.parametrize(
    ("shape", "shared", "heads"),
    [((2, 4, 5, 3), (2, 2, 7, 3), {}), ((2, 5, 12), (2, 7, 6), {"q_num_heads": 4, "kv_num_heads": 2})],
)
def test_the_heads_of_an_attention(shape, shared, heads):
    chain = Chain(0, shape)
    chain.op("Attention", chain.side(*shared), chain.side(*shared), **heads)
    assert_views_hold(chain, lowered(chain.model(chain.ones()))[0])


@pytest.mark.parametrize(
    ("op_type", "vector", "attributes"),
    [
        ("GlobalAveragePool", None, {}),
        ("AveragePool", None, {"kernel_shape": [2, 3], "auto_pad": "SAME_LOWER"}),
        ("AveragePool", None, {"kernel_shape": [2, 2], "dilations": [2, 3]}),
        ("LayerNormalization", None, {"axis": 2}),
        ("InstanceNormalization", 4, {}),
        ("GroupNormalization", 4, {"num_groups": 2}),
    ],
)
def test_rows_and_windows(op_type, vector, attributes):
    chain = Chain(1)
    sides = [chain.side(vector), chain.side(vector)] if vector else [chain.side(6, 6)] * op_type.startswith("Layer")
    chain.op(op_type, *sides, **attributes)
    # A scale is applied behind the reduction, which the einsum does not tell.
    assert_views_hold(chain, lowered(chain.model(chain.ones()))[0], sides=False)


def test_channels_last():
    chain = Chain(2, (2, 6, 5, 4))
    chain.op("NhwcConv", chain.side(6, 3, 2, 2), chain.side(6), group=2, domain="com.microsoft")
    model = chain.model(chain.ones())
    model.opset_import.add(domain="com.microsoft", version=1)
    workload, _ = lowered(model)
    (layer,) = workload.layers
    assert [workload.axes_by_rank(layer, access) for access in (*layer.reads, *layer.writes)] == [
        {"B": (0,), "OY": (1,), "FY": (1,), "OX": (2,), "FX": (2,), "G": (3,), "C": (3,)},
        {"G": (0,), "K": (0,), "FY": (1,), "FX": (2,), "C": (3,)},
        {"G": (0,), "K": (0,)},
        {"B": (0,), "OY": (1,), "OX": (2,), "G": (3,), "K": (3,)},
    ]


def test_heads_are_found_behind_a_reshape_and_a_transpose():
    workload, _ = lowered("""g (float[2, 5, 12] x, float[2, 3, 4, 5] k) => (float[2, 3, 5, 5] y)
        <int64[4] heads = {2, 5, 3, 4}> {
        r = Reshape(x, heads) [turn] q = Transpose <perm = [0, 2, 1, 3]> (r)
        [scores] s = MatMul(q, k) [softmax] y = Softmax(s) }""")
    turn, scores, softmax = map(workload.node, ("turn", "scores", "softmax"))
    assert workload.axes_by_rank(turn, turn.reads[0]) == {"R0": (0,), "R1": (2,), "R2": (1,), "R3": (2,)}
    assert workload.axes_by_rank(scores, scores.reads[0]) == {"B": (0,), "H": (1,), "D": (2,), "C": (3,)}
    assert (scores.einsum.reduced_ranks, softmax.einsum.reduced_ranks, softmax.held_elements) == (("C",), ("R3",), 5)


def test_what_is_not_affine_says_so():
    workload, _ = lowered("""g (float[9, 4] t, int64[3] i) => (float[3, 2] y, int64[3, 2] at) <int64[1] k = {2}> {
        [pick] rows = Gather(t, i) [sort] y, at = TopK(rows, k) }""")
    (table, indices), (rows,) = workload.node("pick").reads, workload.node("sort").reads
    assert [axis.rank for axis in table.view] == [DATA_DEPENDENT, "R1"]
    assert (table.is_exact, indices.is_exact, rows.is_exact, rows.view) == (False, True, False, None)


def test_the_extent_of_a_shifted_axis():
    for length, size, offset, step in np.ndindex(6, 6, 14, 7):
        if step := step - 3:
            inside = [at for at in range(length) if 0 <= offset - 7 + step * at < size]
            assert shifted_axis("R", length, size, offset - 7, step).extent == len(inside)


def taken(node, access, content):
    """For every point of a step, the element that it reads by its view. Padding is 0."""
    address, inside = addresses(node.einsum, access.view)
    return np.where(inside, content.ravel()[np.where(inside, address, 0)], 0)


def test_the_windows_of_a_transposed_convolution():
    exact = 0
    for taps, stride, dilation, before, after in product((1, 2, 3, 4), (1, 2, 3), (1, 2), (0, 1, 2), (0, 1)):
        source, attributes = noise(1, 1, 5), {"strides": [stride], "dilations": [dilation], "pads": [before, after]}
        nodes, output = compare("ConvTranspose", source, ones(1, 1, taps), **attributes)
        layers, sums = [node for node in nodes.values() if node.kind == "mapped"], []
        if not all(layer.reads[0].is_exact for layer in layers):
            continue
        for layer in layers:
            own = taken(layer, layer.reads[0], source).sum(axis=list(layer.einsum.sizes).index("FX"))
            sums += own.ravel().tolist()
            if layer.writes[0].view[0].rank == "OX":
                assert np.allclose(np.sort(own.reshape(stride, -1).T), np.sort(output.reshape(-1, stride)), atol=1e-6)
        exact += 1
        assert np.allclose(sorted(filter(None, sums)), np.sort(output[output != 0]), atol=1e-6)
    assert exact > 100


@pytest.mark.parametrize(("taps", "pad", "windows"), [(2, 0, ["IY", "IX"]), (4, 1, [IRREGULAR] * 2)])
def test_the_rows_of_a_transposed_convolution(taps, pad, windows):
    model = operator("ConvTranspose", ones(1, 4, 5, 6), ones(4, 3, taps, taps), strides=[2, 2], pads=[pad] * 4)
    (layer,) = lowered(model)[0].layers
    assert [axis[:2] for axis in layer.writes[0].view] == [
        ("K", 3),
        ("OY", 5),
        (IRREGULAR, 2),
        ("OX", 6),
        (IRREGULAR, 2),
    ]
    assert [axis.rank for axis in layer.reads[0].view] == ["C", *windows]


def test_a_resize_has_a_divisor_where_it_repeats_its_input():
    modes = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn")
    roundings = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    source = np.arange(14, dtype="f").reshape(1, 2, 1, 7)
    for mode, rounding, scale in product(modes, roundings, (2, 3, 2.1)):
        scales = np.float32([1, 1, 1, scale])
        attributes = {"coordinate_transformation_mode": mode, "nearest_mode": rounding}
        nodes, output = compare("Resize", source, None, scales, input_values={"x2": scales.tolist()}, **attributes)
        step, repeats = nodes["node"], np.array_equal(output, source.repeat(int(scale), axis=3))
        assert step.reads[0].is_exact == (repeats and scale != 2.1), (mode, rounding, scale)
        assert not step.reads[0].is_exact or np.array_equal(taken(step, step.reads[0], source), output)


def test_an_upsampling_is_resized_with_its_input():
    workload, _ = lowered("""g (float[1, 2, 15] x) => (float[?, ?, ?, ?] y)
        <int64[4] image = {1, 2, 3, 5}, float[4] scales = {1, 1, 2, 3}> {
        r = Reshape(x, image) [up] y = Resize(r, , scales) }""")
    assert workload.node("up").reads[0].view[1:] == (ViewAxis("R2", 3, 3, divisor=2), ViewAxis("R3", 5, 5, divisor=3))
    assert workload.resize("up", {"R2": 10}).tensors["x"].shape == (1, 2, 25)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space_leaves_open_only_the_place_in_the_block(mode):
    source = np.arange(12 * 15, dtype="f").reshape(1, 12, 3, 5)
    _, output = compare("DepthToSpace", source, blocksize=2, mode=mode)
    step = lowered(operator("DepthToSpace", source, blocksize=2, mode=mode))[0].node("node")
    for place in range(4):
        view = [
            axis._replace(rank=FIXED, offset=place) if axis.rank == IRREGULAR else axis for axis in step.reads[0].view
        ]
        rows, columns = (slice(start, None, 2) for start in divmod(place, 2))
        assert np.array_equal(addresses(step.einsum, view)[0][..., rows, columns], output[..., rows, columns])


def attended(nodes, contents):
    """The result of an attention whose steps are run by their views and its mask."""
    scores, softmax, context = (nodes[f"node/{name}"] for name in ("scores", "softmax", "context"))
    sizes = scores.einsum.sizes

    def run(layer, elements):
        left, right = (taken(layer, read, contents[read.tensor]) for read in layer.reads[:2])
        contents[layer.writes[0].tensor] = result = np.zeros(elements)
        np.add.at(result, addresses(layer.einsum, layer.writes[0].view)[0], left * right)
        return result

    run(scores, scores.writes[0].elements)
    powers = np.exp(taken(softmax, softmax.reads[0], contents["node/logits"]) / np.sqrt(sizes["C"]))
    first, last = softmax.mask[2:] if softmax.mask else (None, None)
    powers = powers if first is None else np.triu(powers, first)
    powers = powers if last is None else np.tril(powers, last)
    contents["node/probabilities"] = powers / powers.sum(axis=-1, keepdims=True)
    return run(context, context.writes[0].elements)


@pytest.mark.parametrize(
    ("heads", "is_packed", "window"), [(4, False, -1), (4, False, 4), (4, False, 16), (2, True, -1)]
)
def test_the_views_of_a_cache_with_room_to_spare(heads, is_packed, window):
    new = [noise(1, 3, count * 8, seed=seed) for seed, count in enumerate((heads, 2, 2))]
    caches, known = [noise(1, 2, 32, 8, seed=seed) for seed in (3, 4)], {"x5": [22], "x6": 23}
    inputs = [*([np.concatenate(new, -1), None, None] if is_packed else new), *caches, np.int32([22]), np.int32(23)]
    attributes = {"domain": RUNTIME, "num_heads": heads, "kv_num_heads": 2, "local_window_size": window, "outputs": 3}
    nodes, output = compare("GroupQueryAttention", *inputs, input_values=known, **attributes)
    for cache, added in zip(caches, new[1:], strict=True):
        cache[:, :, 20:23] = added.reshape(1, 3, 2, 8).swapaxes(1, 2)
    assert np.allclose(attended(nodes, {"x0": inputs[0], "y1": caches[0], "y2": caches[1]}), output.ravel(), atol=1e-5)


def test_the_views_of_projected_queries_keys_and_values():
    source, weights = noise(2, 5, 12), noise(12, 36)
    nodes, output = compare("Attention", source, weights, 0 * ones(36), domain=RUNTIME, num_heads=3, unidirectional=1)
    assert np.allclose(attended(nodes, {"node/qkv.O": source @ weights}), output.ravel(), atol=1e-5)


def test_the_views_behind_a_bias():
    inputs = [noise(2, 5, 12, seed=seed) for seed in range(3)]
    nodes, output = compare("MultiHeadAttention", *inputs, 0 * ones(36), domain=RUNTIME, num_heads=3)
    stack = np.stack([each.reshape(2, 5, 3, 4) for each in inputs], axis=3)
    assert np.allclose(attended(nodes, {"node/after_bias": stack}), output.ravel(), atol=1e-5)


def test_the_views_of_a_band_in_blocks():
    model = operator("Attention", *[ones(1, 2, 256, 8)] * 3, opset=25, is_causal=1, left_window_size=31)
    nodes = {node.name: node for node in lowered(model)[0].nodes}
    assert all(access.is_exact for node in nodes.values() for access in (*node.reads, *node.writes))
    scores, context = nodes["node/scores"], nodes["node/context"]
    assert [axis[:2] for axis in scores.writes[0].view] == [("H", 2), ("N", 64), ("D", 4), ("K", 36)]
    assert [axis[:2] for axis in context.reads[0].view] == [("H", 2), ("N", 64), ("D", 4), ("C", 36)]
    assert scores.reads[1].view[1] == context.reads[1].view[1] == ViewAxis("P", 256, 256, -31)
