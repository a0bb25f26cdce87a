import io
import json
import random
import re
from copy import deepcopy
from dataclasses import replace
from functools import cache
from itertools import permutations
from math import fsum
from pathlib import Path

import pytest

from tests.branching_models import Nest
from tests.cli.conftest import command  # noqa: F401
from tests.onnx_models import product_chain
from tests.pinned_segments import CHIP, ROWS, convolutions, fused_attention, fused_convolutions, repeated
from zigzag_plus import Pipeline, Result, Stage, ZigzagPlusError, diff, keys, run
from zigzag_plus.comparison.display import print_comparison
from zigzag_plus.report.run_files import result_json
from zigzag_plus.report.terminal import Printer

RELEASED = Path(__file__).parents[1] / "released"
NAMES = ["[bold red]x[/]", "\x1b[2Ja\nb", "<script>alert(1)</script>"]


class Toll(Stage):
    needs = provides = (keys.COSTS,)

    def run(self, context):
        costs = context[keys.COSTS]
        costs |= {name: cost.add("toll", energy_pj=500, latency_cycles=7) for name, cost in costs.items()}


def chip(**sram):
    changed = deepcopy(CHIP)
    changed["memories"]["sram"] |= sram
    return changed


def on(accelerator, mapping=None, **options):
    return run(convolutions(), accelerator, mapping, fusion=False, **options)


@cache
def plain():
    return on(CHIP)


@cache
def assorted():
    """Runs with and without fusion, clocks, leakage, branches, loops and added costs, and those of 0.1.0."""
    nest, leaky = Nest(12, most_ifs=2, loops=True), CHIP | {"clock_mhz": 800, "leakage_mw": 30}
    return (
        plain(),
        fused_convolutions(),
        fused_attention(),
        on({key: value for key, value in CHIP.items() if key != "clock_mhz"}),
        Pipeline.default().insert_after("plan", Toll()).run(convolutions(), leaky, ROWS),
        run(nest.model, leaky, fusion=False),
        run(nest.model, CHIP, branch_prob=dict.fromkeys(nest.ifs[::2], 0.3), fusion=False),
        Result.load(RELEASED / "plain"),
        Result.load(RELEASED / "branches"),
    )


def printed(found, show_all=False):
    file = io.StringIO()
    print_comparison(found, Printer(file), show_all=show_all)
    return file.getvalue()


def inputs_of(before, after):
    return {each.key: (each.before, each.after) for each in diff(before, after).inputs}


def assert_adds_up(before, after):
    found = diff(before, after)
    time = "latency_seconds" if found.latency_unit == "seconds" else "latency_cycles"
    for total, figure in ((found.energy, "total_energy_pj"), (found.latency, time)):
        expected = [getattr(each.totals, figure) or each.totals.energy_pj for each in (before, after)]
        assert [total.before, total.after] == pytest.approx(expected, rel=1e-12)
    for total, parts in (
        (found.energy, found.energy_by_part),
        (found.energy, [layer.energy for layer in found.layers]),
        (found.latency, found.latency_by_cause),
        (found.latency, found.latency_by_bottleneck),
        (found.latency, [layer.latency for layer in found.layers]),
    ):
        rounding = 1e-11 * max(total.before, total.after)
        for side in ("before", "after", "change"):
            summed = fsum(getattr(part, side) or 0 for part in parts)
            assert summed == pytest.approx(getattr(total, side), rel=0, abs=rounding)
        for part in (part for part in parts if part.by_operand):
            assert fsum(part.by_operand.values()) == pytest.approx(part.change, rel=0, abs=rounding)
    sizes = [abs(each.change) for each in found.latency_by_cause]
    assert sizes == sorted(sizes, reverse=True)
    return found


def test_each_breakdown_adds_up_for_any_two_runs():
    assert any(layer.repeats > 1 and layer.branch for layer in assorted()[5].costed)
    for before, after in permutations(assorted(), 2):
        found = assert_adds_up(before, after)
        json.dumps(found.to_dict(), allow_nan=False)
        assert printed(found).splitlines()[-1].startswith("Change: energy ")


