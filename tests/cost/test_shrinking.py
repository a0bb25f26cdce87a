"""A smaller loop, under the same tile sizes."""

import random
from dataclasses import replace

import pytest

from tests.oracles.random_cases import random_accelerator, random_layer, random_mapping, with_timing
from zigzag_plus.cost.encoding import Encoding
from zigzag_plus.cost.evaluation import evaluate
from zigzag_plus.mapping.mapping import DEFAULT_LINKS
from zigzag_plus.mapping.tiling import tile_count, ways_unrolled, well_formed


def resized(layer, loop, size):
    ranks = tuple((layer.einsum.sizes | {loop: size}).items())
    return replace(layer, einsum=replace(layer.einsum, ranks=ranks))


def with_passes(mapping, loop, passes):
    sizes = iter(well_formed([size for name, size in mapping.temporal if name == loop], passes))
    return mapping._replace(temporal=tuple((name, next(sizes) if name == loop else n) for name, n in mapping.temporal))


@pytest.mark.parametrize("seed", range(4))
def test_shrinking_a_loop_never_raises_the_energy(seed):
    rng, compared = random.Random(seed), 0
    while compared < 250:
        layer, accelerator = random_layer(rng, 8), random_accelerator(rng, 4, 3)
        accelerator = with_timing(rng, accelerator) if seed % 2 else accelerator
        loop, size = rng.choice(list(layer.einsum.sizes)), rng.randint(2, rng.choice([9, 300]))
        layer, smaller = resized(layer, loop, size), rng.choice([size - 1, rng.randint(1, size - 1)])
        mapping = random_mapping(rng, layer, accelerator)
        ways = ways_unrolled(mapping.spatial, loop)
        passes = tile_count(smaller, ways)
        # On 3 lanes, a loop of 4 keeps 2 at work on average and a loop of 3 all three, which takes more copies.
        if smaller < ways or smaller / passes > size / tile_count(size, ways):
            continue
        # What overlapping windows take from their sender is an estimate, which rounds average factors up.
        pairs = [(window.outer, window.inner) for window in layer.einsum.windows.values()]
        if any(loop in pair and all(ways_unrolled(mapping.spatial, rank) > 1 for rank in pair) for pair in pairs):
            continue
        before = evaluate(Encoding(layer, accelerator, DEFAULT_LINKS), mapping)
        encoding = Encoding(resized(layer, loop, smaller), accelerator, DEFAULT_LINKS)
        after = evaluate(encoding, with_passes(mapping, loop, passes))
        assert after.energy_pj <= before.energy_pj, (layer, loop, smaller, mapping)
        compared += 1
