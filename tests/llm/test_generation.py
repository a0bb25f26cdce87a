"""`llm` and `run_llm` give what costing every pass with `run` does."""

import csv
import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from jsonschema import Draft202012Validator

from tests.cli.conftest import command  # noqa: F401
from tests.llm.decoders import (
    HEAD_SIZE,
    KV_HEADS,
    WIDTH,
    merged_export,
    runtime_export,
    runtime_export_macs,
    tiny,
)
from zigzag_plus import ZigzagPlusError, run, run_llm
from zigzag_plus.core.examples import resolve
from zigzag_plus.llm.models import open_language_model
from zigzag_plus.llm.passes import Pass
from zigzag_plus.pipeline.inspection import inspect_model
from zigzag_plus.sweep.fingerprint import fingerprint

TPU = yaml.safe_load(resolve("tpu_like", "hardware").read_text())
QUICK = {"memory_plan": False, "objective": "energy", "jobs": 1}
BYTES_PER_POSITION = 2 * KV_HEADS * HEAD_SIZE


def quick_request(new_tokens):
    return f"--prompt-tokens 8 --new-tokens {new_tokens} --batch 2 --memory-plan off --objective energy".split()


def codes(result):
    return [each.code for each in result.diagnostics]


def test_the_figures_are_those_of_the_passes():
    chip = TPU | {"leakage_mw": 20}
    result = run_llm(tiny(), chip, 8, 3, 2, **QUICK)
    prefill, *steps = (
        run(tiny(), chip, dims={"batch": 2, "sequence": tokens, "past_sequence": cached}, **QUICK).totals
        for tokens, cached in ((8, 0), (1, 8), (1, 9))
    )
    seconds, energy = (sum(getattr(step, name) for step in steps) for name in ("latency_seconds", "total_energy_pj"))
    assert result.first_token_seconds == prefill.latency_seconds
    assert result.tokens_per_second == pytest.approx(4 / seconds)
    assert result.energy_per_token_pj == pytest.approx(energy / 4)
    assert result.total_seconds == pytest.approx(prefill.latency_seconds + seconds)
    assert result.total_energy_pj == pytest.approx(prefill.total_energy_pj + energy)
    assert (result.prefill.macs, result.decode.macs) == (prefill.macs, sum(step.macs for step in steps))
    assert result.decode.energy_pj < result.decode.total_energy_pj


def test_interpolation_is_within_one_percent_across_a_window_and_the_array_s_width():
    config = tiny("gemma2", 2, sliding_window=34, intermediate_size=256)
    quick, exact = (run_llm(config, "tpu_like", 24, 15, exact=exact, **QUICK) for exact in (False, True))
    assert len(quick.decode.costed) < len(exact.decode.costed) == 14
    assert quick.tokens_per_second == pytest.approx(exact.tokens_per_second, rel=0.01)
    assert quick.energy_per_token_pj == pytest.approx(exact.energy_per_token_pj, rel=0.01)
    assert quick.decode.macs == exact.decode.macs


@pytest.mark.parametrize(
    ("config", "options"),
    [
        (tiny(blocks=5), {"objective": "energy"}),
        (tiny("mixtral", 8), QUICK),
        (tiny("gemma2", 7, sliding_window=3), QUICK),
    ],
)
def test_one_block_stands_for_its_equals(config, options):
    assert open_language_model(config).bind(Pass(2, 1, 4)).copies
    quick, exact = (run_llm(config, "edge_npu", 4, 2, 2, exact=exact, **options) for exact in (False, True))
    for figure in ("first_token_seconds", "tokens_per_second", "energy_per_token_pj"):
        assert getattr(quick, figure) == pytest.approx(getattr(exact, figure), rel=0.01)
    assert quick.decode.dram_traffic_bytes == pytest.approx(exact.decode.dram_traffic_bytes, rel=0.01)
    assert (quick.prefill.macs, quick.memory) == (exact.prefill.macs, exact.memory)
    assert quick.weight_elements == inspect_model(config)["totals"]["weight_elements"]


def test_a_mapping_entry_for_one_block_applies_to_that_block():
    mapping = [{"name": "layer3.down", "operand_precision": {"W": 4}}]
    plain, mapped = (run_llm(tiny(blocks=6), "tpu_like", 1, 1, mapping=each, **QUICK) for each in (None, mapping))
    assert plain.memory.weight_bytes - mapped.memory.weight_bytes == 64 * WIDTH // 2


