"""A damaged file gets an error that names the place, and never a traceback."""

import io
import json
import sqlite3
from contextlib import closing
from functools import reduce
from operator import getitem

import pytest

from tests.onnx_models import parse
from tests.pinned_segments import fused_convolutions, prefetching_products
from tests.report.test_leakage import LEAKY, MODELS, UNLIKE_ARMS
from tests.sweep.sweep_cases import ARRAY, small
from zigzag_plus import Result, ZigzagPlusError, read_sweep, run, run_sweep
from zigzag_plus.report.remake import remake_report
from zigzag_plus.report.terminal import print_result

ABSENT = object()


@pytest.fixture(scope="module")
def texts():
    sweep = small({ARRAY: [[2, 2], [8, 8]]}, models=MODELS, accelerator=LEAKY)
    documents = {"result.json": run(parse(UNLIKE_ARMS), LEAKY), "sweep.json": run_sweep(sweep, jobs=1)}
    return {name: json.dumps(each.to_dict()) for name, each in documents.items()}


def changed(text, place, value):
    document = json.loads(text)
    parent = reduce(getitem, place[:-1], document)
    if value is ABSENT:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    return json.dumps(document)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("layers", 0, "traffic", 1, "port"), ABSENT, "it lacks `layers[0].traffic[1].port`"),
        (("layers", 0, "traffic", 1, "words"), "many", "`layers[0].traffic[1].words` has a wrong value"),
        (("layers", 0, "kind"), "other", "`layers[0]` has a wrong value"),
        (("totals", "energy_pj"), "inf", "`totals.energy_pj` has a wrong value"),
        (("layers", 0, "traffic", 1, "memory"), "other", "in `layers[0]`, `traffic` names an unknown memory"),
        (("layers", 0, "latency", "stall_cycles"), 1e9, "the parts do not add up to `latency_cycles`"),
        (("layers", 0, "mapping", "temporal", 0, 1), 0, "`mapping` has a loop that is unknown, or has no iterations"),
        (("layers", 0, "tiles", 0), ABSENT, "`tiles`, `memory_fill` and `mapping.cuts` do not agree"),
        (("layers", 0, "branch"), 7, "`layers[0].branch` is none of its `branches`"),
        (("branches", 1), ABSENT, "not pairs of arms"),
        (("totals", "energy_pj"), 1, "its layers do not add up to `totals.energy_pj`"),
    ],
)
def test_the_error_names_the_file_the_place_and_the_fix(texts, tmp_path, place, value, cause):
    (tmp_path / "result.json").write_text(changed(texts["result.json"], place, value))
    with pytest.raises(ZigzagPlusError, match=r"result\.json: is damaged.*`zigzag-plus run --out`") as error:
        Result.load(tmp_path)
    assert cause in str(error.value)


def test_a_field_of_a_later_release_is_passed_over(texts, tmp_path):
    (tmp_path / "result.json").write_text(changed(texts["result.json"], ("layers", 0, "later"), 1))
    assert Result.load(tmp_path).to_dict() == json.loads(texts["result.json"])


def test_a_path_that_holds_no_result(tmp_path):
    for path, words in ((tmp_path, "result.json: cannot be read"), (None, "not a path"), ("a\0", "not a path")):
        with pytest.raises(ZigzagPlusError, match=words):
            Result.load(path)


def test_a_sweep_is_not_called_a_damaged_result(texts, tmp_path):
    (tmp_path / "sweep.json").write_text(texts["sweep.json"])
    with pytest.raises(ZigzagPlusError, match=r"is a sweep.*read_sweep"):
        Result.load(tmp_path / "sweep.json")


def test_a_negative_figure_of_a_sweep_is_named(texts, tmp_path):
    (tmp_path / "sweep.json").write_text(changed(texts["sweep.json"], ("points", 0, "total_energy_pj"), -1))
    with pytest.raises(ZigzagPlusError, match=r"`points\[0\].total_energy_pj` has a wrong value"):
        remake_report(tmp_path)


def places(value, place=()):
    """Every field, in the first item of each list."""
    for key in value if isinstance(value, dict) else range(min(len(value), 1)) if isinstance(value, list) else ():
        yield (*place, key)
        yield from places(value[key], (*place, key))


