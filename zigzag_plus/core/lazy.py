"""Public names that are imported on first use, as ONNX and Numba are slow to import."""

from collections.abc import Callable, Mapping


def lazy_names(package: str, homes: Mapping[str, str]) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of `package`. `homes` has, by module, its names with spaces between them."""
    home_of = {name: f"{package}.{module}" for module, names in homes.items() for name in names.split()}

    def find(name: str) -> object:
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        # Unlike `import_module`, this also finds a name that is a module of its home.
        return getattr(__import__(home_of[name], fromlist=[name]), name)

    return find, lambda: sorted(home_of)
