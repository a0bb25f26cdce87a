"""Checks a model, an accelerator and a mapping file, alone and against one another, and fixes what is safe to fix."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zigzag_plus.lint.design.design import Design
    from zigzag_plus.lint.findings import Finding, Provider
    from zigzag_plus.lint.linter import lint
    from zigzag_plus.lint.registry import RULES, Rule
    from zigzag_plus.lint.report import Report

__all__ = ["RULES", "Design", "Finding", "Provider", "Report", "Rule", "lint"]

# Imported on first use, so that a run pays only for the checks that its stages make.
_MODULES = {
    "RULES": "registry",
    "Design": "design.design",
    "Finding": "findings",
    "Provider": "findings",
    "Report": "report",
    "Rule": "registry",
    "lint": "linter",
}


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
