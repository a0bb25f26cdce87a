"""What an object does when a script asks it for more of ZigZag than it has."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from zigzag_plus.core.spelling import nearest


class StandIn:
    """`_older` maps the names of earlier ZigZags to today's. `_hints` say where to look, by a word in the name."""

    _older: ClassVar[Mapping[str, str]] = {}
    _hints: ClassVar[Mapping[str, str]] = {}
    _elsewhere: ClassVar[str] = "Look in `cmes[0][0].result.to_dict()`, which docs/results.md describes."

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name.startswith("_"):
                raise AttributeError(name)
            if name in self._older:
                return getattr(self, self._older[name])
            hint = next((hint for word, hint in self._hints.items() if word in name.lower()), None)
            if hint is None:
                offered = [each for each in dir(self) if not each.startswith("_")]
                hint = "".join(f"Did you mean `{each}`? " for each in nearest(name, offered)[:1]) + self._elsewhere
            raise AttributeError(
                f"zigzag_plus.compat's {type(self).__name__} has no `{name}`. {hint} "
                "docs/from-zigzag.md lists what it has."
            )
