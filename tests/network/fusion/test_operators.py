"""Fusion passes through packed attention inputs, and through operators whose indices are only bounded."""

from itertools import product

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import zigzag_plus
from tests.network.fusion.test_against_execution import check
from tests.network.fusion.test_worked_cases import KIB, least_energy, traffic, two_levels
from tests.oracles.fusable_graphs import Net, chip
from tests.oracles.fused_cases import Case
from tests.workload.lowering.checker import lowered
from zigzag_plus.hardware.reader import load_accelerator

onnxruntime = pytest.importorskip("onnxruntime")
TOKENS, HEADS, SIZE = 512, 4, 16
WIDTH = HEADS * SIZE


def one_node(op, *inputs, domain="", opset=19, **attributes):
    """An input is a shape, a constant array or None."""
    names = ["" if each is None else f"x{at}" for at, each in enumerate(inputs)]
    given = dict(zip(names, inputs, strict=True))
    fed = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, each)
        for name, each in given.items()
        if isinstance(each, tuple)
    ]
    constants = [numpy_helper.from_array(each, name) for name, each in given.items() if isinstance(each, np.ndarray)]
    node = helper.make_node(op, names, ["y"], "node", domain=domain, **attributes)
    output = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(
        helper.make_graph([node], "g", fed, [output], constants), ir_version=9, opset_imports=opsets
    )


def ones(*shape):
    return np.ones(shape, np.float32)


def causal(op, *inputs, **attributes):
    attributes |= {} if op == "GroupQueryAttention" else {"unidirectional": 1}
    return one_node(op, *inputs, domain="com.microsoft", num_heads=HEADS, **attributes)


ROWS = (1, TOKENS, WIDTH)
LENGTHS = np.array([TOKENS - 1], np.int32), np.array(TOKENS, np.int32)
PACKED = {
    "projected": lambda: causal("Attention", ROWS, ones(WIDTH, 3 * WIDTH), ones(3 * WIDTH)),
    "wider values": lambda: causal(
        "Attention", ROWS, ones(WIDTH, 4 * WIDTH), ones(4 * WIDTH), qkv_hidden_sizes=[WIDTH, WIDTH, 2 * WIDTH]
    ),
    "stacked": lambda: causal("MultiHeadAttention", (1, TOKENS, HEADS, 3, SIZE)),
    "biased": lambda: causal("MultiHeadAttention", ROWS, ROWS, ROWS, ones(3 * WIDTH)),
    "grouped": lambda: causal("GroupQueryAttention", (1, TOKENS, 2 * WIDTH), *[None] * 4, *LENGTHS, kv_num_heads=2),
}


@pytest.mark.parametrize("kind", PACKED)
def test_packed_heads_get_flash_attention(kind):
    result = least_energy(PACKED[kind](), two_levels(8 * KIB))
    segment = result.segments[-1]
    assert segment.layers == ("node/scores", "node/softmax", "node/context")
    assert any(loop.online_softmax for loop in segment.loops)
    assert result.layer("node/scores").executed_macs <= 0.6 * result.layer("node/scores").macs


def test_each_part_of_a_packed_tensor_is_read_once_for_each_tile_of_the_other_loop():
    model = one_node("MultiHeadAttention", (1, TOKENS, 1, 3, SIZE), domain="com.microsoft", num_heads=1)
    loops = [{"rank": "D", "tile": 64}, {"rank": "C", "tile": 32}]
    segment = {"layers": ["node/scores", "node/context"], "loops": loops, "holds": {"x0": "streamed"}}
    result = least_energy(model, two_levels(8 * KIB), [{"name": "default", "segments": [segment]}])
    # The queries for each of 16 tiles of keys, the keys and the values for each of 8 tiles of queries, and the result.
    assert traffic(result) == (16 + 2 * 8 + 1) * TOKENS * SIZE
    assert traffic(least_energy(model, two_levels(8 * KIB))) <= traffic(result)


def padded(mode):
    return lambda net, x: net.node("Pad", x, net.constant([0, 0, 2, 1, 0, 0, 1, 3]), mode=mode)


def bilinear(factor):
    scales = np.array([1, 1, factor, factor], np.float32)
    return lambda net, x: net.node("Resize", x, "", net.constant(scales), mode="linear")


BETWEEN = {
    "bilinear": bilinear(2),
    "bilinear by 3": bilinear(3),
    "reflect": padded("reflect"),
    "edge": padded("edge"),
    "space to depth": lambda net, x: net.node("SpaceToDepth", x, blocksize=2),
    "transposed": lambda net, x: net.node(
        "ConvTranspose", x, net.weights(4, 4, 4, 4, fan_in=16), strides=[2, 2], pads=[1] * 4
    ),
}


def between_convolutions(kind, size):
    net = Net(0)
    hidden = BETWEEN[kind](net, net.same_conv(net.input(1, 1, size, size), 4))
    return net.model(net.same_conv(hidden, 1))


@pytest.mark.parametrize("kind", BETWEEN)
def test_a_chain_through_it_reaches_the_compulsory_traffic(kind):
    result = least_energy(between_convolutions(kind, 64), two_levels(8 * KIB))
    assert [len(segment.layers) for segment in result.segments] == [3]
    assert traffic(result) == result.floor.dram_traffic_bytes


@pytest.mark.parametrize("halos", ["kept", "recomputed"])
@pytest.mark.parametrize("tiles", [{"OY": 1}, {"OY": 2, "OX": 3}], ids=["rows", "blocks"])
@pytest.mark.parametrize("kind", BETWEEN)
def test_its_halos_suffice_to_compute_the_model(kind, tiles, halos):
    model, accelerator = between_convolutions(kind, 10), chip(8 * KIB)
    unit = {"bilinear": 2, "bilinear by 3": 3, "transposed": 2}.get(kind, 1)
    loops = [{"rank": rank, "tile": unit * tile} for rank, tile in tiles.items()]
    segment = {"layers": ["conv0", "conv2"], "loops": loops, "halos": halos}
    result = zigzag_plus.run(model, accelerator, [{"name": "default", "segments": [segment]}], jobs=1)
    check(Case(model, load_accelerator(accelerator)[0], result))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_an_upsampling_reads_only_within_its_neighbourhood(mode, coordinates):
    for factor, size in product((2, 3, 8), (2, 7)):
        scales = np.array([1, 1, factor, 1], np.float32)
        attributes = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": "ceil"}
        model = one_node("Resize", (1, 1, size, size), None, scales, **attributes)
        session = onnxruntime.InferenceSession(model.SerializeToString())
        (shares,) = session.run(None, {"x0": np.eye(size, dtype=np.float32)[None, None]})
        outputs, inputs = np.nonzero(abs(shares[0, 0]) > 1e-5)
        (node,) = lowered(model)[0].nodes
        near = node.reads[0].view[0].within
        assert set(inputs - outputs // near.divisor - near.offset) <= set(range(near.reach))


def test_a_streamed_pad_reads_no_more_rows_than_it_writes():
    net = Net(0)
    wider = net.node("Pad", net.input(1, 4, 30, 8), net.constant([0, 0, 1, 0, 0, 0, 1, 0]), mode="reflect")
    model = net.model(net.node("Conv", wider, net.weights(4, 4, 1, 1)))
    holds = {"x0": "streamed", "w1": "once"}
    segment = {"layers": ["pad0", "conv1"], "loops": [{"rank": "OY", "tile": 1}], "holds": holds}
    result = least_energy(model, two_levels(8 * KIB), [{"name": "default", "segments": [segment]}])
    assert traffic(result) == 2 * 4 * 32 * 8 + 4 * 4
