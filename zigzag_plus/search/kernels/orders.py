"""The order of the loops between the boundaries of a whole chain.

The order matters only through the runs of loops directly under each cut, so walks that agree on those are one.
"""

import numpy as np

from zigzag_plus.cost.jit import inner, widen
from zigzag_plus.cost.kernels.records import MULTIPLIER, Array, Record
from zigzag_plus.cost.kernels.score import score_temporal
from zigzag_plus.cost.kernels.traffic import has
from zigzag_plus.search.kernels.backward import loops_allowed
from zigzag_plus.search.kernels.chains import left_of, level_of
from zigzag_plus.search.kernels.containers import mix, remember
from zigzag_plus.search.kernels.objective import offer, promising
from zigzag_plus.search.kernels.records import NONE, Frontier, Lattice

STEPS_PER_SCORE = 40


@inner
def loops_that_keep_cuts(model: Record, cut_here: int) -> int:
    loops = -1
    for which in range(3):
        if has(cut_here, which):
            loops &= model.operands[which].relevant
    return loops


@inner
def rank_loops(model: Record, search: Record, labels: Array, favoured: int) -> None:
    """Per segment, rank last the loops that index the operands cut next: that widens their windows."""
    for segment in range(1, search.chain_length + 1):
        for loop in range(model.loop_count):
            rank, weight = 0, 64
            for position in range(segment, search.chain_length):
                label = labels[search.chain[position]]
                if label.node != labels[search.chain[segment]].node:
                    weight = 1
                if model.levels[level_of(model, label)].memory != MULTIPLIER:
                    operand = model.operands[label.operand]
                    kind = 3 * has(operand.relevant, loop) + has(operand.direct, loop)
                    rank += weight * kind * (8 if label.operand == favoured else 1)
            search.preference[segment, loop] = rank * model.loop_count + loop


@inner
def next_edge(model: Record, search: Record, lattice: Lattice, labels: Array, step: Record) -> int:
    """The best-ranked edge from a step that has not been tried and stays on the way to the next boundary."""
    node, start = lattice.nodes[step.node], labels[search.chain[step.segment - 1]]
    last = step.segment == search.chain_length
    goal = lattice.nodes[search.node_count - 1 if last else labels[search.chain[step.segment]].node]
    allowed = loops_allowed(model, search, lattice.phases[node.phase], left_of(start))
    if step.fresh and not search.cuts_may_move:
        allowed &= loops_that_keep_cuts(model, widen(start.cut_here))
    best, best_rank = NONE, 0
    for index in range(node.first_edge, node.end_edge):
        edge = lattice.edges[index]
        if edge.target == NONE or has(step.tried, index - node.first_edge):
            continue
        target = lattice.nodes[edge.target]
        if target.phase > goal.phase:
            continue
        rank = 1 << 60
        if edge.loop != NONE:
            wanted = goal.extents[edge.loop]
            if not has(allowed, edge.loop) or (wanted < model.passes[edge.loop] and wanted % target.extents[edge.loop]):
                continue
            rank = search.preference[step.segment, edge.loop]
        # On a tie the larger factor goes first, which leaves the smaller for a run that should be short.
        if best == NONE or rank <= best_rank:
            best, best_rank = index, rank
    if best != NONE:
        step.tried |= 1 << (best - node.first_edge)
    return best


@inner
def take_edge(model: Record, nodes: Array, step: Record, edge: Record, onward: Record) -> None:
    moves, before, after = edge.loop != NONE, nodes[step.node], nodes[edge.target]
    onward.node, onward.segment, onward.closed, onward.tried = edge.target, step.segment, step.closed, 0
    onward.fresh, onward.loops = step.fresh and not moves, step.loops + moves
    for which in range(3):
        operand = model.operands[which]
        onward.reuse[which], onward.stream[which] = step.reuse[which], step.stream[which]
        if moves:
            reuse = step.reuse[which] * after.period / before.period
            stream = step.stream[which] * after.extents[edge.loop] / before.extents[edge.loop]
            onward.reuse[which] = 1.0 if has(operand.relevant, edge.loop) else reuse
            onward.stream[which] = stream if has(operand.direct, edge.loop) else 1.0
    if moves:
        model.temporal[step.loops].loop, model.temporal[step.loops].factor = edge.loop, edge.factor


