"""How kernels are compiled and where their machine code is kept."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import config, event

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
# Kernels work in memory that their caller owns, so they need no reference counts, which would dominate small calls.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_numba: Any = numba  # its type stubs lack some of these options

# Numba compiles a function anew for each literal or narrow integer that it is passed, unless that is widened first.
widen = cast("Callable[[int], int]", np.int64)


def inner(function: Function) -> Function:
    """Compile a function that only kernels call. Python must not: it has no wrapper, which halves its compile time."""
    return cast("Function", _numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep its code for later runs where a folder can be written."""
    folder = cache_folder()
    settings: Any = config
    users_folder, settings.CACHE_DIR = settings.CACHE_DIR, str(folder)
    try:
        return cast("Function", _numba.njit(cache=folder is not None, **_OPTIONS)(function))
    finally:
        settings.CACHE_DIR = users_folder


def load(compiled: Any, *arguments: object) -> None:
    """Make a kernel ready for arguments like these, without running it."""
    if not compiled.signatures:
        compiled.compile(tuple(_numba.typeof(argument) for argument in arguments))


@cache
def cache_folder() -> Path | None:
    """A folder named after all kernel sources: Numba itself notices a change only in a kernel's own file."""
    sources = [*sorted(_PACKAGE.glob("*/kernels/*.py")), Path(__file__)]
    name = "kernels-" + hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]
    parents = [os.environ.get("NUMBA_CACHE_DIR"), _PACKAGE / "__pycache__"]
    with suppress(RuntimeError):  # raised for an account with no home
        user_cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
        parents.append(Path(user_cache, "zigzag-plus"))
    folders = (Path(parent, name).absolute() for parent in parents if parent)
    return next(filter(_is_writable, folders), None)


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


class _FirstCompilation(event.Listener):
    def __init__(self, announce: Callable[[], None] | None) -> None:
        self.announce = announce

    def on_start(self, _event: object) -> None:
        announce, self.announce = self.announce, None
        if announce:
            announce()

    def on_end(self, _event: object) -> None:
        pass


@contextmanager
def announcing_compilation(announce: Callable[[], None] | None) -> Iterator[None]:
    """Call `announce` once, before the first kernel that has to be compiled instead of loaded."""
    with event.install_listener("numba:compile", _FirstCompilation(announce)):
        yield
