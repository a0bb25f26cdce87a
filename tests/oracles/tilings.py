"""Lists every schedule of a tiny chain of layers: each way to cut it into segments, and each tiling of those.

It knows nothing of bounds, shortlists or the trellis. It prices a tiling with the product's own `evaluate`, which the
execution and the simulation check, and maps each tile with a full search.
"""

from functools import cache
from itertools import combinations, permutations, product

from tests.oracles.fusable_graphs import Net
from zigzag_plus import Pipeline, Stage
from zigzag_plus.network.deepening import NEVER, Deepener
from zigzag_plus.network.fusion.chain_finder import ChainFinder
from zigzag_plus.network.fusion.evaluation import evaluate
from zigzag_plus.network.fusion.footprints import is_online
from zigzag_plus.network.fusion.layout import Layout, may_be_held, possible_holders
from zigzag_plus.network.fusion.tiles import TileCosts
from zigzag_plus.network.fusion.tiling import Hold, Loop, Tiling, units_of
from zigzag_plus.network.objective import ObjectiveWeights
from zigzag_plus.network.segments import Segments
from zigzag_plus.pipeline import inner_keys
from zigzag_plus.search.mapper import Mapper

WEIGHTS = {"energy": ObjectiveWeights(1.0, 0.0), "latency": ObjectiveWeights(0.0, 1.0)}


def tiny_chain(seed):
    """Two products, two convolutions in 1D, or one head of attention. Each step reads only the one before it."""
    net = Net(seed)
    rng = net.rng
    if seed % 3 == 0:
        rows, width, hidden = rng.randint(3, 5), rng.randint(2, 3), rng.randint(4, 6)
        x = net.node("MatMul", net.input(rows, width), net.weights(width, hidden))
        return net.model(net.node("MatMul", x, net.weights(hidden, rng.randint(2, 4))))
    if seed % 3 == 1:
        x = net.node("Conv", net.input(1, 2, rng.randint(8, 10)), net.weights(rng.randint(2, 3), 2, 3))
        return net.model(net.node("Conv", x, net.weights(2, net.shapes[x][1], 2), strides=[rng.randint(1, 2)]))
    queries, keys, width = rng.randint(4, 6), rng.randint(4, 6), rng.randint(2, 3)
    scores = net.node("MatMul", net.input(queries, width), net.input(width, keys))
    return net.model(net.node("MatMul", net.node("Softmax", scores, axis=-1), net.input(keys, width)))


def run_with_schedule(model, chip, **options):
    """The result, and the schedule that its plan started from."""
    seen = []

    class See(Stage):
        name, needs = "see", (inner_keys.SCHEDULE,)

        def run(self, context):
            seen.append(context[inner_keys.SCHEDULE])

    return Pipeline.default().insert_before("total", See()).run(model, chip, **options), seen[0]


def least_total(schedule, objective):
    """The least energy or latency of all schedules on a chip with one `buffer`, and how many tilings fit."""
    weights, steps, fitting = WEIGHTS[objective], schedule.steps, []
    segments = Segments(schedule, {}, Mapper(1))
    tiles = TileCosts(segments, weights, 10_000_000, 0.0, Deepener(segments, NEVER, 0.0), {})

    @cache
    def least(first, last, before, behind):
        """For one segment, given the levels of the tensors that enter and leave it."""
        found = ChainFinder(schedule, steps, (), thorough=True).chain_between(first, last)
        if found is None:
            return float("inf")
        levels = {_result(steps[first - 1]): before} if first else {}
        homes = dict.fromkeys(found.stored) | levels | {_result(steps[last]): behind}
        reserved = schedule.bits_by_memory(homes)
        layouts = (Layout(found.chain, tiling, homes) for tiling in _tilings(found.chain))
        costed = (evaluate(layout, reserved, segments, tiles) for layout in layouts if _is_allowed(layout))
        values = [weights.value(each.energy_pj, each.latency_cycles) for each in costed if each]
        fitting.append(len(values))
        return min(values, default=float("inf"))

    totals = []
    for count in range(len(steps)):
        for cuts, between in product(
            combinations(range(1, len(steps)), count), product((None, "buffer"), repeat=count)
        ):
            edges, levels = (0, *cuts, len(steps)), (None, *between, None)
            totals.append(sum(least(edges[at], edges[at + 1] - 1, *levels[at : at + 2]) for at in range(count + 1)))
    return min(totals), sum(fitting)


def _result(step):
    return next(access.tensor for access in step.accesses if access.operand == "O")


def _tilings(chain):
    """A step on its own has loops only for the sake of its halos: any other loop is one of its mapping."""
    has_loops = len(chain.steps) > 1 or any(rank.has_halos for rank in chain.ranks)
    numbers = range(len(chain.loops) * has_loops)
    holds = [
        (Hold.ONCE,) if each.is_inner else tuple(Hold) if has_loops else (Hold.STREAMED,) for each in chain.tensors
    ]
    for recomputes, count in product({False, chain.may_recompute}, range(len(numbers) + 1)):
        for order in permutations(numbers, count):
            sizes = (range(1, units_of(chain.loops[number], recomputes=recomputes)) for number in order)
            for tiles, held, overlaps in product(product(*sizes), product(*holds), (False, True)):
                loops = tuple(map(Loop, order, tiles))
                yield Tiling(loops, held, "buffer", "buffer", "buffer", recomputes, overlaps)


def _is_allowed(layout):
    chain, prints = layout.chain, layout.footprints
    if any(is_online(chain, loop) for loop in prints.loops[:-1]):
        return False
    for number, (tensor, hold) in enumerate(zip(chain.tensors, layout.tiling.holds, strict=True)):
        if hold == Hold.STREAMED and number in prints.sums and layout.homes[tensor.name]:
            return False
        if hold != Hold.STREAMED and not (possible_holders(chain, tensor) and may_be_held(prints, number, hold)):
            return False
    return True
