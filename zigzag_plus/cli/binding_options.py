"""The options that bind a model."""

import re
from collections.abc import Iterator
from typing import Annotated

import typer

Dims = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="NAME=N", help="The size of a named dimension of the inputs. Repeatable."),
]
InputShapes = Annotated[
    list[str] | None,
    typer.Option("--input-shape", metavar="NAME=1x3x224x224", help="The whole shape of an input. Repeatable."),
]

_SIZE = "[0-9]{1,15}"


def parse_dims(given: list[str] | None) -> dict[str, int]:
    return {name: int(size) for name, size in _pairs("--dim", given, _SIZE, "batch=4")}


def parse_input_shapes(given: list[str] | None) -> dict[str, list[int]]:
    """Nothing after the `=`, or `[]`, is a scalar's shape."""
    pairs = _pairs("--input-shape", given, rf"{_SIZE}([x,]{_SIZE})*|\[\]|", "image=1x3x224x224")
    return {name: [int(size) for size in re.findall(_SIZE, shape)] for name, shape in pairs}


def _pairs(option: str, given: list[str] | None, pattern: str, example: str) -> Iterator[tuple[str, str]]:
    seen = set()
    for text in given or ():
        name, _, value = text.rpartition("=")
        if not name or not re.fullmatch(pattern, value):
            raise typer.BadParameter(f"{text!r} is not of the form {example}.", param_hint=option)
        if name in seen:
            raise typer.BadParameter(f"{name!r} is given twice. Keep one.", param_hint=option)
        seen.add(name)
        yield name, value
