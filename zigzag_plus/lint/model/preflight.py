"""The checks that a run makes on its model. They let pass every fault that leaves the figures right."""

from collections.abc import Iterator
from dataclasses import replace

import onnx
import onnx_ir as ir

from zigzag_plus.graph.journal.recording import record_change
from zigzag_plus.graph.loading import PROTO, load_model
from zigzag_plus.graph.nodes import plain_domain, static_shape
from zigzag_plus.graph.shapes.annotations import INVALID, why_unknown
from zigzag_plus.lint.findings import Finding
from zigzag_plus.lint.model import walk
from zigzag_plus.lint.model.operators import (
    Signature,
    check_attributes,
    check_references,
    misspelt,
    mistyped_attributes,
    signature_of,
    unknown_attributes,
)
from zigzag_plus.lint.model.protobuf import check_structure
from zigzag_plus.lint.model.wiring import check_wiring
from zigzag_plus.lint.sizes import BindingOptions
from zigzag_plus.workload.sources import as_onnx

# These change no node of the main graph. `load` has sorted the nodes, and `rewrite` removes the dead ones.
_SAFE_TO_FIX = ("ONNX002", "ONNX006", "ONNX007", "ONNX103")
# With one of these, the file says two things, and we would pick one.
_AMBIGUOUS = ("PB001", "PB002", "PB003", "PB014", "PB015", "PB019")
_SIZE_TYPES = (ir.AttributeType.INT, ir.AttributeType.INTS)
# The weights tell it too.
_REDUNDANT = ("kernel_shape", "Conv")


def proto_behind(model: ir.Model, source: object) -> onnx.ModelProto | None:
    """The protobuf that `model` was loaded from, if any."""
    return source if isinstance(source, onnx.ModelProto) else model.meta.pop(PROTO, None)


def invalid_nodes(shaped: ir.Model, source: object, label: str) -> list[Finding]:
    """The nodes that failed at the run's sizes, and fail at the file's. Nothing is inferred unless one has failed."""
    lost = (value for node in shaped.graph for value in node.outputs if value.shape is None)
    if not any(INVALID in why_unknown(value) for value in lost):
        return []
    from zigzag_plus.lint.model.shapes import failures, infer

    model = load_model(as_onnx(source, label), label)
    found = [each for each in failures(infer(model, BindingOptions(), label)) if each.severity != "warning"]
    return walk.located(model, [replace(each, severity="error") for each in found])


def check_before_run(model: ir.Model, proto: onnx.ModelProto | None) -> list[Finding]:
    """Check a run's model and fix it in place. Errors stop the run, warnings cast doubt, and notes tell of a fix."""
    bodies = [body for body in walk.bodies(model) if body.function is None]
    conflicts = () if proto is None else check_structure(proto, conflicts_only=True)
    found = [replace(each, severity="error") for each in conflicts if each.code in _AMBIGUOUS]
    for finding in check_wiring(model, bodies, by_name=False):
        if finding.code in _SAFE_TO_FIX and finding.fix:
            found.append(replace(finding, severity="info"))
        elif finding.code in ("ONNX004", "ONNX007"):
            found.append(replace(finding, severity="warning" if _lacks_only_weights(finding.target) else "error"))
    found += _check_nodes(bodies)
    found = walk.located(model, found)
    for finding in found:
        if finding.fix is not None:
            record_change(finding.target, "fix", f"{finding.code} at {finding.location}")
            finding.fix()
    return found


def _lacks_only_weights(node: object) -> bool:
    """Whether a node lacks only weights with stated shapes, as in a model that is shared without its initializers."""
    if not isinstance(node, ir.Node):
        return False
    missing = [value for value in node.inputs if value is not None and value.graph is None]
    return bool(missing) and node.inputs[0] not in missing and None not in map(static_shape, missing)


def _would_matter(node: ir.Node, name: str, signature: Signature) -> bool:
    """Whether an unknown attribute is a misspelt one that decides sizes, with another value than that has anyway."""
    meant = misspelt(name, node, signature)
    if meant is None or signature.attributes[meant] not in _SIZE_TYPES or (meant, node.op_type) == _REDUNDANT:
        return False
    given = node.attributes[name].value
    neutral = 1 if meant in ("dilations", "group", "keepdims", "strides") else 0
    return any(item != neutral for item in (given if isinstance(given, list | tuple) else [given]))


def _check_nodes(bodies: list[walk.Body]) -> Iterator[Finding]:
    for body in bodies:
        for node in body.graph:
            domain = plain_domain(node.domain)
            if not domain and domain not in body.opsets:
                yield Finding("ONNX013", severity="error")
                return
            if not node.attributes:
                continue
            yield from (replace(each, severity="error") for each in check_references(node, None))
            if (signature := signature_of(node, body.opsets.get(domain))) is None:
                continue
            unknown, mistyped = unknown_attributes(node, signature), mistyped_attributes(node, signature)
            is_misread = any(_would_matter(node, name, signature) for name in unknown)
            is_misread |= any(signature.attributes[name] in _SIZE_TYPES for name in mistyped)
            for finding in check_attributes(node, signature) if unknown or is_misread else ():
                yield replace(finding, severity="error" if is_misread else "warning")
