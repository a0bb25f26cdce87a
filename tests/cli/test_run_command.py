import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import onnx
import pytest

import zigzag_plus
from tests.branching_models import Nest
from tests.onnx_models import one_node, parse, product_chain

RESNET = ("run", "--model", "resnet18", "--accelerator", "tpu_like")


def test_the_table(command, tmp_path):
    status, out, err = command(*RESNET)
    assert status == 0
    for expected in ("layer4.1.conv2", "maxpool", "Total: ", "1,814,073,344 MACs", "parallel for", "holds W"):
        assert expected in out
    assert out.count("Mapping of") == 1
    assert "partial" not in out + err
    assert not list(tmp_path.iterdir())


def test_chosen_mappings_are_shown(command):
    assert "Mapping of fc\n" in command(*RESNET, "--show-mapping", "fc")[1]
    assert command(*RESNET, "--show-all-mappings")[1].count("Mapping of") == 21


def test_json_is_what_python_gives(command):
    onnx.save(one_node("MatMul", ["N", "S", 16], [16, 8]), "net.onnx")
    options = "--dim S=5 --input-shape x1=16x4 --precision W=4 --objective latency --memory-plan off --mixed --even"
    _, out, _ = command("run", "--model", "net.onnx", "--accelerator", "tpu_like", "--json", *options.split())
    flags = {"precision": {"W": 4}, "memory_plan": False, "mixed": True, "even": True}
    expected = zigzag_plus.run("net.onnx", "tpu_like", None, "latency", {"S": 5}, {"x1": [16, 4]}, **flags)
    assert json.loads(out) == expected.to_dict()
    assert expected.totals.macs == 5 * 16 * 4


@pytest.mark.parametrize(
    ("options", "expected"), [("", (True, True)), ("--fusion off", (False, True)), ("--prefetch off", (True, False))]
)
def test_fusion_and_prefetching_are_switched_off_one_by_one(command, options, expected):
    _, out, _ = command("run", "small_cnn", "--accelerator", "tpu_like", "--json", *options.split())
    inputs = json.loads(out)["inputs"]
    assert (inputs["fusion"], inputs["prefetch"]) == expected


@pytest.mark.parametrize("model", ["resnet18", "odd.onnx"])
def test_the_written_mapping_reproduces_the_result(command, model):
    onnx.save(product_chain(["default", "MatMul", "a", "a", "", "007", " x: [y\n"]), "odd.onnx")
    arguments = ("run", "--model", model, "--accelerator", "tpu_like", "--json")
    first = json.loads(command(*arguments, "--out", "a/b")[1])
    files = {"result.json", "layers.csv", "mapping.yaml", "trace.json", "report.html"}
    assert {path.name for path in Path("a/b").iterdir()} == files
    assert json.loads(Path("a/b/result.json").read_text()) == first
    second = json.loads(command(*arguments, "--mapping", "a/b/mapping.yaml", "--objective", "energy")[1])
    assert (second["totals"], second["diagnostics"]) == (first["totals"], first["diagnostics"])
    assert [layer.get("mapping") for layer in second["layers"]] == [layer.get("mapping") for layer in first["layers"]]


def test_the_written_mapping_reproduces_branches_repeats_and_an_entrys_precision(command):
    onnx.save(Nest(1, loops=True).model, "net.onnx")
    Path("mine.yaml").write_text("- {name: MatMul, operand_precision: {W: 4}}\n")
    arguments = ("run", "--model", "net.onnx", "--accelerator", "tpu_like", "--json", "--branch-prob", "if4=.25")
    first = json.loads(command(*arguments, "--mapping", "mine.yaml", "--out", "out")[1])
    second = json.loads(command(*arguments, "--mapping", "out/mapping.yaml")[1])
    mapped = [layer for layer in second["layers"] if layer["kind"] == "mapped"]
    assert {layer["workload"]["operand_precision"]["W"] for layer in mapped} == {4}
    assert (first["branches"][0]["probability"], max(layer["repeats"] for layer in mapped) > 1) == (0.25, True)
    assert all(second[key] == first[key] for key in ("totals", "branches", "paths"))


