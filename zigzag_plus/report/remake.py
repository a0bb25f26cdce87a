"""Makes the page, and a run's trace, again from what a run or a sweep left in a folder."""

from pathlib import Path

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.files import write_files
from zigzag_plus.report.run_files import TRACE_FILE
from zigzag_plus.report.run_page import run_page
from zigzag_plus.report.sweep_files import MOST_PLOTTED, SWEEP_FILE
from zigzag_plus.report.sweep_page import sweep_page
from zigzag_plus.report.trace import trace_json
from zigzag_plus.results.result import RESULT_FILE, Result
from zigzag_plus.sweep.result import load_sweep_document, read_sweep
from zigzag_plus.sweep.store import STORE_NAME


def remake_report(folder: Path) -> Path:
    """Write the folder's `report.html` anew, and return its path. A run also gets its `trace.json`."""
    source, others = _source(folder), {}
    if source.name == RESULT_FILE:
        result = Result.load(source)
        page, others = run_page(result), {folder / TRACE_FILE: trace_json(result)}
    elif source.name == STORE_NAME:
        page = sweep_page(read_sweep(folder).document(MOST_PLOTTED))
    else:
        page = sweep_page(load_sweep_document(source))
    write_files({**others, folder / "report.html": page})
    return folder / "report.html"


def _source(folder: Path) -> Path:
    """A sweep's store is ahead of its JSON. Of a run and a sweep in one folder, the later one counts."""
    try:
        if not folder.is_dir():
            cause = "is a file" if folder.exists() else "no such folder"
            raise ZigzagPlusError(f"{folder}: {cause}. Give the folder that `--out` of a run or a sweep named.")
        found = [folder / name for name in (RESULT_FILE, STORE_NAME if (folder / STORE_NAME).exists() else SWEEP_FILE)]
        if found := [path for path in found if path.is_file()]:
            return max(found, key=lambda path: path.stat().st_mtime)
    except OSError as error:
        raise ZigzagPlusError(f"{folder}: cannot be read ({error.strerror}). Check its path and rights.") from None
    raise ZigzagPlusError(
        f"{folder}: has no {RESULT_FILE}, {STORE_NAME} or {SWEEP_FILE}. "
        "Fill it with `zigzag-plus run --out` or `sweep --out`."
    )