@pytest.mark.parametrize("name", ["result.json", "sweep.json"])
def test_any_damaged_field_gives_a_page_or_an_error(texts, tmp_path, monkeypatch, name):
    # The templates take long, and show only what the figures and tables have computed.
    for module in ("run_page", "sweep_page"):
        monkeypatch.setattr(f"zigzag_plus.report.{module}.render", lambda *_, **__: "")
    monkeypatch.setattr("zigzag_plus.report.remake.write_files", lambda *_: None)
    errors = []
    for at, place in enumerate(places(json.loads(texts[name]))):
        for value in (ABSENT, ("other", 0, -1, None, [])[at % 5]):
            (tmp_path / name).write_text(changed(texts[name], place, value))
            try:
                remake_report(tmp_path)
            except ZigzagPlusError as error:
                errors.append(str(error))
    assert len(errors) > 100
    assert all(f"{name}: is damaged" in error for error in errors)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("segments", 1), ABSENT, "`segments` do not list each costed layer once, in order"),
        (("segments", 0, "layers", 0), "other", "`segments` do not list each costed layer once, in order"),
        (("segments", 1, "latency_cycles"), 1, "in `segments[1]`, its layers do not add up to `latency_cycles`"),
        (("segments", 0, "resources", 0, "resource"), "other", "names an unknown resource"),
        (("segments", 0, "epilogues", 0), "pool", "`epilogues` names a layer that follows none of its layers"),
        (("segments", 0, "loops", 0, "spans", 0, "layer"), "pool", "`loops[0]` encloses no layer, or one of another"),
        (("segments", 0, "loops", 0, "iterations"), 0, "`loops[0]` has no iterations"),
        (("segments", 0, "buffers", 1, "memory"), "other", "`buffers[1]` names an unknown memory"),
        (("segments", 0, "buffers", 1, "depth"), 2, "a depth that its loops do not have"),
        (("layers", 0, "tile", "OY"), ABSENT, "in `layers[0]`, `tile` does not give each loop a size"),
    ],
)
def test_a_damaged_segment_is_named(tmp_path, place, value, cause):
    (tmp_path / "result.json").write_text(changed(json.dumps(fused_convolutions().to_dict()), place, value))
    with pytest.raises(ZigzagPlusError, match=r"result\.json: is damaged") as error:
        Result.load(tmp_path)
    assert cause in str(error.value)


@pytest.mark.parametrize(("result", "at"), [(fused_convolutions, 0), (prefetching_products, 1)])
def test_any_damaged_field_of_a_segment_gives_reports_or_an_error(tmp_path, monkeypatch, result, at):
    monkeypatch.setattr("zigzag_plus.report.run_page.render", lambda *_, **__: "")
    document, errors = result().to_dict(), []
    for place in (*places(document["segments"][at], ("segments", at)), *places(document["floor"], ("floor",))):
        for value in (ABSENT, "other", 0, -1, []):
            (tmp_path / "result.json").write_text(changed(json.dumps(document), place, value))
            try:
                remake_report(tmp_path)
                print_result(Result.load(tmp_path), None, io.StringIO())
            except ZigzagPlusError as error:
                errors.append(str(error))
    assert len(errors) > 60
    assert all("result.json: is damaged" in error for error in errors)


def test_a_result_from_before_segments_still_has_reports(tmp_path):
    document = prefetching_products().to_dict()
    for part, keys in (("inputs", ("fusion", "prefetch")), ("hardware", ("fuses", "prefetches"))):
        document[part] = {key: value for key, value in document[part].items() if key not in keys}
    del document["segments"], document["floor"]
    (tmp_path / "result.json").write_text(json.dumps(document))
    page = remake_report(tmp_path).read_text()
    assert ("no fusion or prefetching" in page, 'id="segments"' in page, "<dt>Floor" in page) == (True, False, False)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [each["name"] for each in events if each["ph"] == "X"] == ["long", "wide"]


def test_a_store_whose_row_is_garbled(tmp_path):
    run_sweep(small({}), tmp_path, jobs=1)
    with closing(sqlite3.connect(tmp_path / "sweep.sqlite")) as store, store:
        store.execute("UPDATE points SET row = substr(row, 1, 20)")
    with pytest.raises(ZigzagPlusError, match=r"sweep\.sqlite: damaged"):
        read_sweep(tmp_path)