def test_input_values_bind_a_size_and_a_condition(command):
    model = parse("""g (float[24] x, int64[2] size, bool go, float[6, 5] w) => (float[?, ?] y) {
        rows = Reshape(x, size)
        y = If (go) <then_branch = t () => (float[?, ?] t) { t = Neg(rows) },
                     else_branch = e () => (float[?, ?] t) { t = MatMul(rows, w) }>
    }""")
    onnx.save(model, "net.onnx")
    arguments = ("run", "--model", "net.onnx", "--accelerator", "tpu_like", "--json", "--input-shape", "go=")
    for go, macs in (("false", 120), ("0", 120), ("True", 0)):
        result = json.loads(command(*arguments, "--input-value", "size=-1,6", "--input-value", f"go={go}")[1])
        assert (result["totals"]["macs"], result["branches"]) == (macs, [])


def test_a_model_with_nothing_to_map_is_reported(command):
    onnx.save(one_node("Relu", [2, 2]), "net.onnx")
    status, out, _ = command("run", "--model", "net.onnx", "--accelerator", "tpu_like", "--out", "out")
    assert (status, "Nodes: 1 streamed" in out, "Total: " in out) == (0, True, True)
    assert "Bottleneck" in Path("out/report.html").read_text()


def test_a_node_that_is_not_costed_makes_the_totals_partial(command):
    model = one_node("Relu", [2, 2])
    model.graph.node[0].op_type, model.graph.node[0].domain = "Mystery", "acme"
    model.opset_import.add(domain="acme", version=1)
    onnx.save(model, "net.onnx")
    arguments = ("run", "--model", "net.onnx", "--accelerator", "tpu_like")
    status, out, err = command(*arguments, "--out", "out")
    assert (status, "Total (partial)" in out, "1 Mystery" in out) == (0, True, True)
    assert "the totals are partial" in err
    assert "partial" in Path("out/report.html").read_text()
    status, out, err = command(*arguments, "--strict")
    assert (status, out, "not costed" in err) == (1, "", True)


@pytest.mark.parametrize(("out", "name"), [(".", "mapping.yaml"), ("new/..", "mapping.yaml"), (".", "trace.json")])
def test_out_never_overwrites_an_input(command, out, name):
    Path(name).write_text("- name: default\n")
    status, _, err = command(*RESNET, "--mapping", name, "--out", out)
    assert (status, "an input of this run" in err) == (1, True)
    assert Path(name).read_text() == "- name: default\n"


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (("--dim", "batch=2"), 1, "no input has a dimension"),
        (("--mapping", "absent.yaml"), 1, "no such file"),
        (("--out", "file/below"), 1, "not a folder"),
        (("--show-mapping", "conv"), 1, "Did you mean `conv1`"),
        (("--objective", "speed"), 2, "--objective"),
        (("--jobs", "0"), 2, "--jobs"),
        (("--dim", "batch"), 2, "batch=4"),
        (("--dim", "a=1", "--dim", "a=2"), 2, "twice"),
        (("--input-shape", "image=1x"), 2, "1x3x224x224"),
        (("--input-value", "image=one"), 2, "sample_rate=16000"),
        (("--branch-prob", "exit=1.5"), 2, "0 to 1"),
        (("--branch-prob", "exit=0.5"), 1, "no costed `If`"),
        (("--precision", "8"), 2, "W=4"),
        (("--json", "--show-all-mappings"), 2, "--json"),
    ],
)
def test_refusals(command, arguments, status, expected):
    Path("file").touch()
    code, out, err = command(*RESNET, *arguments)
    assert (code, out) == (status, "")
    assert expected in err


def test_version(command):
    assert command("--version")[:2] == (0, f"zigzag-plus {version('zigzag-plus')}\n")


def imported_by(*arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(zigzag_plus.__file__).parents[1])}
    command = [sys.executable, "-X", "importtime", "-m", "zigzag_plus", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    modules = imported_by("run", "--help")
    assert "typer" in modules
    assert not modules & {"onnx", "numba", "numpy", "networkx", "plotly"}


def test_a_workload_file_needs_no_onnx(tmp_path):
    entry = zigzag_plus.run(product_chain(["a"]), "tpu_like").to_dict()["layers"][0]["workload"]
    (tmp_path / "net.yaml").write_text(json.dumps([entry | {"id": 0}]))
    modules = imported_by("run", "--model", str(tmp_path / "net.yaml"), "--accelerator", "tpu_like")
    assert "numba" in modules
    assert not modules & {"onnx", "plotly", "jinja2"}


def test_ctrl_c_in_a_callback_from_c_stops_the_command():
    code = """
import ctypes, signal
from zigzag_plus.cli import main

main.app = lambda **_: (ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))(), print("carried on"))
signal.signal(signal.SIGINT, signal.default_int_handler)
main.main()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "\n")