def test_the_memory_follows_the_precision_and_the_windows():
    result = run_llm(tiny("gemma2", 2, sliding_window=4), "tpu_like", 10, 2, 3, precision="W=4,KV=16", **QUICK)
    memory = result.memory
    assert memory.kv_cache_bytes == 3 * 2 * BYTES_PER_POSITION * (4 + 12)
    assert memory.weight_bytes == result.weight_elements / 2
    assert 0 < memory.peak_bytes - memory.weight_bytes - memory.kv_cache_bytes <= memory.activation_bytes
    assert (memory.fits, result.precision) == (True, {"W": (4,), "I": (8,), "KV": (16,)})


def test_a_window_that_fills_in_the_last_step_keeps_no_more():
    caches = open_language_model(tiny("gemma2", 8, sliding_window=4)).bind(Pass(1, 1, 3)).caches.values()
    assert sum(cache.elements for cache in caches if cache.window) == 4 * BYTES_PER_POSITION


@pytest.mark.parametrize("size", [8192, 2048], ids=["the whole", "one layer"])
def test_what_does_not_fit_has_figures_and_a_warning(size):
    small = TPU | {"memories": TPU["memories"] | {"dram": TPU["memories"]["dram"] | {"size": 8 * size}}}
    result, roomy = (run_llm(tiny(max_position_embeddings=2), chip, 1, 2, **QUICK) for chip in (small, TPU))
    assert (result.memory.fits, result.memory.capacity_bytes, codes(result)[-2:]) == (False, size, ["LLM001", "LLM002"])
    assert result.tokens_per_second == roomy.tokens_per_second


def test_a_memory_that_is_too_small_anyway_does_not_bend_the_plan():
    small = TPU | {"memories": TPU["memories"] | {"dram": TPU["memories"]["dram"] | {"size": "6 KiB"}}}
    result, roomy = (run_llm(tiny(), chip, 64, 1, objective="energy") for chip in (small, TPU))
    assert result.prefill == roomy.prefill


def test_one_new_token_is_the_prefill_alone():
    one, two = (run_llm(tiny(), "tpu_like", 8, new, 2, **QUICK) for new in (1, 2))
    assert one.total_seconds == one.first_token_seconds == two.first_token_seconds
    assert (one.tokens_per_second, codes(one)) == (two.tokens_per_second, ["LLM004"])


def test_without_a_clock_there_are_cycles(command):  # noqa: F811
    Path("chip.yaml").write_text(yaml.safe_dump({key: TPU[key] for key in TPU if key != "clock_mhz"}, sort_keys=False))
    Path("tiny.json").write_text(json.dumps(tiny()))
    result = run_llm("tiny.json", "chip.yaml", 8, 2, 2, **QUICK)
    assert (result.first_token_seconds, result.tokens_per_second, codes(result)) == (None, None, ["LLM003"])
    request = quick_request(new_tokens=2)
    status, out, err = command("llm", "tiny.json", "--accelerator", "chip.yaml", *request)
    assert (status, "clock_mhz" in err) == (0, True)
    assert f"{result.cycles_per_step:,.0f} cycles a step, for 2 tokens" in out


def test_the_command_prints_and_writes_the_result_of_the_schema(command):  # noqa: F811
    Path("config.json").write_text(json.dumps(tiny()))
    request = quick_request(new_tokens=3)
    status, out, _ = command("llm", ".", "--accelerator", "tpu_like", *request, "--json", "--out", "out")
    assert (status, json.loads(out)) == (0, run_llm(".", "tpu_like", 8, 3, 2, **QUICK).to_dict())
    assert Path("out/llm.json").read_text() == out
    Draft202012Validator(json.loads(command("schema", "llm")[1])).validate(json.loads(out))
    rows = csv.DictReader(Path("out/passes.csv").read_text().splitlines())
    assert [(row["phase"], row["cached_tokens"]) for row in rows] == [
        ("prefill", "0"),
        ("decode", "8"),
        ("decode", "9"),
    ]


