"""ONNX alone, with no hardware: shapes, branches, buffer reuse, the journal, the builder, rewrites and execution."""

from typing import TYPE_CHECKING

from zigzag_plus.core.lazy import lazy_names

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

_HOMES = {
    "backend_cases": "BackendCase get_test_case",
    "branches": "unroll_branches",
    "building.builder": "GraphBuilder",
    "compact": "compact_text",
    "journal.entry": "JournalEntry",
    "journal.recording": "Journal",
    "reuse.context": "ComputeContext",
    "reuse.records": "ComputeEvent InPlaceReuse MemoryPlan",
    "rewriting": (
        "LocalRewriting NewNode Pattern Replacement RewriteContext default_patterns optimize register_pattern replay"
    ),
    "running.evaluator": "Evaluator ExecutionEvent",
    "saving": "save_model",
    "shapes.context": "ShapesContext register_shape_rule",
    "shapes.infos": "OptionalInfo SequenceInfo TensorInfo",
}

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_names(__name__, _HOMES)
