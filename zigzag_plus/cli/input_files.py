"""The model and the accelerator, which a command takes as its argument or by an option."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from zigzag_plus.core.examples import Kind, bundled

_MODEL = "An ONNX file, a workload YAML, or an example such as resnet18."

ModelArgument = Annotated[str | None, Argument(metavar="M", help=_MODEL)]
ModelOption = Annotated[str | None, Option("--model", metavar="M", help="The model, in place of the argument.")]


def either(argument: str | None, option: str | None, name: str) -> str | None:
    if argument is not None and option is not None:
        raise BadParameter(f"it is {option!r}, so the argument {argument!r} is one too many.", param_hint=name)
    return option if argument is None else argument


def required(source: str | None, name: str, kind: Kind) -> str:
    if source is None:
        raise BadParameter(f"none is given. Give a file, or one of: {', '.join(bundled(kind))}.", param_hint=name)
    return source


def the_model(argument: str | None, option: str | None) -> str:
    return required(either(argument, option, "--model"), "--model", "inputs")
