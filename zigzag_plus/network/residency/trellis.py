"""Every placement as a path: a state is the homes of the tensors that are alive, and an edge is a step's option."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import inf

from zigzag_plus.network.residency.homes import Choices
from zigzag_plus.network.residency.options import Option, held_bits, option_for
from zigzag_plus.network.routes import Home
from zigzag_plus.network.schedule import Schedule, Step

# Over all steps, and at one.
MOST_STATES = 40_000
LEAST_WIDTH, MOST_WIDTH = 16, 4096

# The number of the weights' placement, and the homes of the tensors that are carried.
State = tuple[int, tuple[Home, ...]]
# From a state before the step to one after it, by the option with that number.
Edge = tuple[int, int, int]
Path = tuple[int, ...]


class Trellis:
    """`starts` are the placements of the weights, and `gains` has the pJ that each home roughly saves.

    Where too many tensors are alive at once, the most promising state for each fill of the memories is kept, and
    the trellis is not `complete`. `blocked` is the step that no placement gets past, if there is one.
    """

    def __init__(
        self,
        schedule: Schedule,
        choices: Choices,
        tasks: Sequence[int],
        starts: Sequence[Mapping[str, Home]],
        gains: Mapping[tuple[str, Home], float],
    ) -> None:
        self._schedule, self._choices, self._starts, self._gains = schedule, choices, starts, gains
        self._room = {memory.name: memory.size for memory in schedule.accelerator.memories}
        self._kept = [self._bits_by_home(start.items()) for start in starts]
        self._width = min(max(MOST_STATES // max(len(tasks) * len(starts), 1), LEAST_WIDTH), MOST_WIDTH)
        self._numbers: dict[Option, int] = {}
        self.edges: list[list[Edge]] = []
        self.widths: list[int] = [len(starts)]
        self.complete = True
        self.blocked: Step | None = None
        self._build(tasks)
        self.options = list(self._numbers)

    def shortest(self, costs: Sequence[float], shares: Sequence[float]) -> Path | None:
        """The path with the least sum of its options' costs, each times the share of its step, which is above 0."""
        reach, trail = [0.0] * self.widths[0], []
        for edges, width, share in zip(self.edges, self.widths[1:], shares, strict=True):
            ahead, came = [inf] * width, [(0, 0, 0)] * width
            for edge in edges:
                source, target, option = edge
                if (cost := reach[source] + share * costs[option]) < ahead[target]:
                    ahead[target], came[target] = cost, edge
            reach = ahead
            trail.append(came)
        if min(reach, default=inf) == inf:
            return None
        state, path = reach.index(min(reach)), []
        for came in reversed(trail):
            state, _, option = came[state]
            path.append(option)
        return tuple(reversed(path))

    @cached_property
    def path_count(self) -> int:
        counts = [1] * self.widths[0]
        for edges, width in zip(self.edges, self.widths[1:], strict=True):
            ahead = [0] * width
            for source, target, _ in edges:
                ahead[target] += counts[source]
            counts = ahead
        return sum(counts)

    @cached_property
    def paths(self) -> list[Path]:
        tails: list[list[Path]] = [[()] for _ in range(self.widths[-1])]
        for edges, width in zip(reversed(self.edges), reversed(self.widths[:-1]), strict=True):
            longer: list[list[Path]] = [[] for _ in range(width)]
            for source, target, option in edges:
                longer[source] += [(option, *tail) for tail in tails[target]]
            tails = longer
        return [path for paths in tails for path in paths]

    def _build(self, tasks: Sequence[int]) -> None:
        entering, leaving = self._spans()
        carried: list[str] = []
        # Each state has its number, and the most that a path to it has gained.
        states = {(start, tuple[Home, ...]()): (start, 0.0) for start in range(len(self._starts))}
        for position, step in enumerate(self._schedule.steps):
            for name in entering.get(position, ()):
                carried.append(name)
                states = {
                    (start, (*homes, home)): (number, gain + self._gains[name, home])
                    for (start, homes), (number, gain) in states.items()
                    for home in self._choices[name]
                }
                if len(states) > self._width * len(self._starts):
                    states = self._thinned(states, carried)
            staying = [place for place, name in enumerate(carried) if leaving[name] > position]
            states = self._cross(step, tasks[position], states, carried, staying)
            if not states and self.blocked is None:
                self.blocked = step
            carried = [carried[place] for place in staying]

    def _spans(self) -> tuple[dict[int, list[str]], dict[str, int]]:
        """The activations with a choice that first matter at each step, and the step at which each last does."""
        entering: dict[int, list[str]] = {}
        leaving: dict[str, int] = {}
        for position, step in enumerate(self._schedule.steps):
            for name in (*step.alive, *(use.tensor for use in step.uses)):
                if name in self._choices and self._schedule.tensors[name].role != "weight":
                    if name not in leaving:
                        entering.setdefault(position, []).append(name)
                    leaving[name] = position
        return entering, leaving

    def _cross(
        self, step: Step, task: int, states: Mapping[State, tuple[int, float]], carried: list[str], staying: list[int]
    ) -> dict[State, tuple[int, float]]:
        weights = [
            {use.tensor: start[use.tensor] for use in step.uses if use.tensor in start} for start in self._starts
        ]
        ahead: dict[State, tuple[int, float]] = {}
        edges = []
        for (start, placed), (source, gain) in states.items():
            homes = dict(zip(carried, placed, strict=True)) | weights[start]
            held = held_bits(self._schedule, step, homes, self._kept[start])
            if any(bits > self._room[memory] for memory, bits in held.items()):
                continue
            option = self._numbers.setdefault(option_for(self._schedule, step, task, homes, held), len(self._numbers))
            state = start, tuple([placed[place] for place in staying])
            target, best = ahead.get(state, (len(ahead), gain))
            ahead[state] = target, max(best, gain)
            edges.append((source, target, option))
        self.edges.append(edges)
        self.widths.append(len(ahead))
        return ahead

    def _thinned(self, states: Mapping[State, tuple[int, float]], carried: list[str]) -> dict[State, tuple[int, float]]:
        """As in a knapsack with rounded sizes. The emptiest state stays too, as it always leads on."""
        self.complete = False
        fills = {state: self._bits_by_home(zip(carried, state[1], strict=True)) for state in states}
        emptiest = {state[0]: state for state in sorted(states, key=lambda state: -sum(fills[state].values()))}
        by_gain = sorted(states, key=lambda state: states[state][1])
        grades = self._width
        while True:
            best = {(state[0], *self._graded(fills[state], grades)): state for state in by_gain}
            if grades == 0 or len(best) <= self._width * len(self._starts) // 2:
                return {state: states[state] for state in (*emptiest.values(), *best.values())}
            grades //= 2

    def _graded(self, fill: Mapping[str, int], grades: int) -> Iterator[int]:
        return (fill.get(memory, 0) * grades // size for memory, size in self._room.items())

    def _bits_by_home(self, homes: Iterable[tuple[str, Home]]) -> dict[str, int]:
        bits: dict[str, int] = {}
        for name, home in homes:
            if home:
                bits[home] = bits.get(home, 0) + self._schedule.sizes[name]
        return bits
