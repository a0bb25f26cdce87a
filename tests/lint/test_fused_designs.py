"""The rules about a design allow for fusion and prefetching, and know the mapping file's keys for them."""

import re
from copy import deepcopy

import pytest
import yaml

from tests.onnx_models import parse
from tests.pinned_segments import CHIP, ROWS, attention, convolutions, fused_attention, fused_convolutions, pin
from zigzag_plus import ZigzagPlusError, run
from zigzag_plus.lint import lint
from zigzag_plus.report.run_files import mapping_yaml

UNFUSED = {"compiler": {"fusion": False, "prefetch": False}}
# The tensor between the two products has 1 MiB, and all the others 8 KiB each.
WIDE = parse("""net (float[1024,8] x, float[8,1024] u, float[1024,8] v) => (float[1024,8] y) {
    [a] p = MatMul(x, u) [b] y = MatMul(p, v) }""")


def found(model, chip, mapping=None):
    return {each.code: each for each in lint(model, chip, mapping, select=["HW", "MAP", "FILE"]).findings}


def with_dram(**keys):
    chip = deepcopy(CHIP)
    chip["memories"]["dram"] |= keys
    return chip


@pytest.mark.parametrize(("model", "result"), [(convolutions, fused_convolutions), (attention, fused_attention)])
@pytest.mark.parametrize("chip", [CHIP, None])
def test_a_written_mapping_is_clean(model, result, chip):
    assert found(model(), chip, yaml.safe_load(mapping_yaml(result()))) == {}


def test_the_unrolling_of_a_written_mapping_gets_no_note():
    entries = yaml.safe_load(mapping_yaml(run("resnet18", "tpu_like", memory_plan=False)))
    assert found("resnet18", "tpu_like", entries) == {}
    unrolling = [{key: entries[0][key] for key in ("name", "spatial_mapping")}]
    assert found("resnet18", "tpu_like", unrolling)["MAP013"].severity == "info"


def test_only_the_order_of_a_tile_need_not_cover_its_layer():
    order = [{"name": "first", "temporal_ordering": [["FY", 5]]}]
    assert "MAP015" in found(convolutions(), CHIP, order + pin(["first", "add"]))
    assert "MAP015" not in found(convolutions(), CHIP, order + ROWS)


def test_an_entry_may_keep_a_streamed_layer_unfused():
    assert found(convolutions(), CHIP, [{"name": "pool", "fuse": False}]) == {}


@pytest.mark.parametrize(
    ("mapping", "words"),
    [
        (pin(["first", "secnd"]), "Did you mean `second`?"),
        (pin(["second", "first"]), "run in another order"),
        (pin(["first", "second"], ("FY", 1)), "FY is no rank that runs through these layers"),
        (pin(["first", "second"], ("OY", 4), memory="sums"), "sums cannot hold these tiles"),
        ([{"name": "default", "loop_residency": {"a": "sram"}}], "no loop can hold `a` in sram"),
    ],
)
def test_a_pin_that_a_run_refuses_is_an_error(mapping, words):
    finding = found(convolutions(), CHIP, mapping)["MAP016"]
    assert (finding.severity, words in finding.message) == ("error", True)
    with pytest.raises(ZigzagPlusError, match=re.escape(str(finding))):
        run(convolutions(), CHIP, mapping)


def test_a_tensor_that_overfills_the_top_memory_is_an_error_only_without_fusion():
    chip = with_dram(size="512 KiB")
    assert found(WIDE, chip | UNFUSED)["HW012"].severity == "error"
    assert found(WIDE, chip, [{"name": "default", "fuse": False}])["HW012"].severity == "error"
    assert found(WIDE, chip)["HW012"].severity == "warning"
    assert run(WIDE, chip).segments[0].layers == ("a", "b")


def bound_of(model, chip):
    return int(re.search(r"at least ([\d,]+) cycles", found(model, chip)["HW013"].message)[1].replace(",", ""))


def test_a_starving_port_does_not_count_what_fusion_keeps_in_tiles():
    chip = with_dram(bandwidth=1) | {"operational_array": CHIP["operational_array"] | {"sizes": [64, 64]}}
    chip["memories"]["sums"]["bandwidth"] = 1024
    assert bound_of(WIDE, chip | UNFUSED) > 2 * 8 * 1024**2
    assert 3 * 8 * 8192 <= bound_of(WIDE, chip) <= run(WIDE, chip, objective="latency").totals.latency_cycles


def test_a_starving_port_counts_the_weights_that_a_loop_holds_once():
    model = parse("""net (float[20,1,32] x, float[1,32,32] w, float[1,32,32] r) => (float[20,1,1,32] y) {
        y = RNN <hidden_size = 32> (x, w, r) }""")
    chip = with_dram(bandwidth=1)
    latency = run(model, chip, objective="latency").totals.latency_cycles
    assert bound_of(model, chip) <= latency < bound_of(model, chip | UNFUSED)
