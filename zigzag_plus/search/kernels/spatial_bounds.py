"""Lower bounds for boxes of spatial mappings, from what the innermost levels allow.

A flow costs least with every temporal loop under its cut, but not all flows can have that at once:

- The innermost loop ends the reuse of each operand that it indexes, at the multiplier and in every register that holds
  one element.
- The loops that reuse one operand enlarge the tiles of the others. So of two cuts, the inner one has no more reuse
  than the outer one has room. This is applied to a *pair*: the first level of the outputs, and the smaller first level
  of an input.

Each innermost loop, length of its run and order of the pair is a *scenario*, and the bound is the cheapest of them.
"""

import numpy as np

from zigzag_plus.cost.jit import inner, widen
from zigzag_plus.cost.kernels.records import MULTIPLIER, NO_LOOP, OUTPUT, Record
from zigzag_plus.cost.kernels.traffic import bubbles, has, unroll
from zigzag_plus.search.kernels.flow_bounds import (
    bound_averages,
    bound_link,
    bound_links_exactly,
    ways,
)
from zigzag_plus.search.kernels.objective import value_of
from zigzag_plus.search.kernels.records import FULL_REUSE, GROUPS, NO_REUSE, NONE

STEPS_PER_LEVEL = 3


@inner
def accumulator(model: Record) -> int:
    """The outputs' first level."""
    return int(model.operands[OUTPUT].bottom + 1)


@inner
def count_steps(model: Record, search: Record) -> float:
    """Find the range of each loop's passes and of each operand's rounds, and return the fewest steps."""
    every, steps = ~widen(0), 1.0
    for which in range(3):
        search.reuse[which] = search.least_rounds[which] = search.most_rounds[which] = 1.0
    for group in range(GROUPS):
        size, passes = 1.0, 1.0
        for loop in range(model.loop_count):
            if has(search.members[group], loop):
                search.least_passes[loop] = np.ceil(model.sizes[loop] / ways(model, search.most, every, loop))
                search.most_passes[loop] = np.ceil(model.sizes[loop] / ways(model, search.least, every, loop))
                size, passes = size * model.sizes[loop], passes * search.least_passes[loop]
                for which in range(3):
                    if not has(model.operands[which].relevant, loop):
                        search.reuse[which] *= model.sizes[loop]
                        search.most_rounds[which] *= search.most_passes[loop]
        passes = max(passes, np.ceil(size / ways(model, search.most, every, model.loop_count + group)))
        steps *= passes
        search.least_rounds[group] = passes
    return max(steps, np.ceil(model.macs / ways(model, search.most, every, model.loop_count + GROUPS) * (1 - 1e-14)))


@inner
def bound_ends(model: Record, search: Record, steps: float, work: float) -> tuple[float, float]:
    """The least first load and last store, and the least time of those with the work and its stalls.

    Also finds how much of each flow's load lies between the two ends, where it can only stall the array.
    """
    last_store = first_a = first_b = 0.0
    for index in range(model.level_count - 1):
        which, exposed = model.levels[index].operand, search.link_bounds[index].exposed
        last_store, first_a, first_b = (
            last_store + exposed * (which == OUTPUT),
            first_a + exposed * (which == 1),
            first_b + exposed * (which == 2),
        )
    # The two inputs may load at the same time, so only the slower one counts.
    faster, longest, paused = 1 if first_a < first_b else 2, 0.0, 0.0
    for port_index in range(model.port_count):
        port, in_turn = model.ports[port_index], 0.0
        for index in range(port.first, port.end):
            flow, bound = model.flows[model.port_flows[index]], search.flow_bounds[model.port_flows[index]]
            low, link = model.levels[flow.low], search.link_bounds[flow.low]
            is_end = low.memory != MULTIPLIER and not flow.returning
            bound.repeated = bound.load[FULL_REUSE] * (1 - 1 / link.count)
            bound.first = bound.load[NO_REUSE] * link.room / steps
            if model.operands[low.operand].window_count and not search.rules[flow.low].holds_one:
                bound.first = np.inf
            if is_end and link.count > 1 and low.operand != faster:
                bound.repeated, bound.first = bound.load[FULL_REUSE] - link.exposed, link.exposed
            if is_end and (low.shares_ports or low.operand == OUTPUT):
                # What hides behind the work takes the port's spare cycles, and what cannot overlap pauses the work.
                in_turn += bound.unrounded
                paused += (1 - flow.overlap) * bound.load[FULL_REUSE]
        # The spare cycles follow from rates that are rounded down to whole bits.
        longest = max(longest, in_turn / (1 + (port.end - port.first) / port.widest))
    return last_store + max(first_a, first_b), max(longest, work + paused)