@pytest.mark.parametrize("seed", [1, 4, 9, 11])
def test_each_breakdown_adds_up_for_random_branches_and_chips(seed):
    draw, model = random.Random(seed), Nest(seed, most_ifs=2, loops=True).model
    before = run(model, CHIP | {"leakage_mw": draw.uniform(0, 100)}, fusion=False)
    odds = {each.if_: draw.choice([0, 1, draw.random()]) for each in before.branches}
    changed = CHIP | {"clock_mhz": draw.choice([200, 500]), "leakage_mw": draw.uniform(0, 100)}
    assert_adds_up(before, run(model, changed, branch_prob=odds, fusion=False))


def test_the_printed_rows_add_up_with_a_row_for_the_others():
    output = printed(diff(*assorted()[:7:6]))
    *rows, total = output.partition("Cycles by layer")[2].partition("\n\n")[0].splitlines()[2:]
    changes = [int(re.search(r" ([-+][\d,]+|0)(  +\D.*)?$", row)[1].replace(",", "")) for row in (*rows, total)]
    assert (len(rows), " others " in rows[-1]) == (9, True)
    assert sum(changes[:-1]) == pytest.approx(changes[-1], abs=5)


def test_equal_runs_have_no_difference_also_once_stored(tmp_path):
    (tmp_path / "result.json").write_text(result_json(fused_convolutions()))
    found = diff(fused_convolutions(), tmp_path)
    assert (found.inputs, found.segments, found.notes, found.energy.change) == ((), (), (), 0)
    assert ("No difference is recorded." in printed(found), " by " in printed(found)) == (True, False)


def test_a_dearer_memory_is_named_with_its_key_and_takes_the_whole_change():
    changed = deepcopy(CHIP)
    changed["memories"]["dram"] |= {"w_cost": 600, "size": "2 GiB"}
    found = diff(fused_convolutions(), run(convolutions(), changed, ROWS))
    assert "  memories.dram.size: 1 GiB -> 2 GiB\n  memories.dram.w_cost: 300 pJ -> 600 pJ\n" in printed(found)
    words = sum(
        at.words
        for each in fused_convolutions().costed
        for at in each.traffic
        if (at.memory, at.direction) == ("dram", "fl")
    )
    dram, *others = found.energy_by_part
    assert (dram.name, dram.by_operand) == ("dram", {"W": 0, "I": 0, "O": pytest.approx(300 * words)})
    assert not any(each.change for each in others)


def test_keys_that_the_reports_do_not_draw_are_compared_too():
    changed = chip(setup_cycles=40) | {"layer_overhead_cycles": 100, "compiler": {"prefetch": False}}
    assert inputs_of(plain(), on(changed, precision="W=4")) == {
        "precision.W": (None, 4),
        "layer_overhead_cycles": (0, 100),
        "compiler.prefetch": (True, False),
        "memories.sram.setup_cycles": (0, 40),
    }


def test_a_narrow_port_shows_as_stalls_and_as_the_new_bottleneck():
    wide, narrow = deepcopy(CHIP), deepcopy(CHIP)
    wide["memories"]["dram"]["bandwidth"], narrow["memories"]["dram"]["bandwidth"] = 512, 2
    found = diff(on(wide), on(narrow))
    assert found.latency_by_cause[0].name == "stalls at dram.rw_port_1"
    assert re.search(r"^first .* array -> dram.rw_port_1$", printed(found), re.MULTILINE)


def test_a_renamed_memory_and_its_renamed_ports_are_compared_as_one():
    renamed = deepcopy(CHIP)
    sums, sram, dram = renamed["memories"].values()
    port = {"name": "bus", "type": "read_write", "bandwidth_min": 32, "bandwidth_max": 32}
    old = plain().hardware.settings["memories"]["dram"]["ports"]["rw_port_1"]
    dram["ports"] = [port | {key: old[key] for key in ("allocation", "bandwidth_min")}]
    del dram["bandwidth"], dram["rw_port"]
    renamed["memories"] = {"sums": sums, "buffer.2": sram | {"size": "512 KiB"}, "dram": dram}
    after = on(renamed)
    assert inputs_of(plain(), after) == {
        "memories.buffer.2.name": ("sram", "buffer.2"),
        "memories.dram.ports.bus.name": ("rw_port_1", "bus"),
        "memories.buffer.2.size": (2**21, 2**22),
    }
    found = diff(plain(), after)
    assert not any(each.change for each in (*found.energy_by_part, *found.latency_by_cause))