@inner
def mix_runs(signature: np.uint64, step: Record, which: int) -> np.uint64:
    """Fold an operand's runs into a signature. They are ratios, so their last digits are dropped."""
    for run in (step.reuse[which], step.stream[which]):
        signature = mix(signature ^ ((np.float64(run).view(np.uint64) + np.uint64(1 << 11)) >> np.uint64(12)), 0.0)
    return signature


@inner
def pass_boundaries(model: Record, search: Record, labels: Array, step: Record) -> np.uint64:
    """Cut the levels whose boundaries lie at a step's node, and return the signature of the walk so far."""
    while step.segment < search.chain_length and labels[search.chain[step.segment]].node == step.node:
        label = labels[search.chain[step.segment]]
        model.levels[level_of(model, label)].cut = step.loops
        step.closed = mix_runs(step.closed, step, widen(label.operand))
        step.segment += 1
        step.fresh = True
    signature = mix(step.closed, float(2 * step.node + step.fresh))
    for which in range(3):
        # A top level's stream changes what its memory has left for the double buffers of others.
        if labels[search.chain[step.segment - 1]].left[which] > 0 or search.rules[model.operands[which].top].shared:
            signature = mix_runs(signature, step, widen(which))
    return signature


@inner
def walk_orders(
    model: Record, search: Record, lattice: Lattice, frontier: Frontier, label: Record, extra_steps: int
) -> bool:
    """Score the chain's best-ranked order, then others for `extra_steps`. True if none is left that may be better."""
    search.visit += 1
    step = search.walk[0]
    step.node, step.segment, step.tried, step.fresh, step.loops, step.closed = 0, 1, 0, True, 0, 0
    for which in range(3):
        step.reuse[which] = step.stream[which] = 1.0
    pass_boundaries(model, search, frontier.labels, step)
    depth, limit, scored = 0, search.steps + extra_steps, False
    while depth >= 0:
        if scored and search.steps > limit:
            return False
        search.steps += 2
        step = search.walk[depth]
        if step.node == search.node_count - 1:
            model.temporal_count = step.loops
            for which in range(3):
                model.levels[model.operands[which].top].cut = step.loops
            score_temporal(model)
            offer(model, search)
            search.steps += STEPS_PER_SCORE
            if not promising(search, label.energy, label.latency):
                return True
            scored, depth = True, depth - 1
            continue
        edge = next_edge(model, search, lattice, frontier.labels, step)
        if edge == NONE:
            depth -= 1
            continue
        onward = search.walk[depth + 1]
        take_edge(model, lattice.nodes, step, lattice.edges[edge], onward)
        search.entries[step.loops] = lattice.phases[lattice.nodes[step.node].phase].entry
        if remember(frontier.seen, pass_boundaries(model, search, frontier.labels, onward), search.visit, 0.0) > 0:
            depth += 1
    return True


@inner
def order_chain(
    model: Record, search: Record, lattice: Lattice, frontier: Frontier, label: Record, extra_steps: int
) -> bool:
    """Try the order that suits all operands and those that favour one each, then search on from the last."""
    settled = False
    for favoured in range(3, -1, -1):
        rank_loops(model, search, frontier.labels, favoured)
        settled = walk_orders(model, search, lattice, frontier, label, extra_steps * (favoured == 0))
        if settled:
            break
    if search.local_best.value == np.inf:
        # No order keeps these cuts in place. One that moves them is another chain's, but gives a first mapping.
        search.cuts_may_move = True
        walk_orders(model, search, lattice, frontier, label, widen(0))
        search.cuts_may_move = False
    return settled
