"""How kernels are compiled and where their machine code is kept."""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba.core import event
from numba.core.caching import NullCache
from numba.core.runtime.nrt import rtsys

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.files import write_atomically

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
# Kernels work in memory that their caller owns, so they need no reference counts, which would dominate small calls.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_numba: Any = numba  # its type stubs lack some of these options

# Numba compiles a function anew for each literal or narrow integer that it is passed, unless that is widened first.
widen = cast("Callable[[int], int]", np.int64)


def inner(function: Function) -> Function:
    """Compile a function that only kernels call. Python must not: it has machine code only as a part of them."""
    return cast("Function", _numba.njit(no_cpython_wrapper=True, pipeline_class=_InnerCompiler, **_OPTIONS)(function))


class _InnerLibrary(_numba.core.codegen.JITCodeLibrary):  # type: ignore[misc]
    """The LLVM code of an inner function, which only the kernels that link it optimise and translate.

    Numba would do both for each function with all that it calls, which is a third of the compile time.
    """

    _final_module: Any

    def _optimize_final_module(self) -> None:
        code = self._shared_module = self._final_module
        for function in code.functions:
            if not function.is_declaration:
                function.linkage = "linkonce_odr"
        # All that Numba looks up in the machine code is each function's environment.
        environments = (str(variable) for variable in code.global_variables if "NumbaEnv" in variable.name)
        self._final_module = _numba.core.codegen.ll.parse_assembly("\n".join(environments))


class _Arguments(tuple[Any, ...]):
    """A function's argument types. Numba describes them before each pass, which is slow for large records."""

    def __repr__(self) -> str:
        return "..."


class _InnerCompiler(_numba.core.compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _InnerLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.args = _Arguments(self.state.args)
        return super().define_pipelines()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep its code for later runs where a folder can be written."""
    compiled = _numba.njit(**_OPTIONS)(function)
    if folder := cache_folder():
        compiled._cache = _CheckedCache(function, folder)
    return cast("Function", compiled)


class _CheckedCache(NullCache):
    """Keeps each compiled kernel in one file with a checksum, and treats a damaged file as a missing one.

    Numba's own cache has no checksum, so it would run damaged machine code. It also fails on a full disk, and its
    index can point one processor to the code of another when both write at once.
    """

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        self._function, self._folder = function, folder

    def load_overload(self, sig: object, target_context: Any) -> Any:
        path = self._path(sig)
        try:
            checksum, _, code = path.read_bytes().partition(b"\n")
        except OSError:
            return None
        if checksum != _checksum(path, code):
            return None
        # Numba's cache would `refresh` the context, which imports much of the compiler. Machine code needs only this.
        rtsys.initialize(target_context)
        return _numba.core.compiler.CompileResult._rebuild(target_context, *pickle.loads(code))

    def save_overload(self, sig: object, cres: Any) -> None:
        # Such code holds addresses of this process.
        if not cres.library.has_dynamic_globals:
            path, code = self._path(sig), _numba.core.serialize.dumps(cres._reduce())
            with suppress(ZigzagPlusError):
                write_atomically(path, _checksum(path, code) + b"\n" + code)

    def _path(self, signature: object) -> Path:
        source = self._function.__code__.co_filename
        return self._folder / f"{self._function.__name__}-{_digest(source, signature)}.nbc"


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + code).hexdigest().encode()


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def load(compiled: Any, *arguments: object) -> None:
    """Make a kernel ready for arguments like these, without running it."""
    if not compiled.signatures:
        compiled.compile(tuple(_numba.typeof(argument) for argument in arguments))


@cache
def cache_folder() -> Path | None:
    """A folder named after all that machine code depends on, so that machines can share a disk."""
    sources = [*sorted(_PACKAGE.glob("*/kernels/*.py")), Path(__file__)]
    # The system, the processor and its features, as Numba compiles for them.
    target = _numba.core.registry.cpu_target.target_context.codegen().magic_tuple()
    compiler = (sys.version, numba.__version__, np.__version__, _numba.config.BOUNDSCHECK)
    name = "kernels-" + _digest([source.read_text("utf-8") for source in sources], target, compiler)
    parents = [os.environ.get("NUMBA_CACHE_DIR"), _PACKAGE / "__pycache__"]
    with suppress(RuntimeError):  # raised for an account with no home
        parents.append(platformdirs.user_cache_path("zigzag-plus", appauthor=False))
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
