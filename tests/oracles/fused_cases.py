"""Seeded results with fused segments: those that the search picks, and random ones that a mapping file pins."""

import os
import random
import re
from functools import cache
from typing import NamedTuple

from tests.oracles import fusable_graphs
from tests.oracles.tile_order import SegmentRun
from tests.oracles.tiled_layers import Network
from zigzag_plus import ZigzagPlusError, run
from zigzag_plus.hardware.reader import load_accelerator

_MOST_ITERATIONS = 80
QUICK_PINS = (157, 164, 171, 174, 180, 182, 193, 217, 224, 247, 256, 291)
"""Between them, these have every feature."""


class Case(NamedTuple):
    model: object
    accelerator: object
    result: object


def seeds(quick):
    """These, or as many as the environment's `FUSION_SEEDS` asks for."""
    return range(int(os.environ["FUSION_SEEDS"])) if "FUSION_SEEDS" in os.environ else quick


@cache
def searched(seed):
    model, chip = fusable_graphs.any_model(seed), fusable_graphs.any_chip(seed)
    return Case(model, load_accelerator(chip)[0], run(model, chip))


@cache
def pinned(seed):
    """One random segment on a chip that has room for it. The other layers run alone."""
    rng, model = random.Random(f"pin {seed}"), fusable_graphs.any_model(seed)
    chip = fusable_graphs.chip(
        rng.choice([2**13, 2**15]),
        outer_bytes=rng.choice([0, 2**13]),
        weight_bytes=rng.choice([0, 2**12]),
        vector_lanes=rng.choice([0, 4, 16]),
        dram_bits=rng.choice([8, 16, 128]),
        registers=rng.random() < 0.5,
    )
    _add_quirk(chip, seed)
    plain = run(model, chip, fusion=False, prefetch=False, memory_plan=False)
    network = Network(model, plain)
    layers = [network.layers[name] for name in plain.memory_plan.steps]
    for _ in range(20):
        segment = _random_segment(rng, layers, chip)
        # Tensors that stay on chip need no buffer, so most are kept off it.
        between = [each.name for each in plain.memory_plan.tensors if each.role == "activation"]
        shares = {name: 0.8 if name in segment["holds"] else 0.05 for name in between}
        residency = {name: "dram" for name, share in shares.items() if rng.random() < share}
        while segment:
            try:
                entry = {"name": "default", "fuse": False, "segments": [segment], "residency": residency}
                return Case(model, load_accelerator(chip)[0], run(model, chip, [entry]))
            except ZigzagPlusError as error:
                segment = _repaired(segment, str(error))
    raise AssertionError("every pin was refused")


def features(case):
    """What the segments with loops make use of."""
    network, found = Network(case.model, case.result), set()
    for segment in (segment for segment in case.result.segments if segment.loops):
        own, loops, (*memories, top) = SegmentRun(network, case, segment), segment.loops, case.accelerator.memories
        holdings, windows = own.holdings.values(), [each for layer in own.layers for each in layer.windows.values()]
        weights = [each for each in holdings if each.tensor in network.constants]
        has_passes = any(not layer.is_mapped and layer.name not in segment.epilogues for layer in own.layers)
        encloses_all = all(len(loop.spans) >= len(own.layers) - len(segment.epilogues) for loop in loops)
        facts = {
            "overlap": segment.overlapped,
            "no overlap": not segment.overlapped,
            "stages": segment.overlapped and has_passes and encloses_all and case.accelerator.vector_unit,
            "epilogue": segment.epilogues,
            "prefetch": segment.prefetched,
            "2D tiles": sum(bool(loop.halo) for loop in loops) > 1,
            "lines further out": any(each.lines for each in holdings),
            "sums": any(loop.sums and not loop.online_softmax for loop in loops),
            "sums in some layers": not encloses_all,
            "sums outside": any(loop.sums for loop in loops[:-1]) and not loops[-1].sums,
            "online softmax": any(loop.online_softmax for loop in loops),
            "skipped tiles": own.skipped,
            "stride or dilation": any(window.has_gaps for window in windows),
            "stored inner tensor": any(each.writers and each.readers and each.home for each in holdings),
            "weights once": any(each.tiles.moved_bytes == each.size for each in weights),
            "weights per tile": any(each.tiles.moved_bytes >= 2 * each.size and each.loops for each in weights),
            "streamed": any(own.level(name) == top.name for layer in own.layers for name in own.inputs(layer)),
            "overhead": case.accelerator.layer_overhead_cycles,
            "setup": top.setup_cycles,
            "blocking transfers": top.overlap < 1,
            "forced double buffers": any(memory.force_double_buffering for memory in memories),
        }
        found |= {name for name, fact in facts.items() if fact} | {layer.main.op for layer in own.layers}
        found |= {f"{loop.halo} halos" for loop in loops if loop.halo}
    return found


