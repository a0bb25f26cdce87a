"""Shows on standard error how far the search is."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock

_COMPILING = "note: compiling the search for this machine. This takes about half a minute, on the first run only."


@dataclass(frozen=True)
class Progress:
    on_solved: Callable[[object], None] | None = None
    on_compile: Callable[[], None] | None = None


def announce_compiling() -> None:
    print(_COMPILING, file=sys.stderr, flush=True)


@contextmanager
def search_progress(total: int, *, shown: bool) -> Iterator[Progress]:
    """The bar is for terminals only; a log gets just the note on compiling."""
    if not shown:
        yield Progress()
    elif not sys.stderr.isatty():
        yield Progress(on_compile=announce_compiling)
    else:
        from tqdm import tqdm

        lock = Lock()
        with tqdm(total=total, desc="Searching distinct layers", unit="layer", leave=False, file=sys.stderr) as bar:

            def advance(_: object) -> None:
                with lock:
                    bar.update()

            yield Progress(advance, lambda: bar.write(_COMPILING, file=sys.stderr))
