"""The cheap bounds decide which spatial mappings are never searched, so they are checked on larger cases too."""

import random
from contextlib import suppress
from dataclasses import replace
from math import ceil, prod

import numpy as np
import pytest

from tests.oracles import plain_model
from tests.oracles.random_cases import random_accelerator, random_layer, random_mapping, with_extras, with_timing
from tests.solving import solve
from zigzag_plus.cost.encoding import Encoding
from zigzag_plus.cost.kernels.records import fill
from zigzag_plus.mapping.constraints import Constraints
from zigzag_plus.mapping.mapping import DEFAULT_LINKS
from zigzag_plus.search.kernels import spatial
from zigzag_plus.search.kernels.records import GROUPS
from zigzag_plus.search.problem import NoMappingError, Problem
from zigzag_plus.search.space import allow_unrollings, new_search
from zigzag_plus.search.workspace import WORKSPACE
from zigzag_plus.workload.einsum import Einsum, Operand, Window


def wastes_lanes(sizes, factors):
    """Whether a loop's largest factor could be less. Then the search leaves it to a box with smaller products."""
    return any(
        max(own) > 1 and ceil(size / prod(own)) == ceil(size / (prod(own) // max(own) * (max(own) - 1)))
        for size, own in zip(sizes, factors.T.tolist(), strict=True)
    )


def bounds_around(rng, problem, unrolling):
    """The bounds of one spatial mapping, and of some random boxes that hold it."""
    encoding = Encoding(problem.layer, problem.accelerator, DEFAULT_LINKS)
    search, axes, loops = new_search(encoding, problem), len(encoding.axes), len(encoding.loops)
    encoding.set_spatial(unrolling)
    own = np.ones((axes, loops + GROUPS + 1), int)
    own[:, :loops] = encoding.model["factors"][:axes, :loops]
    for column in range(loops + GROUPS):
        own[:, search["parents"][column]] *= own[:, column]
    search["resumed"], search["visit"] = True, WORKSPACE.visits
    fill(search["tiling"], most_steps=1e9, steps_for_all_sizes=10**9)
    spatial.next_unrolling(encoding.model, search, WORKSPACE.boxes, 0)
    search["resumed"] = False
    WORKSPACE.visits = int(search["visit"])
    # A filter that is cut short bounds the round sizes alone.
    yield search["least_energy"] * (not search["tiling"]["cut_short"]), search["least_latency"]
    is_wasteful = wastes_lanes(problem.layer.einsum.sizes.values(), own[:, :loops])
    for narrowed in (0, 0.3, 0.6, 0.8, 0.9, 0.95):
        allow_unrollings(encoding, replace(problem, constraints=Constraints()), search, mixed=True, lowering=False)
        search["drops_mirror_images"] = False
        for (axis, column), factor in np.ndenumerate(own):
            if rng.random() < narrowed:
                search["most_allowed"][axis, column] = min(
                    search["most_allowed"][axis, column], factor + rng.choice([0, 0, 1])
                )
            if rng.random() < narrowed and not (is_wasteful and column >= loops):
                search["least_allowed"][axis, column] = max(1, factor - rng.choice([0, 0, 1]))
        spatial.next_unrolling(encoding.model, search, WORKSPACE.boxes, int(search["steps"]))
        root = WORKSPACE.boxes.boxes[1]
        if not search["is_leaf"] or search["box_count"] > 2:
            # The same box once more, now for the energy filter.
            WORKSPACE.boxes.open[0]["item"] = 1
            fill(search, open_boxes=1, leaf_boxes=0, next_filter_at=0)
            spatial.next_unrolling(encoding.model, search, WORKSPACE.boxes, int(search["steps"]))
            assert (root["filtered"], search["open_boxes"]) == (True, 1)
        WORKSPACE.visits, search["next_filter_at"] = int(search["visit"]), np.inf
        assert root["value"] < np.inf
        yield root["energy"], root["latency"]


def wide_convolution(rng, layer):
    """With two windows, and loops that are long enough to be unrolled on several axes."""
    sizes = {name: rng.choice([1, 2, 3, 4, 7, 12]) for name in ("K", "C", "OX", "OY")}
    windows = []
    for name in "XY":
        sizes[f"F{name}"], stride, dilation = rng.choice([1, 2, 3, 5]), rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 2])
        span = stride * (sizes[f"O{name}"] - 1) + dilation * (sizes[f"F{name}"] - 1) + 1
        windows.append(Window(f"I{name}", f"O{name}", f"F{name}", stride, dilation, max(1, span - rng.randint(0, 2))))
    indices = {"O": ("K", "OX", "OY"), "W": ("K", "C", "FX", "FY"), "I": ("C", *windows)}
    return replace(layer, einsum=Einsum(tuple(sizes.items()), tuple(Operand(name, indices[name]) for name in "OWI")))


def with_wide_ports(rng, accelerator):
    """With longer axes, larger memories and ports that leave spare cycles."""
    memories = []
    for memory in accelerator.memories:
        ports = [replace(port, bandwidth_max=port.bandwidth_max * rng.choice([1, 4, 32])) for port in memory.ports]
        memories.append(replace(memory, size=memory.size * rng.choice([1, 4, 100]), ports=tuple(ports)))
    array = replace(accelerator.array, axes=tuple((name, 3 * size) for name, size in accelerator.array.axes))
    return replace(accelerator.with_core(array=array), memories=tuple(memories))


def check_bounds(rng):
    layer, accelerator = random_layer(rng, 9), random_accelerator(rng, 4, 3)
    if rng.random() < 0.4:
        layer = wide_convolution(rng, layer)
    if rng.random() < 0.5:
        accelerator = with_wide_ports(rng, accelerator)
    if rng.random() < 0.3:
        accelerator = with_timing(rng, accelerator)
    if rng.random() < 0.2:
        layer, accelerator = with_extras(rng, layer, accelerator)
    mappings = [random_mapping(rng, layer, accelerator)]
    unrolling = mappings[0].spatial
    problem = Problem(layer, replace(accelerator, leakage_mw=None), Constraints(unrolling), rough=True)
    for objective in ("energy", "latency"):
        with suppress(NoMappingError):
            mappings.append(solve(replace(problem, objective=objective)).mapping.flat)
    scores = [plain_model.score(layer, accelerator, mapping) for mapping in mappings if mapping.spatial == unrolling]
    scores = [score for score in scores if score.fits]
    for energy, latency in bounds_around(rng, problem, unrolling) if scores else ():
        assert energy <= min(score.energy for score in scores) * (1 + 1e-12)
        assert latency <= min(score.latency for score in scores) * (1 + 1e-12)
    return bool(scores)


@pytest.mark.parametrize("seed", range(6))
def test_no_mapping_is_below_the_bounds_of_its_spatial_part(seed):
    rng = random.Random(seed)
    assert sum(check_bounds(rng) for _ in range(150)) > 30


def test_the_bound_holds_where_a_larger_tile_of_taps_moves_more_in_blocks():
    assert check_bounds(random.Random(44098))
