"""Refuses a list of stages that cannot run, before any of them does."""

from collections.abc import Sequence
from typing import Any

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.pipeline import inner_keys
from zigzag_plus.pipeline.keys import JOURNAL, RESULT
from zigzag_plus.pipeline.stage import Key, Stage


def check_stages(stages: Sequence[object]) -> None:
    names = set()
    for stage in stages:
        if isinstance(stage, type) and issubclass(stage, Stage):
            raise ZigzagPlusError(f"`{stage.__name__}` is a class. Give an instance: `{stage.__name__}()`.")
        if not isinstance(stage, Stage):
            raise ZigzagPlusError(f"{stage!r} is not a stage. Give an instance of a subclass of zigzag_plus.Stage.")
        for keys in (stage.needs, stage.provides):
            if not isinstance(keys, tuple | list) or not all(isinstance(key, Key) for key in keys):
                raise ZigzagPlusError(
                    f"Stage `{stage.name}`: make `needs` and `provides` tuples of zigzag_plus.Key, "
                    "such as `needs = (keys.RESULT,)`, with the comma."
                )
        if stage.name in names:
            raise ZigzagPlusError(f"Two stages are called `{stage.name}`. Give one of them another `name`.")
        names.add(stage.name)


def check_order(stages: Sequence[Stage]) -> None:
    available: set[Key[Any]] = {*inner_keys.GIVEN, JOURNAL}
    for position, stage in enumerate(stages):
        for key in stage.needs:
            if key not in available:
                later = [other.name for other in stages[position + 1 :] if key in other.provides]
                mend = f"Put it after `{later[0]}`." if later else "Add a stage that does before it."
                raise ZigzagPlusError(
                    f"Stage `{stage.name}` needs `{key.name}`, which no earlier stage provides. {mend}"
                )
        available.update(stage.provides)
    if RESULT not in available:
        raise ZigzagPlusError("No stage provides the result. Start from Pipeline.default().")