@pytest.mark.parametrize(
    ("export", "dims"),
    [
        (runtime_export(), {}),
        (runtime_export(mask="sequence_length"), {}),
        (runtime_export(batch=None, tokens=None, past=None, mask=None), {}),
        (runtime_export(size="kv_cache_dim"), {"kv_cache_dim": HEAD_SIZE}),
    ],
    ids=["named", "one name for two sizes", "nameless", "another dimension"],
)
def test_an_export_with_group_query_attention(export, dims):
    result = run_llm(export, "tpu_like", 8, 3, 2, dims=dims, **QUICK)
    assert result.prefill.macs == 2 * runtime_export_macs(8, 0)
    assert result.decode.macs == 2 * (runtime_export_macs(1, 8) + runtime_export_macs(1, 9))
    assert (result.memory.kv_cache_bytes, result.diagnostics) == (2 * 11 * BYTES_PER_POSITION, ())


def test_a_merged_export_runs_one_arm_in_each_pass():
    result = run_llm(merged_export(), "tpu_like", 8, 2, **QUICK)
    assert (result.prefill.macs, result.decode.macs) == (2 * WIDTH * 8 * 8, 2 * WIDTH * 9)
    assert result.memory.kv_cache_bytes == 10 * WIDTH


def test_an_export_for_single_tokens_reads_the_prompt_in_steps():
    result = run_llm(runtime_export(tokens=1), "tpu_like", 3, 2, **QUICK)
    assert (result.prefill.passes, codes(result)) == (3, ["LLM005"])
    assert result.prefill.macs == sum(runtime_export_macs(1, cached) for cached in range(3))


def test_an_export_from_transformers(shared_data):
    path = shared_data / "models/llama_kv_dynamo.onnx"
    result = run_llm(path, "tpu_like", 2, 2, precision="KV=4", **QUICK)
    step = inspect_model(path, {"batch": 1, "sequence": 1, "past_sequence": 2, "total_sequence": 3})
    assert (result.decode.macs, result.memory.kv_cache_bytes) == (step["totals"]["macs"], 4 * (4 * 2 * 2 * 64) // 2)


def test_a_model_is_small_and_needs_no_file(tmp_path):
    export = runtime_export()
    (weight,) = (each for each in export.graph.initializer if each.name == "embedding")
    weight.CopyFrom(onnx.numpy_helper.from_array(table := np.ones(weight.dims, np.float32), weight.name))
    (tmp_path / "export.onnx").write_bytes(export.SerializeToString())
    (tmp_path / "config.json").write_text(json.dumps(tiny()))
    for path in list(tmp_path.iterdir()):
        model = open_language_model(path)
        path.unlink()
        copy = pickle.loads(packed := pickle.dumps(model))
        assert len(packed) < table.nbytes
        assert fingerprint(copy) == fingerprint(model) is not None
        assert sum(cache.elements for cache in copy.bind(Pass(1, 1, 5)).caches.values()) == BYTES_PER_POSITION


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ("bert_base", {}, "bert_base: it has no input for a cache"),
        ("resnet18", {}, "it has no input for a cache"),
        ("owner/Model-3.2-1B", {}, "save its config.json"),
        ("small_cnn", {}, "a workload file has no cache"),
        (runtime_export(past=16), {}, "has a fixed length"),
        (runtime_export(tokens=16), {}, "takes exactly 16 tokens"),
        (runtime_export(batch=1), {"batch": 2}, "exported for a batch of 1"),
        (runtime_export(size="kv_cache_dim"), {}, "Give --dim kv_cache_dim=N"),
        (runtime_export(), {"dims": {"total": 3}}, "`total` follows from --prompt-tokens"),
        (tiny(), {"dims": {"batch": 3}}, "Leave --dim out"),
        (tiny(), {"new_tokens": 0}, "new_tokens: 0 is not allowed"),
        (tiny(), {"prompt_tokens": 1e3}, "prompt_tokens: 1000.0 is not allowed"),
        (tiny(), {"prompt_tokens": 2**24, "batch": 2**16, "strict": True}, "pass of 16,777,216 new and 0 cached"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_generate_is_refused(model, arguments, message):
    with pytest.raises(ZigzagPlusError, match=message):
        run_llm(model, "tpu_like", **{"prompt_tokens": 4, "new_tokens": 2} | arguments)
