import json
from pathlib import Path

import onnx
import pytest

import zigzag_plus
from tests.made_up_sweep import made_up_sweep
from tests.onnx_models import product_chain


@pytest.fixture(scope="module")
def document():
    return zigzag_plus.run(product_chain("ab"), "tpu_like").to_dict()


def test_the_page_of_a_run_is_made_again_from_its_json_alone(command):
    assert command("run", "--model", "early_exit", "--accelerator", "tpu_like", "--out", "out")[0] == 0
    page = Path("out/report.html")
    first, trace = page.read_bytes(), Path("out/trace.json").read_bytes()
    for name in ("report.html", "layers.csv", "mapping.yaml", "trace.json"):
        Path("out", name).unlink()
    assert command("report", "out") == (0, f"{page}\n", "")
    assert (page.read_bytes(), Path("out/trace.json").read_bytes()) == (first, trace)


def test_the_json_of_a_sweep_is_enough(command):
    Path("sweep.json").write_text(json.dumps(made_up_sweep()))
    assert command("report", ".")[0] == 0
    assert "made_up: a sweep of chip" in Path("report.html").read_text()
    assert not Path("trace.json").exists()


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda text: text[:200], "no JSON at line 1"),
        (lambda text: "", "no JSON"),
        (lambda text: "[" * 100_000, "no JSON"),
        (lambda text: "[]", "schema_version"),
        (lambda text: text.replace('"schema_version": 1', '"schema_version": 2'), "Upgrade zigzag-plus"),
        (lambda text: text.replace('"hardware"', '"other"'), "lacks `hardware`"),
        (lambda text: text.replace('"branch": 0', '"branch": []'), "`layers[0].branch` has a wrong value"),
        (lambda text: text.replace('"mapped"', '"free"', 1), "do not add up"),
        (lambda text: text.replace('"ops": 0', '"ops": NaN'), "holds NaN"),
    ],
)
def test_a_file_that_cannot_be_used_leaves_the_page_alone(command, document, damage, expected):
    Path("result.json").write_text(damage(json.dumps(document)))
    Path("report.html").write_text("old")
    status, out, err = command("report", ".")
    assert (status, out, Path("report.html").read_text()) == (1, "", "old")
    assert err.startswith("error: result.json: ")
    assert expected in err


@pytest.mark.parametrize(
    ("folder", "expected"), [("absent", "no such folder"), ("file", "is a file"), (".", "has no result.json")]
)
def test_a_folder_without_results(command, folder, expected):
    Path("file").touch()
    status, _, err = command("report", folder)
    assert (status, expected in err) == (1, True)


def test_the_page_of_a_sweep_is_made_again_from_its_store_alone(command, document):
    onnx.save(product_chain("ab"), "net.onnx")
    parameters = {
        f"memories.{document['hardware']['memories'][-2]['name']}.size": ["1 bit", "1 MiB", "2 MiB"],
        "clock_mhz": [100, 200],
    }
    Path("mine.yaml").write_text(
        json.dumps({"models": ["net.onnx"], "accelerator": "tpu_like", "parameters": parameters})
    )
    assert command("sweep", "mine.yaml", "--out", "out", "--jobs", "1")[0] == 0
    page = Path("out/report.html")
    first = page.read_bytes()
    assert all(words in first.decode() for words in ("4 feasible, 2 infeasible", "Latency (\\u00b5s)", "effect-2"))
    page.unlink()
    Path("out/sweep.json").unlink()
    assert command("report", "out")[0] == 0
    assert page.read_bytes() == first
    Path("out/sweep.sqlite").write_text("not a store" * 100)
    status, _, err = command("report", "out")
    assert (status, "sweep.sqlite" in err, "bug" in err) == (1, True, False)
