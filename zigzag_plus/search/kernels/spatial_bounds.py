"""Lower bounds for spatial mappings, from no more than the innermost temporal loop.

A flow costs least with every temporal loop under its cut. But the innermost loop ends the reuse of each operand that
it indexes, at the multiplier and in every register that holds one element. Those flows then run in every cycle.
And every loop that reuses an input also adds outputs. So either the run of such loops is no longer than the first
level has room for sums, or the sums get no reuse at all.
"""

import numpy as np

from zigzag_plus.cost.jit import inner, widen
from zigzag_plus.cost.kernels.records import MULTIPLIER, NO_LOOP, OUTPUT, Record
from zigzag_plus.cost.kernels.traffic import bubbles, has, link_energy, place, positions, unroll
from zigzag_plus.search.kernels.objective import value_of

FULL_REUSE, NO_REUSE = 0, 1


@inner
def accumulator(model: Record) -> int:
    """The outputs' first level."""
    return int(model.operands[OUTPUT].bottom + 1)


@inner
def sums_held(model: Record, lanes: float, sums_return: bool) -> float:
    """The most outputs per lane that the first level can hold."""
    output = model.operands[OUTPUT]
    bits = output.bits if sums_return else min(output.bits, output.final_bits)
    return float(np.floor(model.memories[model.levels[accumulator(model)].memory].capacity / (bits * lanes) + 1e-9))


@inner
def ways(model: Record, search: Record, axes: int, loops: int) -> float:
    """The most ways in which `loops` can be unrolled on `axes` within the box."""
    by_axis, sizes = 1.0, 1.0
    for axis in range(model.axis_count):
        if has(axes, axis):
            used = 1.0
            for loop in range(model.loop_count):
                if has(loops, loop):
                    used *= search.most[axis, loop]
            by_axis *= min(used, search.axis_sizes[axis])
    for loop in range(model.loop_count):
        if has(loops, loop):
            sizes *= model.sizes[loop]
    return min(by_axis, sizes)


@inner
def loop_ways(model: Record, search: Record, axes: int, loop: int) -> float:
    product = 1.0
    for axis in range(model.axis_count):
        if has(axes, axis):
            product *= search.most[axis, loop]
    return float(min(product, model.sizes[loop]))


@inner
def elements_per_mac(model: Record, search: Record, operand: Record, axes: int) -> float:
    share = 1 / ways(model, search, axes, ~operand.relevant)
    for index in range(operand.window_count):
        window = operand.windows[index]
        outer, taps = loop_ways(model, search, axes, window.outer), loop_ways(model, search, axes, window.inner)
        share *= positions(window, outer, taps) / (outer * taps)
    return share


@inner
def share_seen_above(model: Record, search: Record, operand: Record, low_axes: int, high_axes: int) -> float:
    """The least share of an operand that a link's high end moves: its count by lanes can miss a window's positions."""
    share = 1.0
    for index in range(operand.window_count):
        window = operand.windows[index]
        if loop_ways(model, search, low_axes, window.outer) * loop_ways(model, search, low_axes, window.inner) > 1:
            outer, taps = model.sizes[window.outer], model.sizes[window.inner]
            share /= positions(window, outer, taps)
            outer /= loop_ways(model, search, high_axes & ~low_axes, window.outer)
            taps /= loop_ways(model, search, high_axes & ~low_axes, window.inner)
            share *= positions(window, outer, taps)
    return share


@inner
def bound_link_of_box(model: Record, search: Record, index: int, sums_return: bool) -> None:
    low, high = model.levels[index], model.levels[index + 1]
    operand = model.operands[low.operand]
    least_bits = min(operand.bits, operand.final_bits)
    for flow_index in range(low.first_flow, low.end_flow):
        flow, bound = model.flows[flow_index], search.flow_bounds[flow_index]
        span = high.span if flow.at_high else low.span
        full_reuse = 0.0 if flow.returning else operand.whole * least_bits
        if flow.at_high and low.span != 0:
            full_reuse *= share_seen_above(model, search, operand, low.span, high.span)
        no_reuse = full_reuse
        if (search.rules[index].holds_one or index == accumulator(model)) and (sums_return or not flow.returning):
            bits = operand.bits if sums_return else least_bits
            no_reuse = model.macs * elements_per_mac(model, search, operand, span) * bits
        widest, copies = model.ports[flow.port].widest, ways(model, search, ~span, ~widen(0))
        for case in range(2):
            words = (no_reuse if case == NO_REUSE else full_reuse) * (1 + flow.parameter_share) / widest
            bound.energy[case], bound.load[case] = np.floor(words * (1 + 1e-14)) * flow.word_energy, words / copies


