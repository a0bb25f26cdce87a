import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from zigzag_plus.core.examples import bundled

SCHEMAS = Path(__file__).resolve().parents[2] / "schemas"
FOLDERS = {"accelerator": "hardware", "mapping": "mappings", "workload": "inputs"}


def mistakes(kind, text):
    validator = Draft202012Validator(json.loads((SCHEMAS / f"{kind}.json").read_text()))
    return [error.message for error in validator.iter_errors(yaml.safe_load(text))]


@pytest.mark.parametrize("kind", [*FOLDERS, "result", "llm"])
def test_the_committed_schema_is_current(command, kind):
    status, out, _ = command("schema", kind)
    Draft202012Validator.check_schema(json.loads(out))
    committed = json.loads((SCHEMAS / f"{kind}.json").read_text())
    assert (status, json.loads(out)) == (0, committed), f"run: zigzag-plus schema {kind} > schemas/{kind}.json"


@pytest.mark.parametrize("kind", FOLDERS)
def test_examples_are_valid(kind):
    found = [mistakes(kind, path.read_text()) for path in bundled(FOLDERS[kind]).values() if path.suffix == ".yaml"]
    assert found
    assert not any(found)


def test_zigzag_s_files_are_valid(zigzag_inputs):
    for kind, folder in (("accelerator", "hardware"), ("mapping", "mapping")):
        for path in (zigzag_inputs / folder).glob("*.yaml"):
            assert mistakes(kind, path.read_text()) == [], path


def test_older_files_are_valid(shared_data):
    for path in (shared_data / "zigzag-files").glob("*.yaml"):
        found = mistakes("accelerator" if path.name.startswith("hw") else "mapping", path.read_text())
        assert bool(found) == (path.stem == "hw_cimp"), path


SHORT = """
operational_array: {dimensions: [D1], sizes: [4], unit_energy: 5e-2}
memories:
  top: {size: 2 MiB, r_cost: 1, w_cost: 1, bandwidth: 64, operands: [I1, i2, O], served_dimensions: D1}
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2 MiB", "0"),
        ("2 MiB", "2 Mb"),
        ("r_cost: 1", "r_cost: -1"),
        ("bandwidth: 64,", ""),
        ("w_cost", "w_cots"),
        ("i2", "W"),
    ],
)
def test_an_editor_would_flag_mistakes(old, new):
    assert mistakes("accelerator", SHORT) == []
    assert mistakes("accelerator", SHORT.replace(old, new))
