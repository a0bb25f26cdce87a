import json
from itertools import islice, product
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from tests.sweep.sweep_cases import ARRAY, SIZE, small
from zigzag_plus import ZigzagPlusError
from zigzag_plus.core.examples import bundled
from zigzag_plus.sweep.grid import Grid
from zigzag_plus.sweep.reader import load_sweep
from zigzag_plus.sweep.schema import sweep_schema

PORT = "memories.dram.ports.rw_port_1.bandwidth_max"


def combinations(data):
    sweep = load_sweep(data)
    grid = Grid(sweep)
    return [
        tuple(each.values.at(at).shown for each, at in zip(sweep.parameters, grid.indices(design), strict=True))
        for design in sorted(grid.designs())
    ]


@pytest.mark.parametrize(
    ("path", "given", "values"),
    [
        (SIZE, {"from": "512 KiB", "to": "2 MiB", "factor": 2}, ["512 KiB", "1 MiB", "2 MiB"]),
        (SIZE, {"from": "1 MiB", "to": "2.25 MiB", "step": "512 KiB"}, ["1 MiB", "1536 KiB", "2 MiB"]),
        ("operational_array.unit_energy", {"from": "0.1", "to": "0.3", "step": "0.1"}, [0.1, 0.2, 0.3]),
        ("operational_array.sizes[0]", {"from": 2, "to": 4}, [2, 3, 4]),
        ("operational_array.sizes.D2", {"from": 1, "to": 4, "factor": 1.2}, [1, 2, 3, 4]),
        ("multipliers.multiplier_energy", "0.5", [0.5]),
        ("precision", ["W=4,I=8", {"W": "2"}, "model"], [{"W": 4, "I": 8}, {"W": 2}, "model"]),
        ("memory_plan", ["on", "off"], [True, False]),
        ("mapping", [None, "weight_stationary"], [None, "weight_stationary"]),
    ],
)
def test_values(path, given, values):
    assert combinations(small({path: given})) == [(value,) for value in values]


def test_the_grid_is_nested_loops_with_what_moves_together_as_one():
    parameters = {"clock_mhz": [1, 2], SIZE: [64, 128, 256], "objective": ["energy", "latency"], PORT: [8, 16]}
    expected = [(a, b, c, d) for (a, d), b, c in product([(1, 8), (2, 16)], parameters[SIZE], parameters["objective"])]
    assert combinations(small(parameters, together=[PORT, "clock_mhz"])) == expected
    assert combinations(small(parameters)) == list(product(*parameters.values()))


def test_a_sample_follows_its_seed_and_grows():
    def drawn(count, seed):
        parameters = {"clock_mhz": {"from": 1, "to": 10}, SIZE: {"from": 1, "to": 10}}
        return combinations(small(parameters, sample={"count": count, "seed": seed}))

    assert drawn(20, 1) == drawn(20, 1) != drawn(20, 2)
    assert set(drawn(20, 1)) < set(drawn(99, 1)) < set(drawn(1000, 1))
    assert [len(set(drawn(count, 1))) for count in (20, 99, 1000)] == [20, 99, 100]
    assert {len(set(column)) for column in zip(*drawn(60, 3), strict=True)} == {10}


def test_a_vast_grid_is_never_written_out():
    parameters = {SIZE: {"from": 1, "to": 10**9}, f"{ARRAY}.0": {"from": 1, "to": 10**6}}
    assert list(islice(Grid(load_sweep(small(parameters))).designs(), 3)) == [0, 1, 2]
    assert len(combinations(small(parameters, sample=5))) == 5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"parameters": {SIZE.replace(".size", "s.size"): [8]}}, f":4: .*matches nothing in tpu_like.*`{SIZE}`"),
        ({"parameters": {SIZE.removeprefix("memories."): [8]}}, f"`{SIZE}`"),
        ({"parameters": {"memories.dram.bandwidth_max": [8]}}, r"`memories.dram.ports.\*.bandwidth_max`"),
        ({"parameters": {"operational_array.sizes.2": [8]}}, "matches nothing"),
        ({"parameters": {"vector_unit.lanes": [8]}}, "matches nothing"),
        ({"parameters": {"objectiv": ["edp"]}}, "`objective`"),
        ({"parameters": {SIZE: ["1 MiB", "2 Mb"]}}, ":6: .*ambiguous"),
        ({"parameters": {SIZE: ["1 MiB", "1024 KiB"]}}, "listed twice"),
        ({"parameters": {SIZE: []}}, "no values"),
        ({"parameters": {SIZE: {"from": "1 MiB", "to": "2 MiB"}}}, "needs a `factor`"),
        ({"parameters": {SIZE: {"from": 8, "to": 16, "stepp": 2}}}, "`step`"),
        ({"parameters": {SIZE: {"from": 8, "to": 16, "step": 0}}}, "above 0"),
        ({"parameters": {SIZE: {"from": 8, "to": 16, "factor": 1}}}, "never grows"),
        ({"parameters": {SIZE: {"from": 16, "to": 8}}}, "Swap"),
        ({"parameters": {ARRAY: [[8, 8]], f"{ARRAY}.D1": [4]}}, "sets this value too"),
        ({"parameters": {ARRAY: [8, 16]}}, "1 value for the 2 axes"),
        ({"parameters": {SIZE: [8, 16], PORT: [8]}, "together": [SIZE, PORT]}, "as many values"),
        ({"parameters": {SIZE: [8]}, "together": [SIZE, "sizes"]}, "not a parameter"),
        ({"parameters": {"objective": ["edp"]}, "objective": "energy"}, "a parameter too"),
        ({"parameters": {key: {"from": 1, "to": 10**9} for key in (SIZE, PORT)}}, "within 10\\^15"),
        ({"limits": {"aera": 1}}, "`area`"),
        ({"rescale": ["buffer"]}, "no memory `buffer`"),
        ({"models": ["small_cnn", "small_cnn"]}, "its own `name`"),
        ({"models": ["resnet81"]}, ":2: .*`resnet18`"),
        ({"accelerator": None}, "missing"),
    ],
)
def test_refusals(tmp_path, changes, message):
    file = tmp_path / "sweep.yaml"
    data = {"models": ["small_cnn"], "parameters": None, "accelerator": "tpu_like"} | changes
    file.write_text(yaml.safe_dump(data, sort_keys=False))
    with pytest.raises(ZigzagPlusError, match=message):
        load_sweep(file)


def test_models_of_one_file_are_named_by_their_sizes():
    models = [{"model": "bert_base", "dims": {"sequence": size}} for size in (8, 16)]
    names = [model.name for model in load_sweep(small({}, models=[*models, "resnet18"])).models]
    assert names == ["bert_base[sequence=8]", "bert_base[sequence=16]", "resnet18"]
    assert len(load_sweep({"accelerator": "tpu_like", "parameters": {"model": ["resnet18", "small_cnn"]}}).models) == 2


def test_the_schema_is_current_and_takes_the_examples():
    root = Path(__file__).parents[2]
    assert json.loads((root / "schemas/sweep.json").read_text()) == sweep_schema()
    validator = Draft202012Validator(sweep_schema())
    blocks = [text.split("```")[0] for text in (root / "docs/sweeps.md").read_text().split("```yaml\n")[1:]]
    for text in [*(path.read_text() for path in bundled("sweeps").values()), *blocks]:
        data = {"models": ["resnet18"], "accelerator": "tpu_like"} | yaml.safe_load(text)
        validator.validate(data)
        sweep = load_sweep(data)
        assert sweep.parameters or sweep.limits or sweep.search
    assert not validator.is_valid({"models": ["resnet18"], "sampel": 3})
