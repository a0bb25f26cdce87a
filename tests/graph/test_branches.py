from itertools import product

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from tests.branching_models import Nest, runtime_for
from tests.onnx_models import parse, shaped
from zigzag_plus import ZigzagPlusError, run
from zigzag_plus.graph.branches import branch_of, is_merge, unroll_branches
from zigzag_plus.graph.loops import flatten_loops
from zigzag_plus.graph.saving import save_model

NESTED = """g (float[2] x, bool a, bool b) => (float[2] z) {
    y = If (a) <
        else_branch = e () => (float[2] t) { t = Neg(x) },
        then_branch = t () => (float[2] u) {
            t = Abs(x)
            u = If (b) <then_branch = tt () => (float[2] v) { v = Exp(t) },
                        else_branch = te () => (float[2] v) { v = Sin(t) }>
        }>
    z = If (b) <then_branch = t () => (float[2] t) { t = Cos(y) }, else_branch = e () => (float[2] t) { t = Tan(y) }>
}"""


def saved(model, folder):
    save_model(model, folder / "saved.onnx")
    proto = onnx.load(folder / "saved.onnx")
    onnx.checker.check_model(proto, full_check=True)
    return proto


def test_arms_are_numbered_as_they_are_met_with_then_first():
    model = ir.from_proto(parse(NESTED))
    table = unroll_branches(model)
    assert [(node.op_type, node.attributes["branch"].value) for node in model.graph] == [
        *[("Abs", 1), ("Exp", 2), ("Sin", 3), ("Merge", 1), ("Neg", 4), ("Merge", 0)],
        *[("Cos", 5), ("Tan", 6), ("Merge", 0)],
    ]
    assert [(row.id, row.parent, row.if_name, row.arm) for row in table] == [
        *[(1, 0, "Op0", "then"), (2, 1, "Op0/then/Op1", "then"), (3, 1, "Op0/then/Op1", "else")],
        *[(4, 0, "Op0", "else"), (5, 0, "Op1", "then"), (6, 0, "Op1", "else")],
    ]
    assert unroll_branches(model) == table


def test_saving_moves_the_attribute_and_leaves_the_model_alone(tmp_path):
    model = ir.from_proto(parse(NESTED))
    unroll_branches(model)
    proto = saved(model, tmp_path)
    stored = [{item.key: item.value for item in node.metadata_props}["branch"] for node in proto.graph.node]
    assert stored == [str(node.attributes["branch"].value) for node in model.graph]
    assert [branch_of(node) for node in ir.from_proto(proto).graph] == list(map(int, stored))
    assert [path.name for path in tmp_path.iterdir()] == ["saved.onnx"]
    with pytest.raises(ZigzagPlusError, match="cannot be written"):
        save_model(model, tmp_path / "saved.onnx" / "below.onnx")


@pytest.mark.parametrize(("damage", "expected"), [("merge", "has no merge node"), ("use", "used outside it")])
def test_a_saved_model_whose_branches_were_edited_is_refused(tmp_path, damage, expected):
    model = ir.from_proto(parse(NESTED))
    unroll_branches(model)
    proto = saved(model, tmp_path)
    if damage == "merge":
        proto.graph.node[-1].CopyFrom(onnx.helper.make_node("Identity", ["y"], ["z"]))
    else:
        proto.graph.node[-2].input[0] = proto.graph.node[0].output[0]
    with pytest.raises(ZigzagPlusError, match=f"{expected}.*before it was unrolled"):
        run(proto, "tpu_like")


def test_a_constant_condition_keeps_its_live_arm(tmp_path):
    source = parse("""g (float[N] x) => (float[N] y) <int64 three = {3}> {
        size = Size(x)
        big = Greater(size, three)
        y = If (big) <then_branch = t () => (float[N] t) { t = Abs(x) },
                      else_branch = e () => (float[N] t) { t = Neg(x) }>
    }""")
    for size, live in ((4, "Abs"), (3, "Neg")):
        model, _ = shaped(source, {"N": size})
        assert unroll_branches(model) == []
        assert [(node.op_type, branch_of(node)) for node in model.graph][2:] == [(live, 0), ("Merge", 0)]
        assert [node.op_type for node in model.graph.inputs[0].consumers()] == ["Size", live]
        feeds = {"x": np.linspace(-1, 1, size, dtype=np.float32)}
        assert np.array_equal(
            runtime_for(saved(model, tmp_path)).run(None, feeds), runtime_for(source).run(None, feeds)
        )


@pytest.mark.parametrize("seed", range(16))
def test_the_saved_graph_computes_the_same_on_every_path(seed, tmp_path):
    nest = Nest(seed, loops=seed % 2)
    before = nest.model.SerializeToString()
    model = ir.from_proto(nest.model)
    assert len(unroll_branches(model)) == 2 * len(nest.ifs)
    assert all(node.op_type != "If" for node in model.graph.all_nodes())
    assert sum(map(is_merge, model.graph.all_nodes())) == len(nest.ifs)
    original, unrolled = runtime_for(nest.model), runtime_for(saved(model, tmp_path))
    assert nest.model.SerializeToString() == before
    for choices in product((True, False), repeat=len(nest.ifs)):
        for expected, found in zip(nest.execute(original, choices), nest.execute(unrolled, choices), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_model_whose_loops_are_flattened_is_not_saved(tmp_path):
    model, _ = shaped(
        parse("""g (float[3, 2] x) => (float[3, 2] y) {
            y = Scan <num_scan_inputs = 1, body = b (float[2] row) => (float[2] out) { out = Neg(row) }> (x)
        }""")
    )
    unroll_branches(model)
    flatten_loops(model)
    with pytest.raises(ZigzagPlusError, match="flattened"):
        save_model(model, tmp_path / "flat.onnx")
