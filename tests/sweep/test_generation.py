"""Language models that generate, in sweeps."""

import json
import shlex

import pytest

from tests.cli.conftest import command  # noqa: F401
from tests.sweep.sweep_cases import ARRAY, Log, gemm, points_of
from zigzag_plus import Pipeline, ZigzagPlusError, run_llm, run_sweep
from zigzag_plus.report.sweep_files import accelerator_yaml
from zigzag_plus.sweep.front_end import FrontEndCache
from zigzag_plus.sweep.guided.screening import floor_row
from zigzag_plus.sweep.points import points_of_design
from zigzag_plus.sweep.reader import load_sweep

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 5, "vocab_size": 64}
CONFIG = {"model_type": "llama", **SIZES}
FIGURES = ("first_token_seconds", "tokens_per_second", "energy_per_token_pj", "total_energy_pj", "power_w")


def generating(parameters, request=(), **others):
    model = {"model": CONFIG, "prompt_tokens": 8, "new_tokens": 2} | dict(request)
    return {"models": [model], "accelerator": "tpu_like", "parameters": parameters, "fusion": False} | others


def test_points_have_the_figures_of_llm_and_are_limited_and_ranked_by_them(tmp_path):
    sweep = generating({"leakage_mw": [None, 20], "clock_mhz": [500]}, {"batch": 2})
    result = run_sweep(sweep, tmp_path, jobs=1)
    loaded = load_sweep(sweep)
    front_end = FrontEndCache(loaded, Pipeline.default())
    for point in result.points():
        alone = run_llm(CONFIG, **result.run_arguments(point.point))
        assert [point[name] for name in FIGURES] == pytest.approx([getattr(alone, name) for name in FIGURES])
        floor = floor_row(next(points_of_design(loaded, front_end, point.design)))
        ratios = [
            floor[name] / point[name] for name in ("first_token_seconds", "energy_per_token_pj", "total_energy_pj")
        ]
        assert all(0.3 < ratio <= 1 for ratio in (*ratios, point.tokens_per_second / floor["tokens_per_second"]))
    assert result.summary().pareto_figures == ("energy_per_token_pj", "tokens_per_second", "area")
    assert not [each for each in result.diagnostics if each.code.startswith("LLM")]
    tight, leaky = result.points()
    limits = {"energy_per_token": (tight.energy_per_token_pj + leaky.energy_per_token_pj) / 2, "tokens_per_second": 1}
    limited = run_sweep(sweep | {"limits": limits, "rank_by": "first_token"}, tmp_path, jobs=1)
    assert [point.status for point in limited.points()] == ["ok", "infeasible"]
    assert limited.summary().pareto_figures[1] == "first_token_seconds"
    assert "Tokens/s" in (tmp_path / "report.html").read_text()
    assert "First token" in limited._repr_html_()


def test_a_folder_beside_the_sweep_a_swept_batch_and_the_exported_command(tmp_path, command):  # noqa: F811
    (tmp_path / "tiny").mkdir()
    (tmp_path / "tiny" / "config.json").write_text(json.dumps(CONFIG | {"num_hidden_layers": 1}))
    sweep = generating({"batch": [1, 4], "clock_mhz": [250]}, {"model": "tiny"})
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
    result = run_sweep(tmp_path / "sweep.yaml", jobs=1)
    one, four = result.points()
    assert (one.pareto, four.pareto, one.tokens_per_second < four.tokens_per_second) == (True, True, True)
    exported = accelerator_yaml(result, 1)
    (tmp_path / "point-1.yaml").write_text(exported)
    arguments = shlex.split(exported.splitlines()[1].replace("point-1", str(tmp_path / "point-1")))[2:]
    assert json.loads(command(*arguments, "--json")[1])["tokens_per_second"] == pytest.approx(four.tokens_per_second)


def test_a_swept_top_memory_must_hold_the_model():
    layers = [gemm(name=f"gemm{at}") | {"id": at} for at in range(6)]
    sweep = {
        "models": [{"model": layers}],
        "accelerator": "tpu_like",
        "parameters": {"memories.dram.size": ["512 B", "1 MiB"]},
    }
    small, large = points_of(sweep | {"limits": {"area": 100}})
    assert (small.status, small.energy_pj > 0, large.pareto) == ("infeasible", True, True)
    assert small.reason.startswith("The model does not fit: the weights and the tensors alive at")


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        (generating({}, {"new_tokens": None}), "needs the tokens of its prompt.*Add `new_tokens`"),
        (generating({"prompt_tokens": [4, 8]}), "this is a parameter too"),
        (generating({}, {"input_shapes": {"x": [1]}}), "follow from its tokens"),
        (generating({"dims.batch": [1, 2]}), "matches nothing in any model.*batch"),
        (generating({}, {"model": "small_cnn"}), "no cache that grows"),
        (generating({"batch": [1, 2]}) | {"models": ["small_cnn"]}, "Did you mean `dims.batch`"),
    ],
)
def test_a_request_that_is_unclear_is_refused(sweep, message):
    with pytest.raises(ZigzagPlusError, match=message):
        run_sweep(sweep, jobs=1)


def test_a_stage_that_would_be_ignored_is_refused(tmp_path):
    with pytest.raises(ZigzagPlusError, match="default stages only"):
        run_sweep(generating({ARRAY: [[4, 4]]}), pipeline=Log(tmp_path / "log").pipeline(), jobs=1)
