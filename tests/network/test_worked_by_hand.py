"""Small models whose traffic and peaks are worked out by hand, at a byte an element."""

import onnx
import pytest
import yaml

from tests.onnx_models import parse
from tests.small_networks import UNFUSED, memory
from zigzag_plus import run
from zigzag_plus.network.placement import trellis
from zigzag_plus.report.run_files import mapping_yaml

SQUARE = 8 * 8
BIAS = 8 * 4
ABSENT = '= ["location": "absent"]'
CONSTANTS = f"""<float[8,8] w {ABSENT}, float[8,8] table {ABSENT}, float[1,8] row {ABSENT}, float one = {{1}},
    int64[1] last = {{-1}}, int64[2] square = {{8, 8}}>"""


def chip(buffer_bytes=4096):
    operands = ("I1", "I2", "O")
    memories = {"buffer": memory(8 * buffer_bytes, 1, 8, operands), "dram": memory(2**30, 100, 8, operands)}
    array = {"dimensions": ["D1"], "sizes": [2], "unit_energy": 0.5}
    return {"name": "chip", "memories": memories, "operational_array": array}


def model(body, inputs="float[8,8] x", outputs="y"):
    return parse(f"net ({inputs}) => ({outputs}) {CONSTANTS} {{ {body} }}")


def costed(source, buffer_bytes=4096, mapping=None, **options):
    return run(source, chip(buffer_bytes), mapping, objective="energy", **options)


def dram(result):
    return result.memory_plan.dram_traffic_bytes


def kinds(result):
    return [layer["kind"] for layer in result.to_dict()["layers"]]


def codes(result):
    return [found.code for found in result.diagnostics]


@pytest.mark.parametrize("body", ["p = MatMul(x, w) y = Add(p, {})", "y = Gemm(x, w, {})"])
def test_a_constant_as_large_as_the_result_is_no_bias(body):
    assert dram(costed(model(body.format("row")))) == 3 * SQUARE + BIAS
    assert dram(costed(model(body.format("table")))) == 4 * SQUARE


@pytest.mark.parametrize(
    ("body", "inputs", "second"),
    [
        ("p = MatMul(x, w) y = Add(p, b)", "float[1,8] x, float[8] b", "fused"),
        ("p = Conv(x, k) y = Mul(p, b)", "float[1,4,3,3] x, float[4,4,1,1] k, float[1,4,1,1] b", "fused"),
        ("p = MatMul(x, w) y = Add(p, b)", "float[1,8] x, float[1,8] b", "streamed"),
        ("p = MatMul(x, w) y = Add(p, x)", "float[8] x", "streamed"),
    ],
)
def test_a_fed_bias_fuses_and_a_residual_does_not(body, inputs, second):
    assert kinds(costed(model(body, inputs))) == ["mapped", second]


def test_only_the_rows_that_are_gathered_are_dequantized():
    result = costed(model("d = DequantizeLinear(codes, one) y = Gather(d, i)", "int8[5000,8] codes, int64[2] i"))
    assert (dram(result), sum(layer.ops for layer in result.costed)) == (2 * 8 + 16 + 16, 2 * 16)


def test_a_broadcast_that_is_written_out_does_not_part_a_pass():
    result = costed(model("m = ReduceMean(x, last) e = Expand(m, square) y = Sub(x, e)"), memory_plan=False)
    assert (dram(result), len(result.costed)) == (2 * SQUARE, 1)


def test_a_cache_of_fixed_size_is_updated_where_it_lies():
    inputs = "float[100,1,8] past, int64[1,1] at, float[1,1,8] new"
    result = costed(model("present = ScatterND(past, at, new) y = ReduceMax(present)", inputs, "y, present"))
    assert dram(result) == (8 + 8 + 8) + (800 + 1)


@pytest.mark.parametrize("body", ["y = Flatten(x)", "y = Shape(x)"])
def test_an_input_takes_room_even_if_nothing_is_computed(body):
    plan = costed(model(body)).memory_plan
    assert (plan.peak_activation_bytes, plan.peak_activation_bytes_without_reuse, plan.arena_bytes) == (SQUARE,) * 3


def test_a_tensor_that_is_both_factors_takes_its_room_once():
    source = model("a = Softmax(x) y = MatMul(a, a)")
    first = costed(source, SQUARE + 8)
    assert (first.memory_plan.on_chip, dram(first)) == (("a",), 2 * SQUARE)
    assert costed(source, SQUARE + 8, yaml.safe_load(mapping_yaml(first))).totals == first.totals


