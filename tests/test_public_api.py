import inspect
import re
import runpy
from importlib import import_module
from pathlib import Path

import pytest

import zigzag_plus

ROOT = Path(__file__).parents[1]


def test_the_public_names():
    names = ["Context", "Diagnostic", "Key", "Pipeline", "Result", "Stage", "ZigzagPlusError", "keys", "run"]
    assert zigzag_plus.__all__ == names
    assert all(getattr(zigzag_plus, name) for name in names)
    assert zigzag_plus.keys.__all__ == ["MODEL", "RESULT", "SHAPED_MODEL"]
    assert not hasattr(zigzag_plus, "solve_all")


@pytest.mark.parametrize(
    ("package", "names"),
    [
        ("graph", "OptionalInfo SequenceInfo ShapesContext TensorInfo register_shape_rule save_model unroll_branches"),
        ("workload.lowering", "LoweringError register_lowering"),
    ],
)
def test_the_public_names_of_the_packages(package, names):
    module = import_module(f"zigzag_plus.{package}")
    assert module.__all__ == names.split()
    assert all(getattr(module, name) for name in module.__all__)


def test_the_arguments_of_run():
    assert " ".join(inspect.signature(zigzag_plus.run).parameters) == (
        "model accelerator mapping objective dims input_shapes input_values "
        "memory_plan keep_weights precision branch_prob mixed even strict jobs progress"
    )


PAGES = "".join((ROOT / "docs" / page).read_text() for page in ("python.md", "branches.md"))


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", PAGES, re.DOTALL))
def test_the_documented_examples_print_what_they_say(code, capsys):
    exec(code, {"__name__": "example"})
    assert capsys.readouterr().out.splitlines() == re.findall(r"# prints: (.*)", code)


def test_the_bundled_model_is_what_its_script_makes():
    made = runpy.run_path(str(ROOT / "inputs/make_resnet18.py"))["make_resnet18"]()
    assert made.SerializeToString() == (ROOT / "inputs/resnet18.onnx").read_bytes()
