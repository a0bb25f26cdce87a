"""The record of one rewrite. It names nodes and values, and holds on to nothing of the model but new constants."""

from dataclasses import dataclass, field

import onnx_ir as ir


@dataclass(frozen=True)
class NodeRecord:
    """An omitted input has the name "". Only added nodes have `attributes`, and the index of the one they `replace`."""

    name: str
    op_type: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: tuple[ir.Attr, ...] = field(default=(), compare=False)
    replaces: int | None = None
    opset: int = 1

    def __str__(self) -> str:
        op_type = f"{self.domain}.{self.op_type}" if self.domain else self.op_type
        call = f"{op_type}({', '.join(self.inputs)}) -> {', '.join(self.outputs)}"
        return f"{self.name}: {call}" if self.name else call


@dataclass(frozen=True)
class LocalRewriting:
    """What one match of a pattern did. `repr` gives a line, and `str` all of it.

    `graph_path` has the node and the attribute of each subgraph around the match, outermost first. The added nodes
    stand where the matched node of index `position` stood. In `value_renames`, what read the first reads the second.
    """

    pattern: str
    graph_path: tuple[tuple[str, str], ...]
    matched_nodes: tuple[NodeRecord, ...]
    added_nodes: tuple[NodeRecord, ...]
    position: int
    added_initializers: tuple[tuple[str, ir.TensorProtocol], ...] = field(compare=False)
    removed_initializers: tuple[str, ...]
    value_renames: tuple[tuple[str, str], ...]
    match_seconds: float = field(compare=False)
    apply_seconds: float = field(compare=False)

    @property
    def graph(self) -> str:
        """Such as `<root>` or `<root>/exit1.then_branch`."""
        return "/".join(("<root>", *(f"{node}.{attribute}" for node, attribute in self.graph_path)))

    def __repr__(self) -> str:
        counts = f"{len(self.matched_nodes)} matched, {len(self.added_nodes)} added"
        return " ".join(f"LocalRewriting({self.pattern} at {self.graph}: {counts})".splitlines())

    def __str__(self) -> str:
        place = self.matched_nodes[self.position]
        groups = {
            "matched nodes": [*map(str, self.matched_nodes)],
            f"added nodes, at the position of {place.name or place.op_type}": [*map(str, self.added_nodes)],
            "added initializers": [f"{name}: {each.dtype}{each.shape}" for name, each in self.added_initializers],
            "removed initializers": list(self.removed_initializers),
            "value renames": [f"{old} -> {new}" for old, new in self.value_renames],
            "timings": [f"match: {self.match_seconds * 1e3:.3f} ms", f"apply: {self.apply_seconds * 1e3:.3f} ms"],
        }
        lines = [f"{self.pattern} at {self.graph}"]
        for title, items in groups.items():
            if items:
                lines += [f"  {title}:", *(f"    {item}" for item in items)]
        return "\n".join(lines)


def record_of(node: ir.Node) -> NodeRecord:
    inputs = tuple("" if value is None else value.name or "" for value in node.inputs)
    outputs = tuple(value.name or "" for value in node.outputs)
    return NodeRecord(node.name or "", node.op_type, node.domain, inputs, outputs)