@inner
def operands_grown_by(model: Record, loop: int) -> int:
    grown = 0
    for which in range(3):
        operand = model.operands[which]
        grows = has(operand.relevant, loop)
        for index in range(operand.window_count):
            window = operand.windows[index]
            if loop in (window.outer, window.inner) and window.positions < 2:
                grows = False
        if grows:
            grown |= 1 << which
    return grown


@inner
def add_scenario(model: Record, search: Record, grown: int, run: float, sum_reuse: float, input_reuse: float) -> None:
    """Lower the bounds to those of one scenario.

    The operands that are not `grown` are reused in a `run` of steps, and the pair's levels at most so many times.
    """
    energy, outer_due, floor, repeated = model.fixed_energy, search.outer_energy, search.outer_load, 0.0
    for index in range(model.level_count - 1):
        which, link = model.levels[index].operand, search.link_bounds[index]
        link.share = 0.0
        if search.rules[index].holds_one:
            link.share = 1.0 if has(grown | 1 << OUTPUT, which) else 1 / run
        elif link.is_paired:
            link.share = 1 / (sum_reuse if which == OUTPUT else input_reuse)
    for port_index in range(model.port_count):
        port, load, between = model.ports[port_index], 0.0, 0.0
        for index in range(port.first, port.end):
            flow, bound = model.flows[model.port_flows[index]], search.flow_bounds[model.port_flows[index]]
            share = search.link_bounds[flow.low].share
            # Words are rounded down once per flow.
            least = max(bound.energy[FULL_REUSE], share * bound.energy[NO_REUSE] - flow.word_energy * (share < 1))
            energy += least
            outer_due -= least * search.rules[flow.low].outer
            load += max(bound.load[FULL_REUSE], share * bound.load[NO_REUSE])
            between += max(bound.repeated, share * bound.load[NO_REUSE] - bound.first)
        floor, repeated = max(floor, load), max(repeated, between)
    search.steps += 1
    energy += max(0.0, outer_due)
    latency = max(floor, model.vector_cycles, search.least_time, repeated + search.least_outside) + model.overhead
    search.least_energy = min(search.least_energy, energy)
    search.least_latency = min(search.least_latency, latency)
    search.least_value = min(search.least_value, value_of(search, energy, latency))


@inner
def most_reuse(model: Record, search: Record, which: int, holder: int, running: int) -> float:
    """How often an operand can be reused under the cut of another operand's level."""
    reusing = running & ~model.operands[which].relevant
    if holder == NONE or reusing & ~model.operands[model.levels[holder].operand].direct:
        return np.inf
    return float(search.link_bounds[holder].room)


@inner
def add_scenarios(model: Record, search: Record) -> None:
    """Add the scenarios of each loop that may run innermost."""
    sums, paired = accumulator(model), search.paired
    other = model.levels[max(paired, 0)].operand
    running = certain = tried = 0
    for loop in range(model.loop_count):
        running |= (search.most_passes[loop] > 1) << loop
        certain |= (search.least_passes[loop] > 1) << loop
    sum_reuse = most_reuse(model, search, widen(OUTPUT), paired, running)
    input_reuse = most_reuse(model, search, other, sums, running) if paired != NONE else np.inf
    for loop in range(model.loop_count):
        if (running and not has(running, loop)) or search.follows[loop] & certain:
            continue
        grown = operands_grown_by(model, loop)
        if has(tried, grown):
            continue
        tried |= 1 << grown
        # A level that has no room for the run is cut within it, and so has no reuse.
        longest, in_sums, in_paired = 2.0, np.inf, np.inf
        for which in range(widen(1), 3):
            if grown == 7 ^ 1 << which:
                longest = max(2.0, search.most_rounds[which])
                in_sums = most_reuse(model, search, which, sums, running)
                in_paired = most_reuse(model, search, which, paired, running)
        if has(grown, OUTPUT) and search.link_bounds[sums].room < 2:
            in_sums = 1.0
        shortest = 2.0
        while shortest <= longest:
            run = min(np.inf if shortest > in_sums else in_sums, np.inf if shortest > in_paired else in_paired)
            parts = 1.0
            if max(in_sums, in_paired) < np.inf:
                # Both cuts hold the run, and what reuses them comes on top of it.
                parts, run = shortest, min(run, 2 * shortest - 2) if search.is_leaf else run
            first, second = np.floor(sum_reuse / parts), np.floor(input_reuse / parts)
            if shortest > min(in_sums, in_paired):
                first, second = 1.0 if shortest > in_sums else np.inf, 1.0 if shortest > in_paired else np.inf
            elif first >= search.least_rounds[OUTPUT] or second >= search.least_rounds[other]:
                first = second = np.inf
            else:
                add_scenario(model, search, grown, run, first, np.inf)
                first = np.inf
            add_scenario(model, search, grown, run, first, second)
            shortest = run + 1