def test_a_faster_clock_is_compared_in_seconds_and_leakage_is_a_part():
    found = diff(fused_convolutions(), run(convolutions(), CHIP | {"clock_mhz": 1000, "leakage_mw": 1}, ROWS))
    assert (found.latency_unit, found.latency.after / found.latency.before) == ("seconds", pytest.approx(0.5, rel=0.01))
    assert (found.energy_by_part[0].name, found.energy_by_part[0].before) == ("leakage", None)
    assert "Only the second run counts leakage." in found.notes


def test_an_edited_mapping_file_differs_but_not_by_its_comments(tmp_path):
    file, results = tmp_path / "mapping.yaml", []
    for comment, factor in (("", 8), ("# the same\n", 8), ("", 4)):
        file.write_text(f'{comment}- {{name: default, spatial_mapping: {{D1: ["K, {factor}"]}}}}')
        results.append(on(CHIP, file))
    assert inputs_of(*results[:2]) == {}
    assert "  mapping: its content differs\n" in printed(diff(*results[1:]))


def test_fusion_shows_as_a_segment_and_an_unrecorded_stage_as_a_note():
    (segment,) = diff(plain(), fused_convolutions()).segments
    assert (segment.layers, segment.before) == (("first", "add", "second"), None)
    found = diff(fused_convolutions(), Pipeline.default().insert_after("plan", Toll()).run(convolutions(), CHIP, ROWS))
    assert (found.energy_by_part[0].name, found.energy.change) == ("toll (added)", pytest.approx(4 * 500))
    assert found.notes[0].startswith("No recorded input differs.")


def test_blocks_that_only_one_model_has_are_summed_apart():
    shallow, deep = (repeated(fused_convolutions(), times) for times in (16, 20))
    for found, words in ((diff(shallow, deep), "second"), (diff(deep, shallow), "first")):
        assert f"16 layers only in the {words}: first{{16..19}}, add{{16..19}}, " in printed(found)
        assert "second{16..19} (sum of 4) " in printed(found)
        assert ("{16" in printed(found, show_all=True).partition("Energy by layer")[2], len(found.layers)) == (
            False,
            80,
        )


def test_a_change_within_the_gap_is_said_to_be():
    worse = replace(plain().totals, energy_pj=1.01 * plain().totals.energy_pj)
    for gap, is_said in ((0.02, True), (0.005, False)):
        after = plain().model_copy(update={"totals": worse, "search": replace(plain().search, gap=gap)})
        assert any("within the search's gap" in note for note in diff(plain(), after).notes) == is_said


def test_a_result_of_the_first_release_is_compared_in_what_it_records():
    old, new = RELEASED / "plain", run(RELEASED / "cnn.yaml", RELEASED / "chip.yaml")
    assert inputs_of(old, new).keys() == {"version", "fusion", "prefetch"}
    assert "Only an outline of the accelerator is recorded in the first run" in diff(old, new).notes[1]


def test_names_stay_text():
    found = diff(plain(), run(product_chain(NAMES), CHIP, fusion=False))
    output, html = printed(found), found._repr_html_()
    assert ("[bold red]x[/]" in output, r"\x1b[2Ja\nb" in output, "\x1b" in output) == (True, True, False)
    assert ("&lt;script&gt;" in html, "<script" in html) == (True, False)


def test_the_command_prints_tables_or_json(command):  # noqa: F811
    folders = str(RELEASED / "plain"), str(RELEASED / "branches" / "result.json")
    assert command("diff", *folders) == (0, printed(diff(*folders)), "")
    assert json.loads(command("diff", *folders, "--json")[1]) == diff(*folders).to_dict()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (RELEASED / "swept", "swept: holds a sweep, and no run. "),
        (RELEASED / "swept" / "sweep.json", "sweep.json: is a sweep, and no run. "),
        ("absent", "absent: cannot be read "),
        (".", "result.json: cannot be read "),
        ("cut.json", "cut.json: is damaged or not from zigzag-plus: it is no JSON at line 1. Make it again"),
        ("llm/llm.json", "llm.json: is from `zigzag-plus llm`, and no run. "),
        ("llm", "llm.json: is from `zigzag-plus llm`, and no run. "),
        ("a\0b", "is not a path"),
        (3, "of the type int"),
    ],
)
def test_what_is_no_run_is_refused(source, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cut.json").write_text('{"schema_version": 1, "mod')
    Path("llm").mkdir()
    Path("llm/llm.json").write_text('{"schema_version": 1, "tokens_per_second": 20}')
    with pytest.raises(ZigzagPlusError, match=re.escape(words)):
        diff(plain(), source)
