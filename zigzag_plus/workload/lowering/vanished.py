"""Gives a row to each node of the user's model that was folded away or removed before the lowering."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import onnx_ir as ir

from zigzag_plus.core.diagnostics import Diagnostic
from zigzag_plus.graph.branches import (
    ARMS,
    DOMAIN,
    MERGE,
    REPEATS,
    arms_of,
    branch_of,
    is_merge,
    repeats_of,
    set_branch,
)
from zigzag_plus.graph.nodes import node_names, subgraphs
from zigzag_plus.graph.origins import (
    Original,
    is_dropped,
    number_of,
    origins_of,
    reads_as,
    roster_of,
    set_origins,
    set_reads_as,
)
from zigzag_plus.workload.graph import Workload, WorkloadNode
from zigzag_plus.workload.lowering.builtin import LOWERINGS

_MOST_LISTED = 3


class _Place(NamedTuple):
    branch: int
    repeats: int


def lower_with_vanished(
    model: ir.Model, label: str, lower: Callable[[ir.Model, str], tuple[Workload, list[Diagnostic]]]
) -> tuple[Workload, list[Diagnostic]]:
    """While `lower` runs, a merge of nothing, which is free, stands where each vanished node was.

    So the rows have the order and the unique names that they would have had. `model` is unrolled and flattened.
    """
    roster = roster_of(model)
    present = _present(model.graph, roster)
    stand_ins = _insert_stand_ins(model.graph, roster, present)
    try:
        workload, notes = lower(model, label)
        first_rows = _first_rows(model.graph, workload)
    finally:
        model.graph.remove(stand_ins.values())
    rows = {
        row.name: row if row.origins else replace(row, origins=(row.given_name or row.name,)) for row in workload.nodes
    }
    for node, name in first_rows.items():
        if rows[name].op_type == node.op_type != reads_as(node):
            rows[name] = replace(rows[name], op_type=reads_as(node))
    for number, stand_in in stand_ins.items():
        taker = _last_host(roster, number, present)
        if taker is not None and taker in first_rows and (host := rows[first_rows[taker]]).kind != "free":
            name = first_rows[stand_in]
            rows[name] = replace(rows[name], free=False, fused_into=host.fused_into or host.name)
    _gather_origins(rows)
    for name, row in rows.items():
        workload.graph.nodes[name]["node"] = row
    dead = [roster[number] for number, node in stand_ins.items() if rows[first_rows[node]].kind == "free"]
    return workload, [*notes, *_note_dead_layers(dead, label)]


def _present(graph: ir.Graph, roster: list[Original]) -> dict[int, ir.Node]:
    """By number. A node that a stage has put in the place of another, under its name, counts as that one."""
    present: dict[int, ir.Node] = {}
    added: dict[str | None, ir.Node] = {}
    for node in graph.all_nodes():
        if (number := number_of(node)) is None:
            added[node.name] = node
        else:
            present.setdefault(number, node)
    for number, original in enumerate(roster):
        if number not in present and original.name in added:
            present[number] = added.pop(original.name)
    return present


def _insert_stand_ins(graph: ir.Graph, roster: list[Original], present: dict[int, ir.Node]) -> dict[int, ir.Node]:
    """Backwards, so that a node comes after the one that held its subgraph, and after the one that follows it."""
    repeats_in = {roster[n].holder: repeats_of(node) for n, node in present.items() if n < len(roster)}
    places: dict[int, _Place | None] = {}
    stand_ins: dict[int, ir.Node] = {}
    following = None
    for number, original in reversed(list(enumerate(roster))):
        place = places[number] = _place(original, places, present, repeats_in)
        if number in present:
            following = present[number] if present[number].graph is graph else following
        elif place is not None:
            node = stand_ins[number] = ir.Node(DOMAIN, MERGE, [], num_outputs=0, name=original.name)
            set_reads_as(node, original.op_type)
            set_branch(node, place.branch)
            set_origins(node, original.origins or (original.name,))
            node.meta[REPEATS] = place.repeats
            if following is None:
                graph.append(node)
            else:
                graph.insert_before(following, node)
            following = node
    return dict(reversed(stand_ins.items()))


def _place(
    original: Original, places: dict[int, _Place | None], present: dict[int, ir.Node], repeats_in: dict[int | None, int]
) -> _Place | None:
    """None in a subgraph that has no rows: one that never runs, or that is still inside its node."""
    if original.holder is None:
        return _Place(0, 1)
    holder, around = present.get(original.holder), places[original.holder]
    if holder is None or around is None:
        return around
    if not is_merge(holder) or any(subgraphs(holder)) or is_dropped(holder, original.attribute):
        return None
    arms = {f"{arm}_branch": number for arm, number in zip(ARMS, arms_of(holder), strict=False)}
    return _Place(arms.get(original.attribute, branch_of(holder)), repeats_in.get(original.holder, around.repeats))


def _first_rows(graph: ir.Graph, workload: Workload) -> dict[ir.Node, str]:
    """The name of each node's first row. Rows keep the order of the nodes, and `x` may have become `x#2` or `x/part`."""
    found = {}
    rows = iter(workload.nodes)
    for node, name in node_names(graph).items():
        row = next((row for row in rows if _is_row_of(row, name, node)), None)
        if row is not None:
            found[node] = row.name
    return found


def _is_row_of(row: WorkloadNode, name: str, node: ir.Node) -> bool:
    is_named = row.name == name or row.name.startswith((f"{name}#", f"{name}/"))
    return is_named and all(a == b for a, b in zip(row.origins, origins_of(node), strict=False))


def _last_host(roster: list[Original], number: int, present: dict[int, ir.Node]) -> ir.Node | None:
    host = roster[number].fused_into
    while host is not None and host not in present:
        host = roster[host].fused_into
    return None if host is None else present[host]


def _gather_origins(rows: dict[str, WorkloadNode]) -> None:
    """A layer also comes from the nodes that the lowering has fused into it."""
    for row in list(rows.values()):
        if (host := rows.get(row.fused_into or "")) is not None:
            rows[host.name] = replace(host, origins=tuple(dict.fromkeys((*host.origins, *row.origins))))


def _note_dead_layers(removed: list[Original], label: str) -> Iterator[Diagnostic]:
    layers = [f"`{each.name}` ({each.op_type})" for each in removed if each.op_type in LOWERINGS.get(each.domain, ())]
    if layers:
        more = f" and {len(layers) - _MOST_LISTED} more" if len(layers) > _MOST_LISTED else ""
        message = (
            f"no output of the model depends on {', '.join(layers[:_MOST_LISTED])}{more}, which is left out of the "
            "totals. To have such a layer costed, make its result an output."
        )
        yield Diagnostic("REWRITE001", "warning", label, message)
