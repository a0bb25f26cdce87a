"""The graph of tiles: the product of the loops' sizes, narrowed to the loop orders that are allowed."""

import numpy as np

from zigzag_plus.cost.jit import inner
from zigzag_plus.cost.kernels.records import Array, Record
from zigzag_plus.cost.kernels.traffic import has
from zigzag_plus.search.kernels.records import MAX_SIZES, NONE, Lattice


@inner
def next_point(model: Record, dimensions: Array) -> None:
    """Advance the loops' sizes like an odometer."""
    for loop in range(model.loop_count):
        dimension = dimensions[loop]
        dimension.at += 1
        if dimension.at < dimension.count:
            return
        dimension.at = 0


@inner
def add_edges(model: Record, search: Record, lattice: Lattice, point: int, node: Record) -> None:
    phase, count = lattice.phases[node.phase], node.first_edge
    for move_index in range(phase.first_move, phase.end_move):
        move = lattice.moves[move_index]
        if move.loops == 0:
            if move.unless_open == NONE or model.passes[move.unless_open] <= search.fixed_passes[move.unless_open]:
                edge = lattice.edges[count]
                edge.target, edge.loop, edge.factor = point * search.phase_count + move.target, NONE, 1
                count += 1
            continue
        for loop in range(model.loop_count):
            dimension = lattice.dimensions[loop]
            at, size = dimension.at, dimension.sizes[dimension.at]
            for step in range(dimension.first_step[at], dimension.first_step[at + 1] * has(move.loops, loop)):
                onward = dimension.onward[step]
                factor = np.ceil(dimension.sizes[onward] / size)
                # A given size must have no idle iteration, even where its last factor has none.
                if move.prime and np.ceil(dimension.sizes[onward] * move.done / size) != move.done * move.prime:
                    continue
                edge = lattice.edges[count]
                edge.target = (point + (onward - at) * dimension.stride) * search.phase_count + move.target
                edge.loop, edge.factor = loop, factor
                count += 1
    node.end_edge = count


@inner
def build_graph(model: Record, search: Record, lattice: Lattice, points: int) -> bool:
    """Number the nodes that can be reached, each before those that it leads to. False if the arrays are too short."""
    ids, nodes, edges = lattice.node_ids, lattice.nodes, lattice.edges
    if points * search.phase_count > len(ids):
        return False
    for index in range(points * search.phase_count):
        ids[index] = NONE
    ids[0] = count = edge_count = 0
    for point in range(points):
        period, unfinished = 1.0, 0
        for loop in range(model.loop_count):
            dimension = lattice.dimensions[loop]
            model.below[loop] = dimension.sizes[dimension.at]
            period *= model.passes[loop] / np.ceil(model.passes[loop] / model.below[loop])
            unfinished |= (model.below[loop] < model.passes[loop]) << loop
        for phase in range(search.phase_count):
            place = point * search.phase_count + phase
            if ids[place] == NONE or lattice.phases[phase].finished & unfinished:
                ids[place] = NONE
                continue
            if count == len(nodes) or edge_count + model.loop_count * MAX_SIZES > len(edges):
                return False
            ids[place], node = count, nodes[count]
            count += 1
            node.period, node.phase, node.first_edge, node.visit = period, phase, edge_count, 0
            for loop in range(model.loop_count):
                node.extents[loop] = np.uint32(model.below[loop])
            add_edges(model, search, lattice, point, node)
            for index in range(edge_count, node.end_edge):
                ids[edges[index].target] = 0
            edge_count = node.end_edge
        next_point(model, lattice.dimensions)
    for index in range(edge_count):
        edges[index].target = ids[edges[index].target]
    search.steps += (points * search.phase_count + edge_count) // 4
    search.node_count = count if ids[points * search.phase_count - 1] != NONE else 0
    return True
