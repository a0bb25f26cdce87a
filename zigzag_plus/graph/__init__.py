"""ONNX alone, with no hardware: shapes, branches, buffer reuse, the journal, the builder, rewrites and execution."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zigzag_plus.graph.backend_cases import BackendCase, get_test_case
    from zigzag_plus.graph.branches import unroll_branches
    from zigzag_plus.graph.building.builder import GraphBuilder
    from zigzag_plus.graph.compact import compact_text
    from zigzag_plus.graph.journal.entry import JournalEntry
    from zigzag_plus.graph.journal.recording import Journal
    from zigzag_plus.graph.reuse.context import ComputeContext
    from zigzag_plus.graph.reuse.records import ComputeEvent, InPlaceReuse, MemoryPlan
    from zigzag_plus.graph.rewriting import (
        LocalRewriting,
        NewNode,
        Pattern,
        Replacement,
        RewriteContext,
        default_patterns,
        optimize,
        register_pattern,
        replay,
    )
    from zigzag_plus.graph.running.evaluator import Evaluator, ExecutionEvent
    from zigzag_plus.graph.saving import save_model
    from zigzag_plus.graph.shapes.context import ShapesContext, register_shape_rule
    from zigzag_plus.graph.shapes.infos import OptionalInfo, SequenceInfo, TensorInfo

__all__ = [
    "BackendCase",
    "ComputeContext",
    "ComputeEvent",
    "Evaluator",
    "ExecutionEvent",
    "GraphBuilder",
    "InPlaceReuse",
    "Journal",
    "JournalEntry",
    "LocalRewriting",
    "MemoryPlan",
    "NewNode",
    "OptionalInfo",
    "Pattern",
    "Replacement",
    "RewriteContext",
    "SequenceInfo",
    "ShapesContext",
    "TensorInfo",
    "compact_text",
    "default_patterns",
    "get_test_case",
    "optimize",
    "register_pattern",
    "register_shape_rule",
    "replay",
    "save_model",
    "unroll_branches",
]

# Imported on first use, as ONNX is slow to import.
_MODULES = {
    "BackendCase": "backend_cases",
    "ComputeContext": "reuse.context",
    "ComputeEvent": "reuse.records",
    "Evaluator": "running.evaluator",
    "ExecutionEvent": "running.evaluator",
    "GraphBuilder": "building.builder",
    "InPlaceReuse": "reuse.records",
    "Journal": "journal.recording",
    "JournalEntry": "journal.entry",
    "LocalRewriting": "rewriting",
    "MemoryPlan": "reuse.records",
    "NewNode": "rewriting",
    "OptionalInfo": "shapes.infos",
    "Pattern": "rewriting",
    "Replacement": "rewriting",
    "RewriteContext": "rewriting",
    "SequenceInfo": "shapes.infos",
    "ShapesContext": "shapes.context",
    "TensorInfo": "shapes.infos",
    "compact_text": "compact",
    "default_patterns": "rewriting",
    "get_test_case": "backend_cases",
    "optimize": "rewriting",
    "register_pattern": "rewriting",
    "register_shape_rule": "shapes.context",
    "replay": "rewriting",
    "save_model": "saving",
    "unroll_branches": "branches",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
