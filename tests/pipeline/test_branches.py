from itertools import product
from math import prod

import onnx_ir as ir
import pytest
from onnx import TensorProto, helper

from tests.branching_models import Nest, runtime_for
from tests.onnx_models import one_node, parse
from zigzag_plus import ZigzagPlusError, run
from zigzag_plus.graph.branches import unroll_branches
from zigzag_plus.graph.saving import save_model
from zigzag_plus.workload.lowering import register_lowering

FIGURES = ("macs", "energy_pj", "latency_cycles")


def codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]


@pytest.mark.parametrize("seed", range(24))
def test_paths_against_executing_each_one(seed):
    nest = Nest(seed, loops=seed % 2)
    runtime = runtime_for(nest.model)
    executed = {path: nest.execute(runtime, path)[1].item() for path in product((True, False), repeat=len(nest.ifs))}
    # Fusion takes time and changes no MACs, so a few seeds will do for it.
    fusion = seed < 4
    result = run(nest.model, "tpu_like", fusion=fusion).to_dict()
    assert result["paths"]["best"]["macs"] == min(executed.values())
    assert result["paths"]["worst"]["macs"] == result["totals"]["macs"] == max(executed.values())

    odds = {name: nest.random.random() for name in nest.ifs}
    expected = sum(
        macs * prod(odds[name] if taken else 1 - odds[name] for name, taken in zip(nest.ifs, path, strict=True))
        for path, macs in executed.items()
    )
    # An If in a loop that never runs is gone.
    costed = {branch["if"]: odds[branch["if"]] for branch in result["branches"]}
    assert run(nest.model, "tpu_like", branch_prob=costed, fusion=fusion).totals.macs == pytest.approx(expected)


@pytest.mark.parametrize("seed", [0, 1, 4])
def test_each_figure_is_that_of_a_model_bound_to_one_path(seed):
    nest = Nest(seed, most_ifs=3, loops=True)
    whole = run(nest.model, "tpu_like", memory_plan=False).to_dict()
    sums = []
    for path in product((True, False), repeat=len(nest.ifs)):
        goes = dict(zip(nest.ifs, path, strict=True))
        taken = {0}
        for branch in whole["branches"]:
            if branch["parent"] in taken and (branch["arm"] == "then") == goes[branch["if"]]:
                taken.add(branch["id"])
        layers = [layer for layer in whole["layers"] if layer["branch"] in taken]
        sums.append({figure: sum(layer[figure] for layer in layers) for figure in FIGURES})
        values = {f"go_{name}": go for name, go in goes.items()}
        bound = run(nest.model, "tpu_like", input_values=values, memory_plan=False).to_dict()
        assert not bound["branches"]
        # Streamed work differs, as passes fuse across an `If` that is gone.
        for figure in FIGURES:
            each = [[one[figure] for one in side if one["kind"] == "mapped"] for side in (layers, bound["layers"])]
            assert sum(each[0]) == pytest.approx(sum(each[1]))
    assert len(sums) > 1
    for figure in FIGURES:
        each = [figures[figure] for figures in sums]
        assert [whole["paths"][path][figure] for path in ("best", "worst")] == pytest.approx([min(each), max(each)])


@pytest.mark.parametrize("seed", range(6))
def test_an_unrolled_model_costs_the_same_saved_or_not(seed, tmp_path):
    source = Nest(seed, loops=seed % 2).model
    model = ir.from_proto(source)
    unroll_branches(model)
    save_model(model, tmp_path / "nest.onnx")
    expected = run(source, "tpu_like").to_dict()
    for again in (model, tmp_path / "nest.onnx"):
        found = run(again, "tpu_like").to_dict()
        assert all(found[key] == expected[key] for key in ("totals", "branches", "paths"))
        # Unrolling has renamed the nodes whose names clashed, and these are the originals now.
        layers = [[layer | {"origins": None} for layer in each["layers"]] for each in (found, expected)]
        assert layers[0] == layers[1]


