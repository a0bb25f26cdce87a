"""Gives a row to each node of the user's model that was folded away or removed before the lowering."""

from collections.abc import Iterator
from contextlib import contextmanager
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
from zigzag_plus.graph.nodes import subgraphs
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
from zigzag_plus.workload.lowering.model import lower_model
from zigzag_plus.workload.lowering.uncosted import note_dead_layers


class _Place(NamedTuple):
    branch: int
    repeats: int


def lower_with_vanished(model: ir.Model, label: str) -> tuple[Workload, list[Diagnostic]]:
    """During the lowering, a merge of nothing, which is free, stands where each vanished node was.

    So the rows have the order and the unique names that they would have had. `model` is unrolled and flattened.
    """
    roster = roster_of(model)
    present = _present(model.graph, roster)
    stand_ins = _insert_stand_ins(model.graph, roster, present)
    hosts = {node: _last_host(roster, number, present) for number, node in stand_ins.items()}
    retyped = [node for node in model.graph if reads_as(node) != node.op_type]
    try:
        with _tagged([*retyped, *hosts, *filter(None, hosts.values())]) as tags:
            workload, notes = lower_model(model, label)
    finally:
        model.graph.remove(stand_ins.values())
    names = {tags[row.origins[0]]: row.name for row in workload.nodes[::-1] if row.origins and row.origins[0] in tags}
    rows = {row.name: _untagged(row, tags) for row in workload.nodes}
    for node in retyped:
        if node in names and rows[names[node]].op_type == node.op_type:
            rows[names[node]] = replace(rows[names[node]], op_type=reads_as(node))
    for stand_in, taker in hosts.items():
        if taker is not None and taker in names and (host := rows[names[taker]]).kind != "free":
            rows[names[stand_in]] = replace(rows[names[stand_in]], free=False, fused_into=host.fused_into or host.name)
    for name, row in rows.items():
        workload.graph.nodes[name]["node"] = row
    removed = [roster[number] for number, node in stand_ins.items() if hosts[node] is None]
    dead = [(each.name, each.op_type) for each in removed if each.op_type in LOWERINGS.get(each.domain, ())]
    return workload, [*notes, *note_dead_layers(dead, label)]


@contextmanager
def _tagged(nodes: list[ir.Node]) -> Iterator[dict[str, ir.Node]]:
    """The lowering reorders and renames, and names need not be unique. So a first origin tells whose a row is."""
    before = {node: origins_of(node) for node in nodes}
    tags = {f"\0row of node {index}": node for index, node in enumerate(before)}
    for tag, node in tags.items():
        set_origins(node, (tag, *before[node]))
    try:
        yield tags
    finally:
        for node, origins in before.items():
            set_origins(node, origins)


def _untagged(row: WorkloadNode, tags: dict[str, ir.Node]) -> WorkloadNode:
    origins = tuple(origin for origin in row.origins if origin not in tags)
    return row if origins == row.origins else replace(row, origins=origins)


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


def _last_host(roster: list[Original], number: int, present: dict[int, ir.Node]) -> ir.Node | None:
    host = roster[number].fused_into
    while host is not None and host not in present:
        host = roster[host].fused_into
    return None if host is None else present[host]
