"""Pattern rewriting: local edits that keep a model's outputs, each with a record from which it can be replayed."""

from zigzag_plus.graph.rewriting.context import RewriteContext
from zigzag_plus.graph.rewriting.models import optimize, replay
from zigzag_plus.graph.rewriting.pattern import NewNode, Pattern, Replacement
from zigzag_plus.graph.rewriting.records import LocalRewriting
from zigzag_plus.graph.rewriting.registry import default_patterns, register_pattern

__all__ = [
    "LocalRewriting",
    "NewNode",
    "Pattern",
    "Replacement",
    "RewriteContext",
    "default_patterns",
    "optimize",
    "register_pattern",
    "replay",
]
