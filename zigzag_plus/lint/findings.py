"""What a check finds, and the providers that yield it."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, get_args

from zigzag_plus.core.diagnostics import Diagnostic, Severity
from zigzag_plus.core.errors import ZigzagPlusError

if TYPE_CHECKING:
    import onnx_ir as ir

    from zigzag_plus.lint.design.design import Design
    from zigzag_plus.lint.registry import Registry

Fix = Callable[[], object]


@dataclass(frozen=True)
class Finding:
    """A breach of the rule `code` at `target`: a model, function, graph, node or value of the IR.

    What is left out is filled in: the location from the target, and the rest from the rule. `fix` takes no arguments
    and edits the IR in place; findings that have the same one share a single call.
    """

    code: str
    target: object = field(default=None, repr=False, compare=False)
    message: str = ""
    severity: Severity | None = field(default=None, kw_only=True)
    location: str = field(default="", kw_only=True)
    suggestion: str = field(default="", kw_only=True)
    fix: Fix | None = field(default=None, kw_only=True, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.location}: {self.message}" if self.location else self.message


def finding_of(diagnostic: Diagnostic, code: str = "") -> Finding:
    """What a reader or a stage has reported. `code` is for one that has none."""
    return Finding(
        diagnostic.code or code, None, diagnostic.message, severity=diagnostic.severity, location=diagnostic.location
    )


class Provider:
    """A source of findings. Override either method; `rules` is the YAML file that defines the codes they yield."""

    rules: str | os.PathLike[str] | None = None

    def diagnose(self, model: "ir.Model") -> Iterable[Finding]:
        """On an ONNX model, which may be invalid. It must not be changed here, only by a finding's `fix`."""
        return ()

    def review(self, design: "Design") -> Iterable[Finding]:
        """On an accelerator with the layers that are to run on it."""
        return ()


def findings_of(
    provider: Provider, method: Callable[[Any], Iterable[Finding]], subject: object, rules: "Registry"
) -> list[Finding]:
    """What one of a user's methods yields, completed from its rules."""
    try:
        findings = list(method(subject) or ())
        if not all(isinstance(each, Finding) and each.severity in (None, *get_args(Severity)) for each in findings):
            raise TypeError("it must yield zigzag_plus.lint.Finding objects, of the severity error, warning or info")
    except Exception as error:
        raise ZigzagPlusError(
            f"The provider {type(provider).__name__} failed ({type(error).__name__}: {error}). Mend or remove it."
        ) from error
    if unknown := [finding.code for finding in findings if str(finding.code) not in rules]:
        raise ZigzagPlusError(
            f"The provider {type(provider).__name__} yields `{unknown[0]}`, which is no rule. Define it in a YAML "
            "file, and give that file's path as the provider's `rules`."
        )
    return [rules.complete(finding) for finding in findings]
