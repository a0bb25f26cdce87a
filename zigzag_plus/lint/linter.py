"""Runs every rule over a model, an accelerator and a mapping file. ONNX is imported only for ONNX."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.examples import resolve
from zigzag_plus.lint.findings import Finding, Provider
from zigzag_plus.lint.registry import RULES, SEVERITIES, Registry
from zigzag_plus.lint.report import Report
from zigzag_plus.lint.sizes import Sizes, check_widths


def lint(
    model: object,
    accelerator: object = None,
    mapping: object = None,
    *,
    dims: Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    input_values: Mapping[str, object] | None = None,
    precision: Mapping[str, int] | Literal["model"] | None = None,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] | None = None,
    providers: Iterable[Provider] = (),
    fix: bool = False,
) -> Report:
    """Check the inputs, which are given as to `zigzag_plus.run`. No file is written.

    With `fix`, the fixes of the selected rules are applied, and the report is about the fixed model. An
    `onnx_ir.Model` is fixed in place; anything else in a copy. Only what cannot be opened at all is refused.
    """
    providers = tuple(providers)
    rules = rules_of(providers)
    is_wanted = rules.selector(select, ignore)
    sizes, widths = Sizes(dims or {}, input_shapes or {}, input_values or {}), check_widths(precision)
    source, label = _find(model)
    findings: list[Finding] = []
    fixed: list[Finding] = []
    before = onnx_model = None
    if is_workload := isinstance(source, list | tuple) or (isinstance(source, Path) and _is_yaml(source)):
        if sizes:
            raise ZigzagPlusError(f"{label}: only an ONNX model has sizes to bind. Here, edit `loop_sizes`.")
    else:
        from zigzag_plus.lint.model.subject import Subject

        subject = Subject(source, label, rules, providers, sizes)
        if fix:
            before, fixed = subject.fix(is_wanted)
        findings = subject.findings()
        onnx_model = subject.model if subject.proto is None else subject.proto
    if is_workload or accelerator is not None or mapping is not None:
        from zigzag_plus.lint.together import Inputs, check_together

        inputs = Inputs(source if is_workload else onnx_model, is_workload, label, accelerator, mapping, sizes, widths)
        findings += check_together(inputs, findings, rules, providers)
    wanted = sorted((each for each in findings if is_wanted(each.code)), key=lambda f: SEVERITIES.index(f.severity))
    folder = source.parent if isinstance(source, Path) else None
    return Report(label, tuple(wanted), tuple(fixed), onnx_model, before, folder, rules)


def rules_of(providers: Sequence[Provider]) -> Registry:
    """The built-in rules and those of the providers."""
    for provider in providers:
        if not isinstance(provider, Provider):
            raise ZigzagPlusError(
                f"{provider!r} is not a provider. Give an instance of a subclass of zigzag_plus.lint.Provider."
            )
    return RULES.extended(*(provider.rules for provider in providers if provider.rules is not None))


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _find(model: Any) -> tuple[object, str]:
    if isinstance(model, str | os.PathLike):
        return resolve(model, "inputs"), os.fspath(model)
    if isinstance(model, list | tuple):
        return model, "workload"
    from zigzag_plus.graph.loading import graph_name

    source = model.to_onnx() if hasattr(model, "to_onnx") else model
    if (name := graph_name(source)) is None:
        raise ZigzagPlusError(
            f"model: {type(model).__name__} is not a model. Give a path, the name of an example, an onnx.ModelProto, "
            "an onnx_ir.Model, a GraphBuilder or a list of workload entries."
        )
    return source, name