@inner
def take_leaf(model: Record, search: Record) -> bool:
    """Unroll the one spatial mapping of the open box. False if it allows no temporal mapping."""
    for axis in range(model.axis_count):
        for loop in range(model.loop_count):
            model.factors[axis, loop] = search.most[axis, loop]
    unroll(model)
    possible = True
    for loop in range(model.loop_count):
        passes, fixed = model.passes[loop], search.fixed_passes[loop]
        possible &= passes > fixed - search.fixed_inside[loop] and (passes <= fixed or not has(search.only_fixed, loop))
    for index in range(model.level_count):
        level, bits = model.levels[index], search.rules[index].least_bits
        if index == accumulator(model) and (search.least_rounds[OUTPUT] > 1 or model.levels[index - 1].split_sums):
            bits = model.operands[OUTPUT].bits
        if level.memory != MULTIPLIER:
            possible &= level.lanes * bits <= model.memories[level.memory].capacity * (1 + 1e-9)
    return possible


@inner
def bound_box(model: Record, search: Record) -> None:
    """Bound every spatial mapping in the open box; infinitely if none allows a temporal one. A leaf is unrolled."""
    search.least_energy = search.least_latency = search.least_value = np.inf
    search.steps += STEPS_PER_LEVEL * model.level_count * (1 + search.is_leaf)
    steps, drain, length = count_steps(model, search), model.array_op_cycles, model.loop_count + GROUPS
    for axis in range(model.axis_count):
        bound_averages(model, search, axis)
        drain += (search.least[axis, length] - 1) * has(model.systolic, axis)
    sums, paired, fits = accumulator(model), NONE, True
    for index in range(model.level_count - 1, -1, -1):
        link, operand = search.link_bounds[index], model.operands[model.levels[index].operand]
        link.is_paired, link.exposed, link.room = False, 0.0, np.inf
        if index == operand.top:
            continue
        bound_link(model, search, index, steps)
        fits &= link.room >= 1
        is_first = index > sums and not search.rules[index].holds_one and search.rules[index - 1].holds_one
        if is_first and (paired == NONE or link.room < search.link_bounds[paired].room):
            paired = index
    search.link_bounds[sums].is_paired = search.link_bounds[max(paired, sums)].is_paired = True
    # No row is longer than its loop, or than the first level has sums.
    work, row = steps * model.cycles_per_mac, 1.0
    if model.row_loop != NO_LOOP:
        row = min(search.most_passes[model.row_loop], search.link_bounds[sums].room)
    macro = model.macro
    if search.is_leaf:
        fits &= take_leaf(model, search)
        bound_links_exactly(model, search)
        drain += bubbles(model, row)
    else:
        rows = 1.0
        for loop in range(model.loop_count):
            rows *= 1.0 if loop == model.row_loop else search.least_passes[loop]
        search.least_time = max(rows, steps / row) * model.min_row_cycles * (1 - 1e-14)
        if macro.present:
            columns, rows = search.high[macro.column_axis, length], search.high[macro.row_axis, length]
            least = (macro.always / rows + macro.per_row) / columns + macro.per_column / rows + macro.least_trees
            model.fixed_energy = least * (1 - 1e-14) + model.op_energy
        work = max(work, search.least_time)
    ends, time = bound_ends(model, search, steps, work)
    search.least_time, search.least_outside = max(time, work + ends) + drain, ends + drain
    search.paired = paired
    if fits:
        add_scenarios(model, search)
