"""Segments that a mapping file pins or forbids, and the errors in such pins."""

import pytest

import zigzag_plus
from tests.oracles.fusable_graphs import Net, chip

CHIP = chip(2048, outer_bytes=4096)


def model():
    """conv0, conv1 with a stride of 2, conv2, and a softmax over everything."""
    net = Net(0)
    x = net.input(1, 4, 24, 24)
    for stride in (1, 2, 1):
        x = net.node("Conv", x, net.weights(4, 4, 3, 3), pads=[1] * 4, strides=[stride] * 2)
    return net.model(net.node("Softmax", net.node("Flatten", x)))


def pinned(*segments, accelerator=CHIP, **options):
    return zigzag_plus.run(model(), accelerator, [{"name": "default", "segments": list(segments)}], jobs=1, **options)


def groups(result):
    return [segment.layers for segment in result.segments]


def test_the_first_and_the_last_layer_name_a_segment_and_the_rest_is_searched():
    result = pinned({"layers": ["conv0", "conv2"], "loops": [{"rank": "OY", "tile": 2}]})
    (loop,) = result.segments[0].loops
    assert [(span.layer, span.stride) for span in loop.spans] == [("conv0", 4), ("conv1", 2), ("conv2", 2)]
    assert result.layer("conv0").tile["OY"] == 4


def test_recomputed_halos_cost_macs():
    result = pinned({"layers": ["conv0", "conv1"], "loops": [{"rank": "OY", "tile": 3}], "halos": "recomputed"})
    # Each tile but the first needs the last row of the one before again.
    assert result.layer("conv0").executed_macs * 24 == result.layer("conv0").macs * 27


def test_a_single_layer_and_fuse_false_both_forbid_segments():
    small = chip(1024)
    assert any("conv1" in layers and len(layers) > 1 for layers in groups(zigzag_plus.run(model(), small, jobs=1)))
    assert ("conv1",) in groups(pinned({"layers": ["conv1"]}, accelerator=small))
    assert ("conv1",) in groups(zigzag_plus.run(model(), small, [{"name": "conv1", "fuse": False}], jobs=1))
    entries = [{"name": "default", "fuse": False}, {"name": "conv0", "fuse": True}, {"name": "conv1", "fuse": True}]
    assert groups(zigzag_plus.run(model(), small, entries, jobs=1))[:2] == [("conv0", "conv1"), ("conv2",)]


@pytest.mark.parametrize("options", [{"fusion": False}, {"memory_plan": False}])
def test_without_fusion_a_pin_is_ignored_with_a_warning(options):
    result = pinned({"layers": ["conv0", "conv2"]}, **options)
    assert all(len(layers) == 1 for layers in groups(result))
    assert [each.code for each in result.diagnostics if "`segments` is ignored" in each.message] == ["PLAN002"]


ALL = {"layers": ["conv0", "conv2"]}
ROWS = {"rank": "OY", "tile": 2}


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ([{"layers": ["conv0", "cnv1"]}], "no layer that takes time is called `cnv1`. Did you mean `conv1`"),
        ([{"layers": ["conv1", "conv0"]}], "run in another order"),
        ([ALL, {"layers": ["conv2"]}], "`conv2` is also in the segment at"),
        ([ALL | {"loops": [{"rank": "FX", "tile": 1}]}], "FX is no rank that runs through these layers"),
        ([ALL | {"loops": [ROWS | {"layer": "softmax4"}]}], "`softmax4` is no layer of this segment"),
        ([ALL | {"loops": [ROWS, ROWS]}], "has two loops"),
        ([ALL | {"loops": [{"layer": "conv0", "rank": "OY", "tile": 3}]}], "moves in steps of 2"),
        ([ALL | {"memory": "accumulator"}], "accumulator cannot hold these tiles.*Use one of: buffer, outer"),
        ([ALL | {"memory": "sram"}], "has no memory `sram`"),
        ([ALL | {"holds": {"conv0_out": "once"}}], "always has a buffer"),
        ([ALL | {"holds": {"w9": "once"}}], "have no tensor `w9`"),
        ([ALL | {"holds": {"w0": "twice"}}], "once"),
        ([ALL | {"loops": [], "memory": "buffer"}], "this segment does not fit"),
        ([{"layers": ["conv2", "softmax4"], "halos": "recomputed"}], "no layer computes a halo"),
        ([{"layers": []}], "layers"),
    ],
)
def test_a_wrong_pin_is_an_error_with_its_place(segments, message):
    with pytest.raises(zigzag_plus.ZigzagPlusError, match=rf"(?s)segments'\]\[\d\].*{message}"):
        pinned(*segments)


def test_segments_stand_only_in_the_default_entry():
    with pytest.raises(zigzag_plus.ZigzagPlusError, match="Move this to the entry `default`"):
        zigzag_plus.run(model(), CHIP, [{"name": "Conv", "segments": [ALL]}])


def test_only_the_weights_of_a_loop_have_a_loop_residency():
    with pytest.raises(zigzag_plus.ZigzagPlusError, match="no loop can hold `w0` in buffer"):
        zigzag_plus.run(model(), CHIP, [{"name": "default", "loop_residency": {"w0": "buffer"}}])
