"""The options of a run, checked."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Literal, get_args

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.spelling import suggest
from zigzag_plus.graph.journal.recording import Journal
from zigzag_plus.search.problem import Objective
from zigzag_plus.workload.layer import Precision

_MOST_BITS = 1024
_MOST_ELEMENTS = 2**52
_PRECISION_FORM = "Write it like W=4,I=8,O=16,O_final=8; any of the four may be left out. Or give `model`."


@dataclass(frozen=True)
class Options:
    objective: Objective
    dims: Mapping[str, int]
    input_shapes: Mapping[str, tuple[int, ...]]
    input_values: Mapping[str, object]
    precision: Mapping[str, int] | Literal["model"]
    branch_prob: Mapping[str, float]
    memory_plan: bool
    keep_weights: bool
    mixed: bool
    even: bool
    strict: bool
    jobs: int | None
    progress: bool


def check_objective(value: object) -> Objective:
    objectives: tuple[Objective, ...] = get_args(Objective)
    for objective in objectives:
        if isinstance(value, str) and value == objective:
            return objective
    raise ZigzagPlusError(f"objective: {value!r} is not an objective. {suggest(str(value), objectives)}")


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ZigzagPlusError(f"{name}: {value!r} is not a truth value. Give True or False.")
    return value


def check_jobs(value: object) -> int | None:
    return None if value is None else _whole("jobs", value, 1, 2**16)


def check_journal(value: object, inputs: Iterable[Path]) -> Journal | Path | None:
    """`inputs` are the files that the run reads."""
    if value is None or isinstance(value, Journal):
        return value
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise ZigzagPlusError(f"journal: {value!r} is not a file. Give a path, or a zigzag_plus.graph.Journal.")
    path = Path(value)
    try:
        # Writing replaces the file, and must not replace a link to it.
        target = Path(os.path.realpath(path))
        folder = next(each for each in target.parents if each.exists()) if target.name else target
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise ZigzagPlusError(f"{path}: cannot be written. Choose a file in a folder that you can write to.")
        if path.exists() and not path.is_file():
            raise ZigzagPlusError(f"{path}: the journal must be a plain file. Give a name such as journal.jsonl.")
        if path.exists() and any(path.samefile(each) for each in inputs):
            raise ZigzagPlusError(f"{path}: the journal would overwrite an input of this run. Give another file.")
    except OSError as error:
        raise ZigzagPlusError(f"{path}: cannot be written ({error.strerror}). Give another file.") from None
    return target if path.is_symlink() else path


def check_dims(value: object) -> dict[str, int]:
    items = _items("dims", value, '{"batch": 4}')
    return {name: _whole(f"dimension `{name}`", size, 0, _MOST_ELEMENTS) for name, size in items}


def check_input_shapes(value: object) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for name, shape in _items("input_shapes", value, '{"image": [1, 3, 224, 224]}'):
        if not isinstance(shape, list | tuple):
            raise ZigzagPlusError(f"the shape of `{name}`: {shape!r} is not a list. Give one like [1, 3, 224, 224].")
        shapes[name] = tuple(_whole(f"the shape of `{name}`", size, 0, _MOST_ELEMENTS) for size in shape)
    return shapes


def check_input_values(value: object) -> dict[str, object]:
    """The values are checked as the model is bound, against the type and the shape of their input."""
    return dict(_items("input_values", value, '{"sample_rate": 16000}'))


def check_branch_prob(value: object) -> dict[str, float]:
    probabilities = {}
    for name, given in _items("branch_prob", value, '{"exit1": 0.7}'):
        if isinstance(given, bool) or not isinstance(given, Real) or given < 0 or not given <= 1:
            raise ZigzagPlusError(f"the probability of `{name}`: {given!r} is not allowed. Give a number from 0 to 1.")
        probabilities[name] = float(given)
    return probabilities


def check_precision(value: object) -> dict[str, int] | Literal["model"]:
    """From a mapping, or from text as on the command line."""
    if isinstance(value, str) and value.strip() == "model":
        return "model"
    known = [field.name for field in fields(Precision)]
    bits: dict[str, int] = {}
    for key, width in _parse_precision(value) if isinstance(value, str) else _items("precision", value, '{"W": 4}'):
        if key not in known:
            raise ZigzagPlusError(f"precision: `{key}` is not an operand. {suggest(key, known)}")
        if key in bits:
            raise ZigzagPlusError(f"precision: {key} is given twice. Keep one.")
        bits[key] = _whole(f"precision of {key}", width, 1, _MOST_BITS)
    return bits


def _parse_precision(text: str) -> Iterable[tuple[str, object]]:
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\w+)\s*=\s*([0-9]{1,9})\s*", part)
        if match is None:
            raise ZigzagPlusError(f"precision: `{part}` is not an operand with its bits. {_PRECISION_FORM}")
        yield match[1], int(match[2])


def _items(name: str, value: object, example: str) -> Iterable[tuple[str, object]]:
    if value is None:
        return []
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ZigzagPlusError(f"{name}: {value!r} is not a dict with names as keys. Give one like {example}.")
    return list(value.items())


def _whole(what: str, value: object, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ZigzagPlusError(f"{what}: {value!r} is not allowed. Give a whole number from {least} to {most:,}.")
    return int(value)
