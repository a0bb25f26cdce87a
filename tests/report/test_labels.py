import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from zigzag_plus.report.labels import short_labels

PARTS = ("self_attention/query", "self_attention/key", "self_attention/output/dense", "mlp/output/dense")
LAYERS = [f"/model/backbone/layers.{block}/{part}/Conv" for block in range(12) for part in PARTS]


@pytest.mark.parametrize("width", [16, 22, 30, 40])
def test_a_layer_keeps_its_block_and_its_part(width):
    labels = dict(zip(LAYERS, short_labels(LAYERS, width), strict=True))
    assert len(set(labels.values())) == len(LAYERS)
    assert not any("~" in label for label in labels.values())
    assert all(word in labels["/model/backbone/layers.10/self_attention/key/Conv"] for word in ("10", "self", "key"))


def test_what_room_is_left_goes_to_the_end():
    names = [f"/model/backbone/layers.{block}/self_attention/output/dense/Conv" for block in (7, 8)]
    assert short_labels(names, 28) == [f"…layers.{block}…output/dense/Conv" for block in (7, 8)]


def test_a_difference_within_one_long_word_is_kept():
    labels = short_labels(["a" * 40 + letter + "a" * 40 for letter in "xy"], 12)
    assert ("x" in labels[0], "y" in labels[1]) == (True, True)


def test_a_name_that_fits_stays_though_another_is_cut_to_it():
    (cut,) = short_labels(["a" * 30], 9)
    first, second = short_labels(["a" * 30, cut], 9)
    assert first != second == cut


@settings(deadline=None)
@given(st.lists(st.text("ab01/._ 層…~\n\u0301", max_size=40), max_size=12), st.integers(6, 24))
def test_labels_fit_and_only_those_of_equal_names_are_equal(names, width):
    labels = short_labels(names, width)
    assert all(cell_len(label) <= width and "\n" not in label for label in labels)
    assert len(set(labels)) == len(set(names)) == len(set(zip(names, labels, strict=True)))


def test_labels_differ_even_without_room():
    assert len(set(short_labels(LAYERS, 1))) == len(LAYERS)