def _add_quirk(chip, seed):
    """Gives every few chips one of the keys that slow a real one down."""
    memories = chip["memories"]
    quirks = [
        (chip, "layer_overhead_cycles", 50),
        (memories["dram"], "setup_cycles", 10),
        (memories["dram"], "overlap", 0.6),
        (memories["buffer"], "force_double_buffering", True),
    ]
    for section, key, value in quirks[seed % 13 : seed % 13 + 1]:
        section[key] = value


def _random_segment(rng, layers, chip):
    first = rng.randrange(max(len(layers) - 1, 1))
    softmax = next((at for at, layer in enumerate(layers) if layer.main.op == "Softmax"), None)
    if softmax and rng.random() < 0.8:
        first = max(softmax - rng.choice([1, 1, 1, 2, 4]), 0)
    own = layers[first : first + rng.choice([2, 3, 3, 4, 5, 7])]
    last, budget, loops = own[-1], _MOST_ITERATIONS, []
    ranks = [(last, rank) for rank, size in last.sizes.items() if size > 1 and rank[0] not in "CF"]
    # Most weight goes to the rows and columns, which have the halos and the masks.
    chosen = [(layer, rank) for layer, rank in ranks if rng.random() < (0.75 if layer.sizes[rank] > 9 else 0.3)]
    rng.shuffle(chosen)
    sums = [(layer, "C") for layer in own[1:] if layer.is_mapped and rng.random() < 0.7]
    chosen = sums + chosen if rng.random() < 0.15 else chosen + sums
    for layer, rank in rng.sample(chosen, len(chosen)):
        size = layer.sizes[rank]
        tile = rng.randint(-(-size // max(min(budget, 12), 2)), -(-size * 2 // 3))
        budget //= -(-size // tile)
        loops.append((chosen.index((layer, rank)), {"rank": rank, "tile": tile, "layer": layer.name}))
    made = {layer.output for layer in own}
    uses = [use.tensor for layer in own for use in layer.reported.tensors]
    outside = [name for name in dict.fromkeys(uses) if name not in made or name == last.output]
    holds = {name: rng.choice(["once", "once", "per_tile", "per_tile", "streamed"]) for name in outside}
    return {
        "layers": [layer.name for layer in own],
        "loops": [loop for _, loop in sorted(loops, key=lambda pair: pair[0])],
        "halos": rng.choice(["kept", "kept", "recomputed"]),
        "memory": "buffer",
        "halo_memory": rng.choice(["outer", "outer", "buffer"]) if "outer" in chip["memories"] else "buffer",
        "holds": holds,
        "overlap": rng.random() < 0.65,
    }


def _repaired(segment, refusal):
    """The pin without what was refused, or None if that is not clear."""
    loops = segment["loops"]
    if "`halos`" in refusal:
        return segment | {"halos": "kept"}
    if found := re.search(r"`holds`.*?`(.+?)`", refusal):
        return segment | {"holds": {name: hold for name, hold in segment["holds"].items() if name != found[1]}}
    if "Put it last" in refusal:
        return segment | {"loops": sorted(loops, key=lambda loop: loop["rank"] == "C")}
    if found := re.search(r"`loops`: (\w+) .*?`(.+?)`", refusal):
        (refused,) = (loop for loop in loops if (loop["rank"], loop["layer"]) == found.groups())
        step = re.search(r"steps of (\d+)", refusal)
        instead = [refused | {"tile": refused["tile"] + -refused["tile"] % int(step[1])}] if step else []
        loops = [each for loop in loops for each in (instead if loop is refused else [loop])]
        return segment | {"loops": loops} if loops else None
    return None
