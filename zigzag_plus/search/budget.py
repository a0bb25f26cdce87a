"""How long a search goes on, and which gap it accepts meanwhile.

Work is counted in steps, never in time, so that results do not depend on the machine.
"""

from math import inf

from zigzag_plus.search.problem import Problem

# Rows of (steps, gap): until so many steps, any larger gap is worth closing. The search ends with the last row.
GapSchedule = tuple[tuple[int, float], ...]
GAP_SCHEDULE: GapSchedule = (
    (2_000_000, 0),
    (4_000_000, 0.0009),
    (6_000_000, 0.004),
    (10_000_000, 0.009),
    (15_000_000, 0.019),
)
# What follows that schedule where it leaves a wide gap.
EXTENSION: GapSchedule = ((45_000_000, 0.039),)
ENERGY_SCHEDULE: GapSchedule = ((200_000_000, 0.0),)
MIXED_ENERGY_SCHEDULE: GapSchedule = ((60_000_000, 0.0),)
ROUGH_SCHEDULE: GapSchedule = ((50_000, 0.03), (200_000, 0.08))


def gap_schedule(problem: Problem, *, mixed: bool) -> GapSchedule:
    """For the spatial mappings with one loop on each axis, or for the `mixed` ones, which are searched after them."""
    schedule = GAP_SCHEDULE
    if problem.rough:
        schedule = ROUGH_SCHEDULE
    elif problem.objective == "energy" and not problem.pj_per_cycle:
        schedule = MIXED_ENERGY_SCHEDULE if mixed else ENERGY_SCHEDULE
    share = min(1.0, (problem.step_budget or inf) / schedule[-1][0])
    return tuple((round(share * steps), gap) for steps, gap in schedule)


def extension_of(schedule: GapSchedule, problem: Problem) -> GapSchedule:
    """The rows that follow a schedule. They come apart from it, so that the search does not count on their steps."""
    return EXTENSION if schedule == GAP_SCHEDULE and not problem.step_budget else ()


def schedule_until_found(problem: Problem) -> GapSchedule:
    """For a search that has no mapping yet."""
    return ((10 * problem.step_budget, 0.0),) if problem.step_budget else ENERGY_SCHEDULE
