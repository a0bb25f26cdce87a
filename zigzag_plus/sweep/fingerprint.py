"""Digests of code and data, equal between processes, which tell whether a stored point can be reused."""

import sys
import sysconfig
from collections.abc import Iterator
from functools import cache, cached_property
from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

_PACKAGE = Path(__file__).resolve().parents[1]
_NO_FIGURES = ("cli", "report", "compat", "_examples", "__pycache__")
_PACKAGE_FOLDERS = frozenset(("site-packages", "dist-packages"))
_PLAIN = (type(None), bool, int, float, complex, str, type(...))
# From Python 3.14, a function makes a class's annotations, and holds the whole namespace of the class.
_BOOKKEEPING = ("_abc_impl", "__annotate__", "__annotate_func__")
_WRAPPED = {staticmethod: "__func__", classmethod: "__func__", property: "fget", cached_property: "func"}


@cache
def code_version() -> str:
    """A digest of the sources and tables that figures depend on. A release's number would not follow an edit."""
    digest = blake2b(digest_size=16)
    files = {path.relative_to(_PACKAGE).as_posix(): path for path in _PACKAGE.rglob("*.*")}
    for name, path in sorted(files.items()):
        if path.suffix in (".py", ".csv", ".yaml") and name.partition("/")[0] not in _NO_FIGURES:
            digest.update(name.encode() + path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def text_digest(*parts: object) -> str:
    """A digest of plain data and frozen records of it, whose `repr` tells all."""
    return blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def fingerprint(value: object) -> str | None:
    """A digest of any object. It follows a user's classes and functions into their code and the globals they name.

    None if something that it reaches, such as an open file, has no state that can be read.
    """
    try:
        return _ObjectHasher().digest(value).hex()
    except Exception:  # noqa: BLE001  # a user's `__reduce__` may raise anything
        return None


def is_user_module(module: ModuleType | None) -> bool:
    """Whether a module is the user's own: a script, a notebook, or one that is not installed."""
    if module is None or module.__name__ == "__main__":
        return True
    file = vars(module).get("__file__")
    return isinstance(file, str) and file.endswith(".py") and not _is_installed(Path(file).parent)


@cache
def _is_installed(folder: Path) -> bool:
    """Whether a folder belongs to a library. It is cached, as it is asked of every module that is loaded."""
    real = folder.resolve()
    return not _PACKAGE_FOLDERS.isdisjoint(real.parts) or any(map(real.is_relative_to, _libraries()))


@cache
def _libraries() -> tuple[Path, ...]:
    # networkx is named, as a workload may hold one of its graphs.
    networkx = getattr(find_spec("networkx"), "submodule_search_locations", ())
    return _PACKAGE, *(Path(folder).resolve() for folder in (*networkx, sysconfig.get_path("stdlib")))


class _ObjectHasher:
    """Hashes an object graph as a Merkle tree, visiting each object once."""

    def __init__(self) -> None:
        # Each object is kept, so that no other gets its id.
        self._seen: dict[int, tuple[object, bytes]] = {}

    def digest(self, value: Any) -> bytes:
        if type(value) in _PLAIN:
            return blake2b(ascii(value).encode(), digest_size=16).digest()
        if type(value) in (bytes, bytearray):
            return blake2b(value, digest_size=16, person=b"bytes").digest()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, f"a cycle to {getattr(value, '__qualname__', '')}".encode()
            digests = [self.digest(part) for part in _parts(value)]
            if type(value) in (set, frozenset):
                digests.sort()
            whole = type(value).__qualname__.encode() + b"".join(digests)
            self._seen[id(value)] = value, blake2b(whole, digest_size=16).digest()
        return self._seen[id(value)][1]


def _parts(value: Any) -> Iterator[object]:
    """What the digest of an object is made of. Installed code counts by its name and its module's source."""
    kind = type(value)
    if kind in (list, tuple, set, frozenset):
        yield from value
    elif kind in (dict, MappingProxyType):
        yield from value.items()
    elif kind is CodeType:
        yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable)
    elif kind in _WRAPPED:
        yield getattr(value, _WRAPPED[kind])
    elif isinstance(value, ModuleType):
        yield _module_digest(value)
    elif isinstance(value, type | FunctionType):
        yield value.__qualname__
        module = sys.modules.get(value.__module__)
        # A class that `type` or `make_dataclass` has made claims to be of the module that did the work.
        is_made = value.__module__ in ("abc", "types") and not hasattr(module, value.__name__)
        if is_made or is_user_module(module):
            yield from _class_parts(value) if isinstance(value, type) else _function_parts(value)
        else:
            yield module, [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
    elif callable(value) and hasattr(value, "__wrapped__"):
        yield value.__wrapped__
    else:
        reduced = value.__reduce_ex__(4)
        for part in [reduced] if isinstance(reduced, str) else reduced:
            yield list(part) if isinstance(part, Iterator) else part


def _class_parts(kind: type) -> Iterator[object]:
    yield kind.__bases__
    for name, member in vars(kind).items():
        is_bookkeeping = name in _BOOKKEEPING or (name.startswith("__") and not isinstance(member, FunctionType))
        if not is_bookkeeping and not type(member).__name__.endswith(("_descriptor", "_tuplegetter")):
            yield name, member


def _function_parts(function: FunctionType) -> Iterator[object]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
    yield [cell.cell_contents for cell in function.__closure__ or ()]
    names = list(dict.fromkeys(_names_in(function.__code__)))
    # What a function imports for itself is no global.
    modules = [sys.modules[name] for name in names if name in sys.modules and is_user_module(sys.modules[name])]
    yield tuple(modules)
    # `helpers.scale` is two names, so each name is also looked up in the user's modules that are found on the way.
    scopes = [function.__globals__, *map(vars, modules)]
    for scope in scopes:
        for name in filter(scope.__contains__, names):
            yield name, (found := scope[name])
            if isinstance(found, ModuleType) and is_user_module(found) and found not in modules:
                modules.append(found)
                scopes.append(vars(found))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _module_digest(module: ModuleType) -> str:
    top, file = module.__name__.partition(".")[0], vars(module).get("__file__")
    if top == _PACKAGE.name or top in sys.stdlib_module_names or top == "__main__":
        return module.__name__
    version = str(getattr(sys.modules.get(top), "__version__", ""))
    return text_digest(module.__name__, version, Path(file).read_bytes() if file and file.endswith(".py") else None)
