"""Finds the providers in a Python file that a user names."""

import runpy
from pathlib import Path

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.lint.findings import Provider

_MODULE = "zigzag_plus_provider"


def providers_in(path: Path) -> list[Provider]:
    """One of each subclass of `Provider` that the file defines. Its rules are looked for beside the file first."""
    try:
        names = runpy.run_path(str(path), run_name=_MODULE)
        classes = dict.fromkeys(each for each in names.values() if isinstance(each, type))
        providers = [each() for each in classes if issubclass(each, Provider) and each.__module__ == _MODULE]
    except Exception as error:  # noqa: BLE001  # the user's code
        raise ZigzagPlusError(f"{path}: cannot be run ({type(error).__name__}: {error}). Check the file.") from None
    if not providers:
        raise ZigzagPlusError(f"{path}: it has no provider. Define a subclass of zigzag_plus.lint.Provider in it.")
    for provider in providers:
        if provider.rules is not None and (beside := path.parent / provider.rules).is_file():
            provider.rules = beside
    return providers