@inner
def bound_links_exactly(model: Record, search: Record) -> None:
    """The two cases of every flow under the model's own spatial mapping, with all its rounding."""
    output = model.operands[OUTPUT]
    final_bits = output.final_bits
    output.final_bits = min(final_bits, output.bits)
    for case in range(2):
        for loop in range(model.loop_count):
            model.below[loop] = 1.0 if case == NO_REUSE else model.passes[loop]
        for index in range(model.level_count):
            level, rule = model.levels[index], search.rules[index]
            if case == NO_REUSE and not rule.holds_one and index != accumulator(model):
                continue
            place(model, level)
            energy = link_energy(model, index)
            if case == FULL_REUSE:
                rule.least_energy = energy
            for flow_index in range(level.first_flow, level.end_flow):
                flow, bound = model.flows[flow_index], search.flow_bounds[flow_index]
                bound.energy[case] = flow.words * flow.word_energy if flow.active else 0.0
                bound.load[case] = flow.busy * flow.count if flow.active else 0.0
    output.final_bits = final_bits


@inner
def bound_accumulator_unrounded(model: Record, search: Record, sums_return: bool) -> None:
    """Several sums without reuse can still share a word, so their flows are not rounded up in every cycle."""
    low, high = model.levels[accumulator(model)], model.levels[accumulator(model) + 1]
    output = model.operands[OUTPUT]
    steps = model.total / model.cycles_per_mac
    bits = low.lanes * steps * (output.bits if sums_return else min(output.bits, output.final_bits))
    for index in range(low.first_flow, low.end_flow):
        flow, bound = model.flows[index], search.flow_bounds[index]
        load = bits * (low.spread if flow.at_high else 1.0) / model.ports[flow.port].widest
        bound.load[NO_REUSE] = load if sums_return or not flow.returning else 0.0
        words = bound.load[NO_REUSE] * (high.copies if flow.at_high else low.copies)
        bound.energy[NO_REUSE] = np.floor(words * (1 + 1e-14)) * flow.word_energy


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
def add_scenario(
    model: Record, search: Record, cycles: float, unreused: int, briefly_reused: int, longest_run: float
) -> None:
    """Lower the bounds to those of one case, in which some operands have no reuse, and some only a short run of it."""
    energy, latency, outer_due = model.fixed_energy, max(cycles, model.vector_cycles), search.outer_energy
    for port_index in range(model.port_count):
        port, load = model.ports[port_index], 0.0
        for index in range(port.first, port.end):
            bound, low = search.flow_bounds[model.port_flows[index]], model.flows[model.port_flows[index]].low
            share, which = 0.0, model.levels[low].operand
            if low == model.operands[OUTPUT].bottom:
                share = 1.0
            elif search.rules[low].holds_one or low == accumulator(model):
                share = 1.0 if has(unreused, which) else has(briefly_reused, which) / longest_run
            # Words are rounded down once per flow.
            word = model.flows[model.port_flows[index]].word_energy * (share < 1)
            least = max(bound.energy[FULL_REUSE], share * bound.energy[NO_REUSE] - word)
            energy += least
            outer_due -= least * search.rules[low].outer
            load += max(bound.load[FULL_REUSE], share * bound.load[NO_REUSE])
        latency = max(latency, load)
    energy += max(0.0, outer_due)
    latency += model.overhead
    search.least_energy = min(search.least_energy, energy)
    search.least_latency = min(search.least_latency, latency)
    search.least_value = min(search.least_value, value_of(search, energy, latency))


