"""`run_sweep`: fills a folder's store, and writes the files that people read beside it."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from zigzag_plus.core.diagnostics import Diagnostic
from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.pipeline import options
from zigzag_plus.pipeline.pipeline import Pipeline
from zigzag_plus.report.sweep_csv import sweep_csv
from zigzag_plus.sweep.plan import Sweep
from zigzag_plus.sweep.reader import load_sweep
from zigzag_plus.sweep.result import SweepResult, read_sweep
from zigzag_plus.sweep.runner import fill_store
from zigzag_plus.sweep.store import STORE_NAME, explaining, open_store

MOST_PLOTTED = 20_000


def run_sweep(
    sweep: object,
    out: str | os.PathLike[str] | None = None,
    *,
    pipeline: Pipeline | None = None,
    jobs: int | None = None,
    scheduler: object = None,
    progress: bool = False,
) -> SweepResult:
    """Run every point of `sweep`: a path, the name of a bundled example, or what its YAML would load as.

    `out` is the folder of `zigzag-plus sweep --out`, in which the same call resumes; without it nothing is kept.
    `jobs` is a number of processes, by default one per core, and `scheduler` is the address of a Dask scheduler, or a
    Dask client or cluster. Every refusal is a `ZigzagPlusError`.
    """
    if not isinstance(pipeline, Pipeline | None):
        raise ZigzagPlusError(f"pipeline: {pipeline!r} is not a pipeline. Start from zigzag_plus.Pipeline.default().")
    if not isinstance(out, str | os.PathLike | None) or "\0" in str(out):
        raise ZigzagPlusError(f"out: {out!r} is not a folder. Give a path.")
    if jobs is not None and scheduler is not None:
        raise ZigzagPlusError("`jobs` counts local processes, and a cluster has its own. Give only one of the two.")
    jobs, progress = options.check_jobs(jobs), options.check_flag("progress", progress)
    if out is not None:
        return sweep_into(load_sweep(sweep), Path(out), pipeline, jobs, scheduler, progress=progress)
    with tempfile.TemporaryDirectory(prefix="zigzag-plus-") as folder:
        return sweep_into(load_sweep(sweep), Path(folder), pipeline, jobs, scheduler, progress=progress, exports=False)


def sweep_into(
    sweep: Sweep,
    folder: Path,
    pipeline: Pipeline | None,
    jobs: int | None,
    scheduler: object,
    *,
    progress: bool,
    exports: bool = True,
    on_start: Callable[[list[Diagnostic]], None] | None = None,
) -> SweepResult:
    """`on_start` gets what is known to be amiss before the first point runs."""
    _check_folder(folder, sweep.files)

    def start(diagnostics: list[Diagnostic]) -> None:
        # They would pass for the results of this sweep, should it be stopped.
        with explaining(folder):
            for name in _FILES:
                (folder / name).unlink(missing_ok=True)
        if on_start:
            on_start(diagnostics)

    with ExitStack() as held:
        # It stays locked until the files are written.
        opened = partial(held.enter_context, open_store(folder))
        pipeline = pipeline or Pipeline.default()
        fill_store(sweep, opened, pipeline, jobs=jobs, scheduler=scheduler, progress=progress, on_start=start)
        result = read_sweep(folder)
        for name, render in _FILES.items() if exports else ():
            _write(folder / name, render(result))
    return result


def sweep_json(result: SweepResult) -> Iterator[str]:
    """`result.to_dict()` in pieces, a point a line."""
    yield json.dumps(result.summary(), indent=2).removesuffix("\n}")
    for key, rows in (("points", result.points()), ("designs", result.designs())):
        yield f',\n  "{key}": ['
        for number, row in enumerate(rows):
            yield f"{',' * bool(number)}\n    {json.dumps(row)}"
        yield "\n  ]"
    yield "\n}\n"


def _report(result: SweepResult) -> Iterator[str]:
    from zigzag_plus.report.sweep_html import sweep_html

    yield sweep_html(result.to_dict(MOST_PLOTTED))


_FILES = {"sweep.json": sweep_json, "points.csv": sweep_csv, "report.html": _report}


def _check_folder(folder: Path, inputs: Iterable[Path]) -> None:
    try:
        if os.path.lexists(folder) and not folder.is_dir():
            raise ZigzagPlusError(f"--out {folder}: this is not a folder. Choose another path.")
        for target in (folder.resolve() / name for name in (*_FILES, STORE_NAME)):
            if target.is_dir():
                raise ZigzagPlusError(f"--out {folder}: {target} is a folder. Remove it, or choose another path.")
            if target.exists() and any(target.samefile(path) for path in inputs):
                raise ZigzagPlusError(
                    f"--out {folder}: this would overwrite the input {target.name}. Choose another folder."
                )
        if (folder / "result.json").exists() and not (folder / STORE_NAME).exists():
            raise ZigzagPlusError(
                f"--out {folder}: this holds a run, whose report would be lost. Choose another folder."
            )
    except (OSError, RuntimeError) as error:
        raise ZigzagPlusError(f"--out {folder}: cannot be used ({error}). Choose another path.") from None


def _write(path: Path, pieces: Iterable[str]) -> None:
    """The folder is locked, so the draft can have one name, and a kill leaves no pile of them."""
    draft = path.with_name(f".{path.name}.tmp")
    try:
        with explaining(path):
            draft.unlink(missing_ok=True)
            with draft.open("x", encoding="utf-8", newline="") as file:
                file.writelines(pieces)
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
