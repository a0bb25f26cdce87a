"""The searches of a plan. None is made twice, and all count against one allowance of steps."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from zigzag_plus.hardware.accelerator import Accelerator
from zigzag_plus.mapping.mapping import Mapping
from zigzag_plus.network.residency.options import Option, Task, problem_for
from zigzag_plus.network.streaming import Stream, StreamCost, stream_cost
from zigzag_plus.search.problem import NoMappingError, OutOfStepsError, Problem, Solution
from zigzag_plus.search.solver import Spread, solve

_UNLIMITED = -(1 << 60)
# What it takes to set up a search and read its answer, in the search's steps.
_STEPS_PER_SEARCH = 30_000


class Workshop:
    """What all prices share: the tasks, the searches with the steps that they took, and the mappings found so far."""

    def __init__(self, accelerator: Accelerator, tasks: Sequence[Task], spread: Spread) -> None:
        self.accelerator, self.tasks, self._spread = accelerator, tasks, spread
        self.steps = 0
        self.mappings: dict[int, dict[Mapping, None]] = {number: {} for number in range(len(tasks))}
        # By task, those of its layer alone.
        self.notes: dict[int, tuple[str, ...]] = {}
        # By task, the most steps of one search.
        self.patience: dict[int, int] = {}
        self._solved: dict[Problem, Solution | float] = {}
        self._streams: dict[Option, StreamCost] = {}

    def search(self, problems: Sequence[Problem]) -> list[Solution | float]:
        """Where no mapping is found, a bound: infinity if there is none, else 0."""
        new = [problem for problem in dict.fromkeys(problems) if problem not in self._solved]
        for problem, solution in zip(new, self._spread(_solve_if_possible, new), strict=True):
            self._solved[problem] = solution
            # That nothing fits is seen at once, but a search that gave up has used all its steps.
            unsolved = 0 if solution == inf else problem.most_steps or 0
            self.steps += _STEPS_PER_SEARCH + (solution.steps if isinstance(solution, Solution) else unsolved)
        return [self._solved[problem] for problem in problems]

    def remember(self, task: int, mapping: Mapping) -> None:
        self.mappings[task].pop(mapping, None)
        self.mappings[task][mapping] = None

    def stream(self, option: Option) -> StreamCost:
        if option not in self._streams:
            task = self.tasks[option.task]
            pairs = zip(task.uses, option.homes, strict=True)
            streams = [Stream(use.operand, use.elements, use.bits, home) for use, home in pairs]
            self._streams[option] = stream_cost(self.accelerator, task.ops, streams)
        return self._streams[option]


def _solve_if_possible(problem: Problem) -> Solution | float:
    try:
        return solve(problem)
    except OutOfStepsError:
        # A relaxed problem has a mapping, and all hopes and bounds of its layer rest on it.
        is_relaxed = dict(problem.reserved_bits) == {home: _UNLIMITED for _, home in problem.top_levels}
        return _solve_if_possible(replace(problem, most_steps=None)) if is_relaxed and problem.most_steps else 0.0
    except NoMappingError:
        return inf


def relaxed_problem(task: Task) -> Problem:
    """Any mapping under any option is one of this problem's, less the links above the nearest homes."""
    problem = problem_for(task, Option(0, task.nearest))
    unlimited = tuple((home, _UNLIMITED) for home in sorted({home for home in task.nearest if home}))
    return replace(problem, reserved_bits=unlimited)
