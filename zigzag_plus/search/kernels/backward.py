"""The backward pass: per tile and state, the least cost of the boundaries still to be placed, in each channel.

It forgets what a shared memory already holds and lets cuts stay unmoved, so its figures are lower bounds.
"""

import numpy as np

from zigzag_plus.cost.jit import inner, widen
from zigzag_plus.cost.kernels.records import Array, Record
from zigzag_plus.cost.kernels.traffic import has
from zigzag_plus.search.kernels.records import CHANNELS, NONE, Lattice
from zigzag_plus.search.kernels.rows import lower_row, relax_row

Left = tuple[int, int, int]


@inner
def state_of(node: Record, left: Left) -> int:
    """The row of `to_go` for a state at a node, or NONE if a level that is left cannot hold the tile."""
    if left[0] >= node.width[0] or left[1] >= node.width[1] or left[2] >= node.width[2]:
        return NONE
    return int(node.first_state + (left[0] * node.width[1] + left[1]) * node.width[2] + left[2])


@inner
def after_boundary(left: Left, which: int) -> Left:
    return left[0] - (which == 0), left[1] - (which == 1), left[2] - (which == 2)


@inner
def loops_allowed(model: Record, search: Record, phase: Record, left: Left) -> int:
    """The loops that may come next: none relevant to an operand whose cut is due, and none if that stays."""
    allowed: int = search.free_loops[left[0], left[1], left[2]]
    for which in range(3):
        if left[which] > phase.settled[which]:
            operand = model.operands[which]
            allowed &= 0 if model.levels[operand.top - left[which]].stays else ~operand.relevant
    return allowed


@inner
def bits_to_come(model: Record, rule: Record, node: Record, boundaries: Array, left: Left) -> float:
    """The least that the other operands will still put into a level's memory: their tiles only grow."""
    bits = 0.0
    for other in range(3):
        if rule.sharers[other] != NONE:
            distance = model.operands[other].top - rule.sharers[other]
            if distance <= left[other]:
                bits += boundaries[node.first_boundary[other] + distance - 1].least_bits
    return bits


@inner
def relax_edges(model: Record, search: Record, lattice: Lattice, node: Record) -> None:
    """Set `to_go` for each of a node's states to the least of the nodes that it may step to."""
    to_go, phase = lattice.to_go, lattice.phases[node.phase]
    state, width_1, width_2 = widen(node.first_state), node.width[1], node.width[2]
    for left_0 in range(node.width[0]):
        for left_1 in range(width_1):
            for left_2 in range(width_2):
                for channel in range(CHANNELS):
                    to_go[state, channel] = np.inf
                left = (widen(left_0), widen(left_1), widen(left_2))
                search.loops_allowed[state - node.first_state] = loops_allowed(model, search, phase, left)
                state += 1
    for edge_index in range(node.first_edge, node.end_edge):
        edge = lattice.edges[edge_index]
        if edge.target == NONE:
            continue
        target, loop = lattice.nodes[edge.target], edge.loop
        for left_0 in range(min(node.width[0], target.width[0])):
            for left_1 in range(min(width_1, target.width[1])):
                own = (left_0 * width_1 + left_1) * width_2
                onward = target.first_state + (left_0 * target.width[1] + left_1) * target.width[2]
                for left_2 in range(min(width_2, target.width[2])):
                    if loop == NONE or has(search.loops_allowed[own + left_2], loop):
                        lower_row(to_go, node.first_state + own + left_2, onward + left_2)


@inner
def relax_boundaries(model: Record, search: Record, lattice: Lattice, node: Record) -> None:
    """Lower `to_go` for each of a node's states by each boundary that can be placed there."""
    to_go, state = lattice.to_go, widen(node.first_state)
    strides = (widen(node.width[1] * node.width[2]), widen(node.width[2]), widen(1))
    for left_0 in range(node.width[0]):
        for left_1 in range(node.width[1]):
            for left_2 in range(node.width[2]):
                left = (widen(left_0), widen(left_1), widen(left_2))
                for which in range(3):
                    if left[which] == 0:
                        continue
                    boundary = lattice.boundaries[node.first_boundary[which] + left[which] - 1]
                    rule = search.rules[model.operands[which].top - left[which]]
                    if boundary.allowed and not (
                        rule.room < rule.ample_room
                        and boundary.bits + bits_to_come(model, rule, node, lattice.boundaries, left) > rule.room
                    ):
                        relax_row(to_go, state, boundary.costs, state - strides[which])
                state += 1


@inner
def backward_pass(model: Record, search: Record, lattice: Lattice) -> None:
    """Fill `to_go` by dynamic programming, from the whole layer down to the smallest tile."""
    for node_index in range(search.node_count - 1, -1, -1):
        node = lattice.nodes[node_index]
        relax_edges(model, search, lattice, node)
        for channel in range(CHANNELS if node_index == search.node_count - 1 else 0):
            lattice.to_go[node.first_state, channel] = 0.0
        relax_boundaries(model, search, lattice, node)
