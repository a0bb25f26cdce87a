"""Makes the page again from what a run or a sweep left in a folder."""

import json
from collections.abc import Callable
from math import fsum, isclose
from pathlib import Path
from typing import NoReturn

import jinja2

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.files import write_atomically
from zigzag_plus.report.html import report_html
from zigzag_plus.report.run_document import Plain, Run
from zigzag_plus.report.sweep_html import sweep_html

_RUN, _STORE, _SWEEP = "result.json", "sweep.sqlite", "sweep.json"
_SCHEMA_VERSION = 1
# How a document with a field that is missing, or of another type, fails to render.
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, StopIteration, jinja2.UndefinedError)


def remake_report(folder: Path) -> Path:
    """Returns the path of the page."""
    source = _source(folder)
    render: Callable[[Plain], str] = report_html if source.name == _RUN else sweep_html
    try:
        document = _read_store(folder) if source.name == _STORE else _read_json(source)
        if source.name == _RUN and not _adds_up(Run(document)):
            _refuse(source, "its layers do not add up to its totals")
        page = render(document)
    except _MISSHAPEN as error:
        _refuse(
            source, f"it lacks {error}" if isinstance(error, KeyError) else "a field is missing or has a wrong value"
        )
    write_atomically(folder / "report.html", page)
    return folder / "report.html"


def _adds_up(run: Run) -> bool:
    sums = {
        "energy_pj": fsum([*run.memory_energy.values(), *run.compute_energy.values()]),
        "latency_cycles": fsum(run.cycles_by_cause.values()),
    }
    return all(isclose(value, run.totals[figure], rel_tol=1e-6) for figure, value in sums.items())


def _source(folder: Path) -> Path:
    """A sweep's store is ahead of its JSON. Of a run and a sweep in one folder, the later one counts."""
    try:
        if not folder.is_dir():
            cause = "is a file" if folder.exists() else "no such folder"
            raise ZigzagPlusError(f"{folder}: {cause}. Give the folder that `--out` of a run or a sweep named.")
        found = [folder / name for name in (_RUN, _STORE if (folder / _STORE).exists() else _SWEEP)]
        if found := [path for path in found if path.is_file()]:
            return max(found, key=lambda path: path.stat().st_mtime)
    except OSError as error:
        raise ZigzagPlusError(f"{folder}: cannot be read ({error.strerror}). Check its path and rights.") from None
    raise ZigzagPlusError(
        f"{folder}: has no {_RUN}, {_STORE} or {_SWEEP}. Fill it with `zigzag-plus run --out` or `sweep --out`."
    )


def _read_store(folder: Path) -> Plain:
    from zigzag_plus.report.sweep_folder import MOST_PLOTTED
    from zigzag_plus.sweep.result import read_sweep

    return read_sweep(folder).to_dict(MOST_PLOTTED)


def _read_json(path: Path) -> Plain:
    try:
        document = json.loads(path.read_bytes(), parse_constant=lambda word: _refuse(path, f"it holds {word}"))
    except OSError as error:
        raise ZigzagPlusError(f"{path}: cannot be read ({error.strerror}). Check its rights.") from None
    except json.JSONDecodeError as error:
        _refuse(path, f"it is no JSON at line {error.lineno}")
    except (ValueError, RecursionError):
        _refuse(path, "it is no JSON")
    version = document.get("schema_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        _refuse(path, "it has no valid `schema_version`")
    if version > _SCHEMA_VERSION:
        raise ZigzagPlusError(
            f"{path}: has schema version {version}, and this zigzag-plus reads version {_SCHEMA_VERSION}. "
            "Upgrade zigzag-plus."
        )
    return dict(document)


def _refuse(path: Path, cause: str) -> NoReturn:
    command = "run" if path.name == _RUN else "sweep"
    raise ZigzagPlusError(
        f"{path}: is damaged or not from zigzag-plus: {cause}. Make it again with `zigzag-plus {command} --out`."
    ) from None
