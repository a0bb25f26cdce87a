import subprocess
import sys

import pytest

from zigzag_plus.core.deferred import import_deferring


@pytest.fixture
def modules(tmp_path, monkeypatch):
    (tmp_path / "slow_one").mkdir()
    (tmp_path / "slow_one/__init__.py").write_text("VALUE = 7")
    (tmp_path / "slow_one/part.py").write_text("VALUE = 8")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in ("slow_one", "slow_one.part", "its_user"):
        sys.modules.pop(name, None)


def test_the_slow_module_is_imported_when_it_is_used(modules):
    (modules / "its_user.py").write_text("import slow_one")
    import_deferring("its_user", "slow_one")
    assert "slow_one" not in sys.modules
    assert sys.modules["its_user"].slow_one.VALUE == sys.modules["slow_one"].VALUE == 7


@pytest.mark.parametrize(
    ("source", "value"), [("from slow_one import VALUE", 7), ("from slow_one.part import VALUE", 8)]
)
def test_a_module_that_needs_it_at_once_still_imports(modules, source, value):
    (modules / "its_user.py").write_text(source)
    import_deferring("its_user", "slow_one")
    assert value == sys.modules["its_user"].VALUE


def test_a_run_at_fixed_sizes_needs_neither_sympy_nor_networkx_and_both_work_afterwards():
    script = """
import sys, zigzag_plus
zigzag_plus.run("resnet18", "tpu_like", "weight_stationary", memory_plan=False)
assert not {"sympy", "networkx"} & sys.modules.keys()
import onnx_ir, sympy
assert (onnx_ir.SymbolicDim("n") + 1).evaluate({"n": 2}) == 3
assert onnx_ir.SymbolicDim(sympy.Symbol("n")).value == "n"
"""
    subprocess.run([sys.executable, "-c", script], check=True)
