"""Puts off the import of a slow library until something in it is used."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class DeferredModule(ModuleType):
    """Stands for the module of its name, and imports that when an attribute is first read.

    `importlib.util.LazyLoader` will not do: in Python 3.11 any further `import` statement loads its module.
    """

    def __getattr__(self, attribute: str) -> Any:
        # Tools that look through all modules ask for these.
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        self.withdraw()
        value = vars(self)[attribute] = getattr(import_module(self.__name__), attribute)
        return value

    def withdraw(self) -> None:
        """Leave `sys.modules`, so that the next import finds the real module."""
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_deferring(name: str, *slow: str) -> None:
    """Import a module, but not the `slow` ones that it imports and seldom uses. Later imports of those are as usual."""
    if name in sys.modules:
        return
    stand_ins = [DeferredModule(each) for each in slow]
    for stand_in in stand_ins:
        sys.modules.setdefault(stand_in.__name__, stand_in)
    try:
        import_module(name)
    except ImportError:
        # It wants a submodule of one of them, so the import below is the one that counts.
        pass
    finally:
        for stand_in in stand_ins:
            stand_in.withdraw()
    import_module(name)