@inner
def combine_flow_bounds(model: Record, search: Record, cycles: float, possible: int, certain: int, sums: float) -> None:
    """Set the least energy, latency and objective over the innermost loop, given the loops that may and must run."""
    search.least_energy = search.least_latency = search.least_value = np.inf
    briefly_reused = tried = 0
    for which in range(1, 3):
        if possible & ~model.operands[which].relevant & ~model.operands[OUTPUT].direct == 0:
            briefly_reused |= 1 << which
    for loop in range(model.loop_count if sums >= 1 else 0):
        grown = operands_grown_by(model, loop)
        if (possible and not has(possible, loop)) or search.waits_for[loop] & certain or has(tried, grown):
            continue
        tried |= 1 << grown
        add_scenario(model, search, cycles, grown, widen(0), sums)
        if has(grown, OUTPUT) and sums >= 2:
            add_scenario(model, search, cycles, grown & ~(1 << OUTPUT), briefly_reused, sums)


@inner
def bound_box(model: Record, search: Record) -> None:
    """Bound every spatial mapping between `search.least` and `search.most`."""
    every = ~widen(0)
    total, rows, possible, certain = 1.0, 1.0, 0, 0
    for loop in range(model.loop_count):
        passes = np.ceil(model.sizes[loop] / loop_ways(model, search, every, loop))
        total *= passes
        rows *= 1.0 if loop == model.row_loop else passes
        possible |= (model.sizes[loop] > 1) << loop
        certain |= (passes > 1) << loop
    sums_return = certain & ~model.operands[OUTPUT].relevant != 0
    drain = model.array_op_cycles
    for axis in range(model.axis_count):
        if has(model.systolic, axis):
            used = 1.0
            for loop in range(model.loop_count):
                used *= search.least[axis, loop]
            drain += used - 1
    for index in range(model.level_count - 1):
        bound_link_of_box(model, search, index, sums_return)
    steps, sums = max(total, model.macs / ways(model, search, every, every)), sums_held(model, 1.0, sums_return)
    # No row is longer than its loop, or than the first level has sums.
    longest_row = 1.0 if model.row_loop == NO_LOOP else min(model.sizes[model.row_loop], max(sums, 1.0))
    total = max(steps * model.cycles_per_mac, max(rows, steps / longest_row) * model.min_row_cycles * (1 - 1e-14))
    macro = model.macro
    if macro.present:
        columns = ways(model, search, 1 << macro.column_axis, every)
        rows = ways(model, search, 1 << macro.row_axis, every)
        least = (macro.always / rows + macro.per_row) / columns + macro.per_column / rows + macro.least_trees
        model.fixed_energy = least * (1 - 1e-14) + model.op_energy
    combine_flow_bounds(model, search, total + drain, possible, certain, sums)


@inner
def bound_unrolling(model: Record, search: Record) -> None:
    """Unroll the model's spatial mapping and bound it. The bounds are infinite if it allows no temporal mapping."""
    unroll(model)
    running, possible = 0, True
    for loop in range(model.loop_count):
        model.below[loop] = 1.0
        passes, fixed = model.passes[loop], search.fixed_passes[loop]
        possible &= (
            fixed - search.fixed_inside[loop] < passes <= fixed if has(search.only_fixed, loop) else fixed <= passes
        )
        if passes > 1:
            running |= 1 << loop
    multiplier = model.operands[OUTPUT].bottom
    place(model, model.levels[multiplier])
    for index in range(model.level_count):
        level = model.levels[index]
        bits = model.levels[multiplier].bits if index == multiplier + 1 else search.rules[index].least_bits
        if level.memory != MULTIPLIER:
            possible &= level.lanes * bits <= model.memories[level.memory].capacity * (1 + 1e-9)
    sums_return = running & ~model.operands[OUTPUT].relevant != 0
    sums = sums_held(model, model.levels[accumulator(model)].lanes, sums_return)
    bound_links_exactly(model, search)
    if sums >= 2:
        bound_accumulator_unrounded(model, search, sums_return)
    idle = max(model.least_bubbles, bubbles(model, max(sums, 1.0)))
    combine_flow_bounds(model, search, model.total + model.drain + idle, running, running, sums)
    if not possible:
        search.least_energy = search.least_latency = search.least_value = np.inf
