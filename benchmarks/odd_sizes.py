"""What tiles that need not divide gain, and how much the search misses outside the sizes that its bound covers.

    python benchmarks/odd_sizes.py [--pairs 400]

It draws seeded layers, and shortens one loop of each. A shorter loop can use the longer one's tiles, so whatever its
bound lies above the longer one's result is a mapping that was missed. It takes about a minute.
"""

import argparse
import random
from dataclasses import replace
from statistics import geometric_mean

from zigzag_plus.hardware.reader import load_accelerator
from zigzag_plus.mapping.constraints import Constraints
from zigzag_plus.search.mapper import Mapper
from zigzag_plus.search.problem import Problem
from zigzag_plus.workload.entry import layer_from_entry

ACCELERATORS = ("tpu_like", "edge_npu", "gemm_core", "eyeriss_like")
PRECISION = {"operand_precision": {"W": 8, "I": 8, "O": 16, "O_final": 8}}
PRODUCT = {"operator_type": "Gemm", "equation": "O[d][k]+=I[d][c]*W[c][k]", "loop_dims": ["D", "C", "K"]}
CONVOLUTION = {
    "operator_type": "Conv",
    "equation": "O[k][oy][ox]+=W[k][c][fy][fx]*I[c][iy][ix]",
    "dimension_relations": ["ix=1*ox+1*fx", "iy=1*oy+1*fy"],
    "loop_dims": ["K", "C", "OY", "OX", "FY", "FX"],
}


def draw_layers(rng):
    """A layer, and the same with one loop shorter."""
    if rng.random() < 0.65:
        entry = PRODUCT
        sizes = [rng.choice([rng.randint(2, 200), 2 ** rng.randint(3, 13), rng.randint(100, 5000)]) for _ in range(3)]
    else:
        entry, side, taps = CONVOLUTION, rng.choice([7, 14, 28, 56]), rng.choice([1, 3, 5])
        sizes = [rng.choice([16, 32, 64, 96, 256]), rng.choice([3, 16, 64, 128]), side, side, taps, taps]
    shorter, at = list(sizes), rng.randrange(len(sizes))
    shorter[at] = max(1, sizes[at] - rng.choice([1, 1, 1, 2, 3, rng.randint(1, sizes[at])]))
    return [layer_from_entry(entry | PRECISION | {"loop_sizes": each}) for each in (sizes, shorter)]


def compare(mapper, rng, objective):
    """The shorter layer's bound over the longer one's result, and its result over that with dividing tiles."""
    accelerator = load_accelerator(rng.choice(ACCELERATORS))[0]
    longer, shorter = (Problem(layer, accelerator, objective=objective) for layer in draw_layers(rng))
    dividing = replace(shorter, constraints=Constraints(dividing=True))
    long, short, divided = (each.value_of(mapper.solve(each).cost) for each in (longer, shorter, dividing))
    return mapper.solve(shorter).lower_bound / long, short / divided


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pairs", type=int, default=400, help="how many layers to draw for each objective")
    pairs = parser.parse_args().pairs
    print("| objective | against dividing tiles, mean | best | worst | shorter layers that cost more | by at most |")
    print("|---|---|---|---|---|---|")
    for objective in ("energy", "latency"):
        rng = random.Random(objective)
        rises, gains = zip(*(compare(Mapper(1), rng, objective) for _ in range(pairs)), strict=True)
        cells = [f"{ratio - 1:+.2%}" for ratio in (geometric_mean(gains), min(gains), max(gains))]
        cells += [f"{sum(rise > 1 + 1e-9 for rise in rises)} of {pairs}", f"{max(*rises, 1) - 1:.2%}"]
        print(f"| {objective} | {' | '.join(cells)} |", flush=True)
