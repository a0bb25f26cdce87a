"""The best placement at one price: take the most hopeful, cost it truly, and go on until hope and truth agree."""

from collections.abc import Callable, Sequence
from math import fsum, inf

from zigzag_plus.network.residency.options import Placement
from zigzag_plus.network.residency.pricing import Pricing
from zigzag_plus.network.residency.trellis import Path, Trellis
from zigzag_plus.network.schedule import Schedule

MOST_ROUNDS = 400
# With `If` nodes a total is the worst of several sums. So few placements are listed, and more are weighted in turns.
_MOST_LISTED = 512
_TURNS = 4
# An arm that is off the worst path still gets its best plan.
_LEAST_SHARE = 1e-6


def refine(
    schedule: Schedule, trellis: Trellis, pricing: Pricing, tolerance: float, may_go_on: Callable[[int], bool]
) -> Placement | None:
    """`may_go_on` is told the rounds so far. It is not asked until some placement is known to fit."""
    best: Path | None = None
    value = inf
    for rounds in range(MOST_ROUNDS):
        ranks = [pricing.outlook(option)[0] for option in trellis.options]
        hopeful, hope, _ = cheapest(schedule, trellis, ranks)
        if rounds:
            known = [
                rank if option in pricing.settled else inf for option, rank in zip(trellis.options, ranks, strict=True)
            ]
            best, value, _ = cheapest(schedule, trellis, known)
        if hopeful is None or value <= hope * (1 + tolerance) or (best is not None and not may_go_on(rounds)):
            break
        wanted = [trellis.options[number] for number in hopeful]
        if rounds and all(option in pricing.settled for option in wanted):
            best = hopeful if hope < value else best
            break
        pricing.settle(wanted)
    if best is None:
        return None
    options = [trellis.options[number] for number in best]
    return Placement.of(schedule, options, [outcome for option in options if (outcome := pricing.settled[option])])


def cheapest(schedule: Schedule, trellis: Trellis, costs: Sequence[float]) -> tuple[Path | None, float, float]:
    """A path with a low total, that total, and a bound on the lowest."""

    def figures(path: Path) -> list[float]:
        return [costs[number] for number in path]

    if schedule.branches and trellis.path_count <= _MOST_LISTED:
        possible = [path for path in trellis.paths if inf not in figures(path)]
        # The sum breaks ties, for the sake of the arms that do not count.
        path = min(possible, key=lambda path: (schedule.total(figures(path)), sum(figures(path))), default=None)
        total = inf if path is None else schedule.total(figures(path))
        return path, total, total
    shares = [float(step.node.repeats) for step in schedule.steps]
    best = trellis.shortest(costs, [share or _LEAST_SHARE for share in shares])
    if best is None:
        return None, inf, inf
    path, total = best, schedule.total(figures(best))
    bound = 0.0 if schedule.branches else total
    for turn in range(_TURNS if schedule.branches else 0):
        # Any mix of paths costs no more than the worst of them, so the least under it is a bound.
        worst = schedule.shares(figures(path))
        shares = [(turn * share + counted) / (turn + 1) for share, counted in zip(shares, worst, strict=True)]
        exact = trellis.shortest(costs, [max(share, 1e-30) for share in shares]) or path
        bound = max(bound, fsum(share * cost for share, cost in zip(shares, figures(exact), strict=True)))
        path = trellis.shortest(costs, [max(share, _LEAST_SHARE) for share in shares]) or path
        if schedule.total(figures(path)) < total:
            best, total = path, schedule.total(figures(path))
        if total <= bound * (1 + 1e-9):
            break
    return best, total, bound
