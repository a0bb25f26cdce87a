import onnx
import onnx_ir as ir
import pytest

import zigzag_plus
from tests import lint_cases as cases
from tests.lint_cases import broken, valid
from tests.onnx_models import one_node, product_chain
from zigzag_plus import ZigzagPlusError
from zigzag_plus.graph.journal.recording import Journal


def run(model, *more, **options):
    return zigzag_plus.run(model, "tpu_like", *more, **options).to_dict()


def ours(result):
    return [(d["code"], d["severity"]) for d in result["diagnostics"] if d["code"].startswith(("ONNX", "PB", "SIM"))]


def conv(**attributes):
    return one_node("Conv", [1, 8, 9, 9], [8, 8, 3, 3], **attributes)


@pytest.mark.parametrize(
    "code", ["ONNX001", "ONNX003", "ONNX010", "ONNX024", "ONNX037", "ONNX046", "ONNX051", "PB001", "SIM001", "SIM003"]
)
def test_a_fault_that_leaves_the_figures_right_passes_without_a_word(code):
    result = run(broken(code))
    assert (result["totals"], ours(result)) == (run(valid())["totals"], [])


@pytest.mark.parametrize("code", ["ONNX004", "ONNX013", "ONNX039", "ONNX041", "ONNX043", "ONNX045", "PB001", "PB014"])
def test_a_fault_that_would_make_them_wrong_stops_the_run(code, tmp_path):
    model = broken(code)
    if code == "PB001":
        model.graph.initializer[-1].dims[:] = [2, 6]
    if code == "ONNX013":
        model = conv()
        model.opset_import[0].domain = "other"
    onnx.save(model, tmp_path / "net.onnx")
    with pytest.raises(ZigzagPlusError, match=rf"net\.onnx: (graph|model).*\[{code}\]"):
        run(tmp_path / "net.onnx")


def test_only_a_misspelling_that_changes_sizes_stops_it():
    for attributes in ({"stride": [2, 2]}, {"padding": [1, 1, 1, 1]}):
        with pytest.raises(ZigzagPlusError, match=r"Did you mean `(strides|pads)`"):
            run(conv(**attributes))
    for attributes in ({"stride": [1, 1]}, {"kernel_size": [3, 3]}, {"origin": "mine"}):
        result = run(conv(**attributes))
        assert (result["totals"], ours(result)) == (run(conv())["totals"], [("ONNX041", "warning")])


def test_weights_that_are_deleted_but_still_stated_only_warn():
    model = product_chain(["dense"])
    cases.put(model.graph, initializer=[], value_info=[cases.info("w0", (8, 16))])
    result = run(model)
    assert (result["totals"]["macs"], ours(result)) == (4 * 8 * 16, [("ONNX004", "warning")])


def test_a_fix_is_made_in_memory_and_recorded(tmp_path):
    onnx.save(broken("ONNX007"), tmp_path / "net.onnx")
    before = (tmp_path / "net.onnx").read_bytes()
    with Journal() as journal:
        result = run(tmp_path / "net.onnx")
    assert ours(result) == [("ONNX007", "info")]
    assert [entry.stage for entry in journal.entries if entry.operation == "fix"] == ["lint"]
    assert (tmp_path / "net.onnx").read_bytes() == before


def test_values_that_share_a_name_are_told_apart_in_a_copy():
    model = ir.from_proto(product_chain(["", "", ""]))
    model.graph[1].outputs[0].name = "x1"
    result, expected = run(model), run(product_chain(["", "", ""]))
    assert result["totals"] == expected["totals"]
    assert [row["name"] for row in result["layers"]] == ["Op0", "Op1", "Op2"]
    assert model.graph[1].outputs[0].name == "x1"


def test_a_run_warns_of_an_idle_array_only_where_it_matters():
    mapping = [{"name": "default", "spatial_mapping": {"D1": ["FX, 3"], "D2": ["C, 32"]}}]
    large = one_node("Conv", [1, 64, 34, 34], [64, 64, 3, 3])
    found = [[d["code"] for d in run(model, mapping)["diagnostics"]] for model in (large, conv())]
    assert ["MAP013" in codes for codes in found] == [True, False]
