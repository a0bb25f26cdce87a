"""The sentences and figures of a report say no more than its data bear out."""

import io
from copy import deepcopy
from dataclasses import replace
from itertools import product

import pytest

from tests.made_up_sweep import made_up_sweep, page_of
from tests.onnx_models import parse
from tests.report.test_figures import figures_of
from tests.report.test_reports import printed
from tests.sweep.sweep_cases import gemm
from tests.sweep.test_points import TPU
from zigzag_plus import run
from zigzag_plus.report import quality, summary
from zigzag_plus.report.breakdown import Breakdown
from zigzag_plus.report.charts.parameters import effects_of
from zigzag_plus.report.run_page import run_page
from zigzag_plus.report.terminal import print_result


@pytest.mark.parametrize(
    ("split", "words"),
    [
        ((33, 33, 34), "of which 34% for outputs (O), 33% for weights (W), 33% for inputs (I)"),
        ((0, 45, 55), "of which 55% for outputs (O), 45% for inputs (I)"),
        ((70, 20, 10), "chiefly for weights (W)"),
    ],
)
def test_chiefly_takes_two_thirds(split, words):
    result = run([gemm()], "tpu_like")
    (layer,) = result.mapped
    flows = zip("WIO", split, strict=True)
    traffic = tuple(replace(layer.traffic[0], memory="dram", operand=key, energy_pj=1e9 * pj) for key, pj in flows)
    changed = result.model_copy(update={"layers": (replace(layer, traffic=traffic),)})
    assert summary.bottleneck(Breakdown(changed)).endswith(words)


def test_a_gap_is_claimed_only_for_what_was_searched():
    partial = parse("net (float[4,4] x) => (float[4,4] y) { p = MatMul(x, x) y = mine.Odd(p) }")
    partial.opset_import.add(domain="mine", version=1)
    sums = Breakdown(run(partial, "tpu_like", "weight_stationary"))
    assert "the costed nodes' energy-delay product" in quality.network_gap(sums)
    assert quality.network_gap(sums).endswith("the best in the search space")
    assert quality.search_space(sums).endswith("(as far as the options and the mapping file allow)")


def test_totals_with_some_probabilities_are_no_pure_expectation():
    result = run("early_exit", "tpu_like", branch_prob={"exit1": 0.25})
    assert "Total (expected, worst case where no probability is given)" in printed(result, io.StringIO())
    assert "An If with no probability counts with its costlier arm" in run_page(result)


def test_the_costliest_layer_may_be_streamed():
    model = parse(
        "net (float[2,2] a, float[512,512] b) => (float[2,2] p, float[512,512] s) {p=MatMul(a,a) s=Softmax(b)}"
    )
    file = io.StringIO()
    print_result(run(model, "tpu_like"), None, file)
    assert "the costliest layer on the array" in file.getvalue()


def test_a_chip_without_dram_keeps_everything_on_chip():
    chip = deepcopy(TPU)
    chip["memories"]["main"] = chip["memories"].pop("dram") | {"mem_type": "sram"}
    assert "Kept below main: no tensor" in printed(run([gemm()], chip), io.StringIO())


def notes_of(view):
    return [note["text"] for note in view["layout"]["annotations"]]


def test_a_parameter_that_decides_feasibility_says_so():
    document = made_up_sweep()
    (view,) = figures_of(page_of(document))["effect-1"]
    assert notes_of(view) == ["6 of 6 feasible", "6 of 6 feasible", "4 of 6 feasible"]
    assert not notes_of(figures_of(page_of(document))["effect-3"][0])
    for point in document["points"]:
        if point["parameters"]["style"] == "plain":
            point |= {"status": "infeasible", "reason": "too plain", "pareto": False, "energy_pj": None}
    (view,) = figures_of(page_of(document))["effect-3"]
    assert notes_of(view) == ["0 of 9 feasible", "8 of 9 feasible", "Only fancy has figures"]
    assert not any("name" in trace for trace in view["data"])


def test_a_parameter_with_no_effect_takes_none_from_two_that_interact():
    points = [(a, b, idle) for a, b, idle in product(range(2), repeat=3) if (a, b, idle) != (1, 1, 1)]
    effects = effects_of(list(zip(*points, strict=True)), [1 + 9 * a * b for a, b, _ in points])
    assert effects.factors[2] == pytest.approx({0: 1, 1: 1})


def test_a_model_with_no_feasible_point_is_named():
    document = made_up_sweep(models=("small", "large"))
    for row in (*document["points"][1::2], *document["designs"]):
        row |= {"status": "infeasible", "reason": "too large", "pareto": False}
    assert "No point of large is feasible." in page_of(document)