def ifs_in_a_row(count):
    """`then` has 16 MACs and `else` 32."""

    def value(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 4])

    def arm(source, steps):
        names = [source, *"tu"[:steps]]
        nodes = [helper.make_node("MatMul", [names[i], "w"], [names[i + 1]], f"product{i}") for i in range(steps)]
        return helper.make_graph(nodes, "arm", [], [value(names[-1])])

    nodes = [
        helper.make_node(
            "If", [f"c{i}"], [f"x{i + 1}"], f"exit{i}", then_branch=arm(f"x{i}", 1), else_branch=arm(f"x{i}", 2)
        )
        for i in range(count)
    ]
    conditions = [helper.make_tensor_value_info(f"c{i}", TensorProto.BOOL, []) for i in range(count)]
    weights = [helper.make_tensor("w", TensorProto.FLOAT, [4, 4], [0] * 16)]
    graph = helper.make_graph(nodes, "row", [value("x0"), *conditions], [value(f"x{count}")], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def test_more_paths_than_could_ever_be_listed():
    result = run(ifs_in_a_row(200), "tpu_like", branch_prob={f"exit{i}": 0.25 for i in range(200)}, strict=True)
    plain = result.to_dict()
    assert (plain["paths"]["best"]["macs"], plain["paths"]["worst"]["macs"]) == (200 * 16, 200 * 32)
    assert (result.totals.macs, result.totals.partial) == (200 * 28, False)


def test_the_table_of_branches():
    result = run(ifs_in_a_row(2), "tpu_like", branch_prob={"exit0": 0.75})
    plain = result.to_dict()
    keys = ("id", "parent", "if", "arm", "probability", "macs")
    assert [tuple(branch[key] for key in keys) for branch in plain["branches"]] == [
        *[(1, 0, "exit0", "then", 0.75, 16), (2, 0, "exit0", "else", 0.25, 32)],
        *[(3, 0, "exit1", "then", None, 16), (4, 0, "exit1", "else", None, 32)],
    ]
    assert [branch["on_best_path"] for branch in plain["branches"]] == [list(FIGURES), []] * 2
    assert [(layer["name"], layer["kind"], layer["branch"]) for layer in plain["layers"][:4]] == [
        *[("product0", "mapped", 1), ("exit0/else/product0", "mapped", 2), ("product1", "mapped", 2)],
        ("exit0", "free", 0),
    ]
    assert result.totals.macs == 20 + 32
    assert "`exit1`" in next(found.message for found in result.diagnostics if found.code == "BRANCH001")


def test_a_probability_for_a_decided_if_is_pointed_out():
    result = run(ifs_in_a_row(1), "tpu_like", input_values={"c0": True}, branch_prob={"exit0": 0.5})
    assert (result.totals.macs, "BRANCH002" in codes(result)) == (16, True)


def test_a_shared_condition_is_pointed_out():
    model = ifs_in_a_row(2)
    assert "BRANCH003" not in codes(run(model, "tpu_like"))
    model.graph.node[1].input[0] = "c0"
    assert "BRANCH003" in codes(run(model, "tpu_like"))


def test_an_if_that_the_iteration_decides_is_pointed_out():
    model = parse("""g (float[2, 4] x, float[4, 4] w) => (float[2, 4] y) <int64 n = {5}, int64 zero = {0}> {
        y = Loop (n, , x) <body = b (int64 i, bool on, float[2, 4] h) => (bool on, float[2, 4] next) {
            is_first = Equal(i, zero)
            [first] next = If (is_first) <then_branch = t () => (float[2, 4] a) { a = MatMul(h, w) },
                                          else_branch = e () => (float[2, 4] a) { a = Neg(h) }>
        }>
    }""")
    result = run(model, "tpu_like")
    assert (result.totals.macs, "BRANCH003" in codes(result)) == (5 * 32, True)
    assert run(model, "tpu_like", branch_prob={"first": 0.2}).totals.macs == pytest.approx(32)


def test_arms_with_no_nodes():
    model = parse("""g (float[3, 1] x, bool go) => (float[3, 2] y) {
        w = If (go) <then_branch = t () => (float[1, 2] k) <float[1, 2] k = {1, 2}> {},
                     else_branch = e () => (float[1, 2] k) <float[1, 2] k = {3, 4}> {}>
        y = MatMul(x, w)
    }""")
    result = run(model, "tpu_like", strict=True)
    assert (result.totals.macs, len(result.branches)) == (6, 2)


def test_branch_numbers_with_no_if_are_pointed_out():
    result = run(one_node("MatMul", [2, 4], [4, 4], branch=2), "tpu_like")
    assert (result.totals.macs, "BRANCH004" in codes(result)) == (32, True)


def test_a_function_is_inlined_unless_a_lowering_is_registered_for_it():
    model = parse("""g (float[2, 4] x, float[4, 4] w) => (float[2, 4] y) { t = custom.Twice(x, w) y = MatMul(t, w) }
        <domain: "custom", opset_import: ["": 21]> Twice (a, b) => (d) { c = MatMul(a, b) d = MatMul(c, b) }""")
    inlined = run(model, "tpu_like").to_dict()["layers"]
    assert [(layer["name"], layer["macs"]) for layer in inlined] == [("Op0/Op0", 32), ("Op0/Op1", 32), ("Op1", 32)]
    register_lowering("custom", "Twice", lambda node: inlined[0]["workload"])
    try:
        kept = run(model, "tpu_like").to_dict()["layers"]
    finally:
        register_lowering("custom", "Twice", None)
    assert [(layer["name"], layer["macs"]) for layer in kept] == [("Op0", 32), ("Op1", 32)]


@pytest.mark.parametrize(
    ("odds", "expected"),
    [({"exit": 0.5}, "Did you mean `exit0`"), *(({"exit0": p}, "0 to 1") for p in (-1, 2, float("nan"), "1", True))],
)
def test_wrong_probabilities_are_refused(odds, expected):
    with pytest.raises(ZigzagPlusError, match=expected):
        run(ifs_in_a_row(1), "tpu_like", branch_prob=odds)


def loop(condition="Identity(on)", step="MatMul(h, w)"):
    return parse(f"""g (float[2, 4] x, float[4, 4] w, int64 n, bool stop) => (float[?, 4] y) <bool go = {{1}}> {{
        y = Loop (n, go, x) <body = b (int64 i, bool on, float[?, 4] h) => (bool more, float[?, 4] next) {{
            more = {condition}
            next = {step}
        }}>
    }}""")


@pytest.mark.parametrize("objective", ["edp", "energy"])
def test_a_loop_costs_its_body_that_many_times(objective):
    once, often = (
        next(
            layer
            for layer in run(loop(), "tpu_like", None, objective, None, None, {"n": n}).to_dict()["layers"]
            if layer["kind"] == "mapped"
        )
        for n in (1, 1000)
    )
    assert (often["repeats"], often["macs"], often["workload"]) == (1000, 32_000, once["workload"])
    assert [often[figure] for figure in FIGURES] == pytest.approx([1000 * once[figure] for figure in FIGURES])
    assert sum(often["latency"].values()) == pytest.approx(often["latency_cycles"])
    moved = sum(flow["energy_pj"] for flow in often["traffic"])
    assert often["energy"]["mac_pj"] + moved == pytest.approx(often["energy_pj"])
    value = often["energy_pj"] * (often["latency_cycles"] if objective == "edp" else 1)
    assert value / often["search"]["lower_bound"] - 1 == pytest.approx(often["search"]["gap"], abs=1e-9)


@pytest.mark.parametrize(
    ("model", "values"),
    [
        (loop(), {}),
        (loop(condition="Not(stop)"), {"n": 5}),
        (loop("Identity(on) p = MatMul(h, w)", "Concat <axis = 0> (h, p)"), {"n": 5}),
    ],
    ids=["no trip count", "may stop early", "the state grows"],
)
def test_a_loop_whose_work_is_not_known_is_left_out(model, values):
    result = run(model, "tpu_like", input_values=values)
    assert (result.totals.macs, result.totals.partial, "OP002" in codes(result)) == (0, True, True)
    with pytest.raises(ZigzagPlusError, match="--strict"):
        run(model, "tpu_like", input_values=values, strict=True)


def test_a_scan_runs_once_for_each_slice():
    model = parse("""g (float[2, 4] h0, float[4, T, 4] ws, float[4, 3] v) => (float[2, 3] y) {
        h = Scan <num_scan_inputs = 1, scan_input_axes = [1],
                  body = b (float[2, 4] s, float[4, 4] w) => (float[2, 4] t) {
            t = MatMul(s, w)
        }> (h0, ws)
        y = MatMul(h, v)
    }""")
    assert run(model, "tpu_like", dims={"T": 7}, strict=True).totals.macs == 7 * 32 + 24