@pytest.mark.parametrize(("spare", "kept"), [(0, {"a", "b"}), (-1, {"a"})])
def test_a_skip_connection_stays_if_it_fits(spare, kept):
    source = model("a = Softmax(x) b = Transpose(a) y = Add(a, b)")
    result = costed(source, 2 * SQUARE + spare, **UNFUSED)
    # With room for one, `a` is the better: it is read twice.
    assert set(result.memory_plan.on_chip) == kept
    assert dram(result) == (2 if spare == 0 else 4) * SQUARE


@pytest.mark.parametrize("fusion", [False, True])
def test_odd_names_survive_the_mapping_file(tmp_path, fusion):
    names = ["x", "1", "null", "a: b", "<<", "1e3", "a\nb", "default", "y"]
    source = model(" ".join(f"t{number + 1} = MatMul(t{number}, w)" for number in range(8)), "float[8,8] t0", "t8")
    source.graph.input[0].name, source.graph.output[0].name = "x", "y"
    for node, read, written in zip(source.graph.node, names, names[1:], strict=False):
        node.CopyFrom(onnx.helper.make_node("MatMul", [read, "w"], [written], name=written))
    first = costed(source, fusion=fusion)
    (tmp_path / "mapping.yaml").write_text(mapping_yaml(first), encoding="utf-8")
    again = costed(source, mapping=tmp_path / "mapping.yaml", fusion=fusion)
    assert (again.totals, again.segments, codes(again)) == (first.totals, first.segments, codes(first))
    tiled = {buffer.tensor for segment in again.segments for buffer in segment.buffers} - {"x", "w", "y"}
    assert (set(again.memory_plan.on_chip) | tiled, bool(tiled)) == (set(names[1:-1]), fusion)


@pytest.mark.parametrize(("rows", "is_kept"), [(4, True), (2, True), (64, False)])
def test_a_layer_that_reads_more_than_its_source_writes_reads_from_the_top(rows, is_kept):
    entries = [
        {
            "id": number,
            "operator_type": "Gemm",
            "equation": "O[d][k]+=I[d][c]*W[c][k]",
            "loop_dims": ["D", "C", "K"],
            "loop_sizes": [size, 8, 8],
            "operand_precision": {"W": 8, "I": 8, "O": 16, "O_final": 8},
            "operand_source": {"I": 0, "W": number},
        }
        for number, size in enumerate((4, rows))
    ]
    result = costed(entries)
    assert (bool(result.memory_plan.on_chip), "PLAN004" not in codes(result)) == (is_kept, is_kept)


def test_the_bound_knows_that_not_all_tensors_fit(monkeypatch):
    monkeypatch.setattr(trellis, "MOST_WIDTH", 16)
    names = [f"a{number}" for number in range(20)]
    fan = " ".join(f"{name} = Softmax(x{name})" for name in names)
    source = model(f"{fan} y = Concat<axis = 0>({', '.join(names)})", ", ".join(f"float[8,8] x{n}" for n in names))
    result = costed(source, 5 * SQUARE, **UNFUSED)
    assert (len(result.memory_plan.on_chip), result.search.gap) == (5, 0)
    assert result.search.lower_bound == pytest.approx(result.totals.energy_pj)


@pytest.mark.parametrize(
    ("body", "held", "too_long"),
    [
        ("y = Softmax(x)", 2 * SQUARE, 3 * SQUARE),
        ("e = Exp(x) s = ReduceSum(e, last) r = Reciprocal(s) y = Mul(e, r)", 2 * SQUARE, 3 * SQUARE),
        ("e = Exp(x) y = ReduceSum(e, last)", SQUARE + 8, SQUARE + 8),
        ("s = ReduceSum(x, last) y = Div(other, s)", 3 * SQUARE, 3 * SQUARE),
    ],
)
def test_a_row_that_cannot_be_held_is_read_again(body, held, too_long):
    source = model(body, "float[8,8] x, float[8,8] other")
    assert [dram(costed(source, size)) for size in (8, 7)] == [held, too_long]


@pytest.mark.parametrize(("made", "bias"), [("c = Expand(row, square)", BIAS), ("c = ConstantOfShape(square)", 0)])
def test_an_expanded_constant_is_no_table(made, bias):
    result = costed(model(f"{made} p = MatMul(x, w) y = Add(p, c)"))
    assert (dram(result), len(result.costed)) == (3 * SQUARE + bias, 1)


def test_a_fused_cast_sets_the_type_of_the_result():
    result = costed(model("p = MatMul(x, w) y = Cast<to = 10>(p)"), precision="model")
    assert dram(result) == (4 + 4 + 2) * SQUARE
