"""A required loop order as an automaton: its phases, and the moves between them."""

from dataclasses import dataclass, field
from itertools import takewhile
from math import prod

import numpy as np

from zigzag_plus.cost.encoding import Encoding
from zigzag_plus.cost.kernels.records import Array, mask
from zigzag_plus.mapping.constraints import Constraints, OrderedLoop
from zigzag_plus.search.kernels.records import MAX_LEFT, MOVE, NONE, PHASE


def prime_factors(number: int) -> list[int]:
    factors, prime = [], 2
    while prime * prime <= number:
        while number % prime == 0:
            factors.append(prime)
            number //= prime
        prime += 1
    return factors + [number] * (number > 1)


def fixed_passes(ordering: tuple[OrderedLoop, ...]) -> dict[str, int]:
    """Per named loop, the product of the sizes that the ordering gives it."""
    return {
        named.loop: prod(entry.size or 1 for entry in ordering if entry.loop == named.loop)
        for named in ordering
        if named.loop
    }


def wholly_fixed(ordering: tuple[OrderedLoop, ...]) -> list[str]:
    """The loops whose given sizes must be all of their passes, since the rest would have nowhere to go."""
    open_loops = {entry.loop for entry in ordering if entry.size is None}
    return [] if None in open_loops else [loop for loop in fixed_passes(ordering) if loop not in open_loops]


def loops_inside(ordering: tuple[OrderedLoop, ...], loop: str) -> list[str]:
    """The loops that lie wholly inside a loop, in every order that is allowed."""
    names = [entry.loop for entry in ordering]
    if None in names:
        return []
    start = names.index(loop) if loop in names else len(names)
    return [name for name in names[:start] if name and name not in names[start:]]


def loops_begun_before(ordering: tuple[OrderedLoop, ...], loop: str) -> list[str]:
    """The loops that begin before a loop does, if they have any passes, in every order that is allowed."""
    earlier = takewhile(lambda entry: entry.loop not in (loop, None), ordering)
    fixed, has_wildcard = fixed_passes(ordering), OrderedLoop() in ordering
    # Beside a wildcard, an open entry must run, unless given sizes may be all of its loop.
    begun = [
        entry.loop
        for entry in earlier
        if entry.loop and (entry.size > 1 if entry.size else has_wildcard and fixed[entry.loop] == 1)
    ]
    return begun + loops_inside(ordering, loop)


@dataclass
class _Phase:
    entry: int
    moves: list[tuple[int, int, int, int]] = field(default_factory=list)
    done: int = 1


def order_automaton(encoding: Encoding, constraints: Constraints) -> tuple[Array, Array]:
    """The `PHASE` and `MOVE` arrays. Moves lead only to the same or a later phase, and the last phase accepts."""
    ordering, every = constraints.ordering, (1 << len(encoding.loops)) - 1
    has_wildcard = OrderedLoop() in ordering
    unnamed = 0 if has_wildcard else every & ~mask([encoding.loops[loop] for loop in fixed_passes(ordering)])
    entry_loops = [1 << encoding.loops[entry.loop] if entry.loop else every for entry in ordering]
    phases: list[_Phase] = []
    for index, (entry, loops) in enumerate(zip(ordering, entry_loops, strict=True)):
        here = len(phases)
        if entry.size is not None:
            phases += _fixed_size_phases(index, loops, entry.size, here)
            continue
        if has_wildcard and entry.loop and entry not in ordering[:index]:
            phases.append(_Phase(index, [(loops, 0, here + 1, NONE), (0, 0, here + 2, encoding.loops[entry.loop])]))
            here += 1
        phases.append(_Phase(index, [(loops, 0, here, NONE), (0, 0, here + 1, NONE)]))
    phases.append(_Phase(len(ordering), [(unnamed, 0, len(phases), NONE)] * bool(unnamed)))

    table, first = np.zeros(len(phases), PHASE), 0
    for index, phase in enumerate(phases):
        to_come = unnamed
        for loops in entry_loops[phase.entry :]:
            to_come |= loops
        settled = _settled(encoding, constraints, phase.entry)
        table[index] = (first, first + len(phase.moves), phase.entry, every & ~to_come, settled)
        first += len(phase.moves)
    return table, np.array([(*move, phase.done) for phase in phases for move in phase.moves], MOVE)


def _fixed_size_phases(entry: int, loops: int, size: int, first: int) -> list[_Phase]:
    """A phase for each proper divisor, so that a cut can fall inside the loop."""
    if size == 1:
        return [_Phase(entry, [(0, 0, first + 1, NONE)])]
    primes, divisors = prime_factors(size), {1}
    for prime in primes:
        divisors |= {divisor * prime for divisor in divisors}
    phase_of = {divisor: phase for phase, divisor in enumerate(sorted(divisors), first)}
    return [
        _Phase(entry, [(loops, p, phase_of[done * p], NONE) for p in sorted({*primes}) if done * p in phase_of], done)
        for done in sorted(divisors)[:-1]
    ]


def _settled(encoding: Encoding, constraints: Constraints, entry: int) -> list[int]:
    """Per operand, how many of its given cuts lie above the start of an entry."""
    cuts = dict(constraints.cuts)
    return [
        sum(cut > entry for cut in cuts[operand.name][: len(encoding.levels[operand.name]) - 1])
        if operand.name in cuts
        else MAX_LEFT
        for operand in encoding.layer.einsum.operands
    ]
