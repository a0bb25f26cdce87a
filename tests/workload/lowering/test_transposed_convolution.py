from math import prod

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.operator_models import compare, elements, examples, lower, macs, ones, operator


@examples
@given(st.data(), st.integers(1, 3), st.sampled_from(["pads", "VALID", "SAME_UPPER", "SAME_LOWER", "output_shape"]))
def test_against_the_runtime(data, rank, form):
    def each(low, high, count=rank):
        return data.draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    batch, groups, channels, filters = each(1, 2, 4)
    kernel, strides, dilations = each(1, 4), each(1, 3), each(1, 3)
    source, weights = ones(batch, groups * channels, *each(1, 4)), ones(groups * channels, filters, *kernel)
    attributes = {"group": groups, "strides": strides, "dilations": dilations}
    # With no output cropped, every product of ones lands in one, and an inserted zero adds nothing.
    _, whole = compare("ConvTranspose", source, weights, **attributes)
    if form == "pads":
        attributes["pads"] = [data.draw(st.integers(0, (size - 1) // 2)) for size in whole.shape[2:] * 2]
        attributes["output_padding"] = [data.draw(st.integers(0, stride - 1)) for stride in strides]
    elif form == "output_shape":
        attributes["output_shape"] = [size - data.draw(st.integers(0, (size - 1) // 3)) for size in whole.shape[2:]]
    elif all(taps >= stride for taps, stride in zip(kernel, strides, strict=True)):
        attributes["auto_pad"] = form
    nodes, output = compare("ConvTranspose", source, weights, **attributes)
    assert macs(nodes) == whole.sum()
    assert sum(elements(node)["W"] for node in nodes.values()) == weights.size
    assert {elements(node)["I"] for node in nodes.values()} == {source.size}
    warnings = lower(operator("ConvTranspose", source, weights, **attributes))[1]
    outputs_differ = sum(elements(node)["O"] for node in nodes.values()) != output.size
    assert [warning.code for warning in warnings] == ["OP004"] * outputs_differ


@pytest.mark.parametrize(
    ("image", "kernel", "attributes", "names"),
    [
        ([5, 6], [2, 2], {"strides": [2, 2]}, [""]),
        ([5, 6], [4, 4], {"strides": [2, 2], "pads": [1] * 4}, [""]),
        ([9], [16], {"strides": [8], "pads": [4, 4]}, [""]),
        ([1, 1], [4, 4], {}, [""]),
        ([9], [3], {"strides": [2], "pads": [1, 1], "output_padding": [1]}, ["/taps2", "/taps1"]),
    ],
)
def test_the_usual_upsamplers_have_their_true_outputs(image, kernel, attributes, names):
    nodes, output = compare("ConvTranspose", ones(1, 4, *image), ones(4, 3, *kernel), **attributes)
    assert list(nodes) == [f"node{name}" for name in names]
    assert sum(elements(node)["O"] for node in nodes.values()) == output.size
    assert macs(nodes) == 4 * 3 * prod(image) * prod(kernel)
