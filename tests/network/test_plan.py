import random

import pytest
import yaml

from tests.oracles.placements import replay
from tests.small_networks import UNFUSED, random_chip, random_network, run_and_see
from zigzag_plus import ZigzagPlusError, run
from zigzag_plus.core.examples import resolve
from zigzag_plus.report.run_files import mapping_yaml

LLAMA = {"dims": {"sequence": 16, "past_sequence": 64}}


def chip(name, memory, size):
    accelerator = yaml.safe_load(resolve(name, "hardware").read_text())
    accelerator["memories"][memory]["size"] = size
    return accelerator


def value(result):
    energy, latency = result.totals.energy_pj, result.totals.latency_cycles
    return {"energy": energy, "latency": latency, "edp": energy * latency}[result.objective]


def homes(result):
    return {tensor.name: tensor.memory for tensor in result.memory_plan.tensors}


@pytest.mark.parametrize(
    ("model", "accelerator", "options"),
    [
        ("resnet18", chip("tpu_like", "sram_2MB", "300 KiB"), {}),
        ("resnet18", "gemm_core", {"objective": "latency", "even": True}),
        ("mobilenetv2", "gemm_core", {"objective": "energy", "keep_weights": True}),
        ("early_exit", "tpu_like", {"precision": "I=16,O=32,O_final=16"}),
        ("llama_decoder", "gemm_core", LLAMA),
    ],
)
def test_real_plans_replay_beat_the_plan_off_and_are_reproduced(model, accelerator, options):
    unfused, seen = run_and_see(model, accelerator, **options, **UNFUSED)
    replay(seen.workload, unfused)
    assert unfused.memory_plan.on_chip
    fused = run(model, accelerator, **options)
    options = {name: given for name, given in options.items() if name != "keep_weights"}
    off = run(model, accelerator, memory_plan=False, **options)
    assert value(fused) <= value(unfused)
    for result in (fused, unfused):
        assert result.search.lower_bound <= value(result) < value(off)
        saved = off.memory_plan.dram_traffic_bytes - result.memory_plan.dram_traffic_bytes
        assert result.memory_plan.dram_traffic_saved_bytes == pytest.approx(saved)
    for first, switches in ((fused, {}), (unfused, UNFUSED), (off, UNFUSED)):
        again = run(model, accelerator, yaml.safe_load(mapping_yaml(first)), **options, **switches)
        assert (again.totals, homes(again)) == (first.totals, homes(first))
        assert not [found for found in again.diagnostics if found.code.startswith(("PLAN", "MAP", "SEARCH"))]


@pytest.mark.parametrize("seed", range(8))
def test_long_random_networks_replay(seed):
    rng = random.Random(seed)
    accelerator, workload = random_chip(rng), random_network(rng, 40, branching=seed % 2)
    fused, unfused = (
        run_and_see(workload, accelerator, keep_weights=seed % 4 == 0, **each)[0] for each in ({}, UNFUSED)
    )
    replay(workload, unfused)
    assert value(fused) <= value(unfused) <= value(run_and_see(workload, accelerator, memory_plan=False)[0])
    for result in (fused, unfused):
        assert all(max(fill.used_bytes) <= fill.size_bytes for fill in result.memory_plan.fill)


def test_the_plan_saves_most_of_mobilenets_energy(zigzag_inputs):
    files = zigzag_inputs / "workload/mobilenetv2.onnx", zigzag_inputs / "hardware/edge_tpu_like.yaml"
    on, off = (run(*files, objective="energy", memory_plan=plan) for plan in (True, False))
    assert on.totals.energy_pj <= 0.35 * off.totals.energy_pj
    assert on.search.gap < 0.005


def test_one_layer_has_its_own_bound():
    entry = yaml.safe_load(resolve("small_cnn", "inputs").read_text())[:1]
    result = run(entry, "tpu_like", **UNFUSED)
    assert result.search.lower_bound == pytest.approx(result.mapped[0].search.lower_bound)


def pinned(**residency):
    return [{"name": "default", "residency": residency}]


@pytest.fixture(scope="module")
def inner():
    """The two tensors between the three layers of small_cnn."""
    return [tensor.name for tensor in run("small_cnn", "tpu_like").memory_plan.tensors if tensor.role == "activation"]


def test_a_pin_holds_and_the_rest_is_searched(inner):
    found = homes(run("small_cnn", "tpu_like", pinned(**{inner[0]: "dram"})))
    assert [found[name] for name in inner] == ["dram", "sram_2MB"]


def test_pins_that_cannot_hold_are_refused_or_pointed_out(inner):
    with pytest.raises(ZigzagPlusError, match="cannot stay in accumulators"):
        run("small_cnn", "tpu_like", pinned(**{inner[0]: "accumulators"}))
    with pytest.raises(ZigzagPlusError, match="Did you mean `dram`"):
        run("small_cnn", "tpu_like", pinned(**{inner[0]: "drum"}))
    (unknown,) = run("small_cnn", "tpu_like", pinned(**{inner[0] + "x": "dram"})).diagnostics
    assert (unknown.code, f"`{inner[0]}`?" in unknown.message) == ("PLAN003", True)
    off = run("small_cnn", "tpu_like", pinned(**{inner[0]: "sram_2MB"}), memory_plan=False)
    assert ([found.code for found in off.diagnostics], off.memory_plan.on_chip) == (["PLAN002"], ())


def test_pins_that_crowd_a_step_are_refused():
    roomy = run("resnet18", "tpu_like")
    residency = dict.fromkeys(roomy.memory_plan.on_chip, "sram_2MB")
    with pytest.raises(ZigzagPlusError, match="`residency` leaves no room for `maxpool`"):
        run("resnet18", chip("tpu_like", "sram_2MB", "800 KiB"), pinned(**residency))


def test_given_cuts_keep_a_tensor_on_top(inner):
    first = run("small_cnn", "tpu_like", memory_plan=False).mapped[0]
    ordering = [list(loop) for loop in first.mapping.temporal]
    entry = {"name": first.name, "temporal_ordering": ordering, "memory_cuts": {"O": [0, 0, len(ordering)]}}
    assert homes(run("small_cnn", "tpu_like", [entry]))[inner[0]] == "dram"


def test_a_top_memory_that_cannot_hold_all_weights_is_pointed_out():
    result = run("resnet18", chip("tpu_like", "dram", "4 MiB"), memory_plan=False)
    assert "PLAN001" in [found.code for found in result.diagnostics]


def test_weights_cannot_stay_with_the_plan_off():
    with pytest.raises(ZigzagPlusError, match="--keep-weights"):
        run("small_cnn", "tpu_like", memory_plan=False, keep_weights=True)
