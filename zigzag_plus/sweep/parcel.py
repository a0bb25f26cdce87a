"""Packs users' stages and values for workers, which may not have the files that define them."""

import pickle
import sys
import zlib
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any, Generic, TypeVar

import cloudpickle  # type: ignore[import-untyped, unused-ignore]

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.sweep.fingerprint import is_users

T = TypeVar("T")


class Parcel(Generic[T]):
    """Its content is packed once, however many points it goes with. `what` names it in a refusal."""

    def __init__(self, content: T, what: str) -> None:
        self.content, self._what = content, what

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self.packed, self._what)

    @cached_property
    def packed(self) -> bytes:
        with suppress(Exception), ExitStack() as registered:
            already = cloudpickle.list_registry_pickle_by_value()
            for name, module in list(sys.modules.items()):
                if module and getattr(module, "__name__", None) == name and name not in already and is_users(module):
                    cloudpickle.register_pickle_by_value(module)
                    registered.callback(cloudpickle.unregister_pickle_by_value, module)
            return zlib.compress(cloudpickle.dumps(self.content), 1)
        # A module with a global that cannot be packed will do, if the workers can import it.
        try:
            return zlib.compress(cloudpickle.dumps(self.content), 1)
        except Exception as error:  # noqa: BLE001  # a user's `__reduce__` may raise anything
            raise ZigzagPlusError(
                f"{self._what} cannot be sent to workers ({type(error).__name__}: {error}). "
                "Keep open files, locks and connections out of them, or pass jobs=1."
            ) from None


def _unpack(packed: bytes, what: str) -> Parcel[Any]:
    return Parcel(pickle.loads(zlib.decompress(packed)), what)
