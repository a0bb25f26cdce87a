"""The least energy and load of the outer links, whatever the spatial mapping.

The outer links are those from the memories that the whole array shares, and those to the top memories. The copies of
a memory together hold a tile of the layer, and move no less than one memory of their whole size would for that tile.
So the energy filter, on such memories and with nothing unrolled, gives a bound.
"""

from math import prod

import numpy as np

from zigzag_plus.cost.encoding import Encoding
from zigzag_plus.cost.kernels.records import MODEL, Array, Record, fill
from zigzag_plus.search.kernels import spatial
from zigzag_plus.search.kernels.records import MINIMIZE_ENERGY, SEARCH
from zigzag_plus.search.workspace import WORKSPACE


def least_outer_energy(encoding: Encoding, search: Record) -> tuple[float, int]:
    """The bound, or 0 if it is no more than the compulsory energy of those links; and the steps that it took."""
    return _least_cost(encoding, search, encoding.model["flows"]["word_energy"])


def least_outer_load(encoding: Encoding, search: Record) -> tuple[float, int]:
    """The same for the cycles of one port: of those that the whole array shares, that with the most to move."""
    model, loads = encoding.model, dict[int, float]()
    flows = model["flows"][: len(encoding.flows)]
    is_shared = model["levels"]["span"][flows["low"] + flows["at_high"]] == (1 << len(encoding.axes)) - 1
    counted = search["rules"]["outer"][flows["low"]] & is_shared
    for port, low in flows[["port", "low"]][counted & ~flows["returning"]].tolist():
        operand = model["operands"][model["levels"][low]["operand"]]
        loads[port] = loads.get(port, 0.0) + operand["whole"] * operand["final_bits"] / model["ports"][port]["widest"]
    if not loads:
        return 0.0, 0
    on_port = counted & (flows["port"] == max(loads, key=loads.__getitem__))
    words, steps = _least_cost(encoding, search, on_port)
    # Words and parameters are rounded up once in each flow, which cycles need not be.
    return max(0.0, words - 2 * int(on_port.sum())), steps


def _least_cost(encoding: Encoding, search: Record, word_costs: Array) -> tuple[float, int]:
    outer = search["rules"]["outer"]
    if not outer.any():
        return 0.0, 0
    model = _with_copies_joined(encoding)
    model["flows"]["word_energy"][: len(word_costs)] = word_costs
    relaxed = np.frombuffer(bytearray(search.data), SEARCH)[0]
    fill(relaxed, objective=MINIMIZE_ENERGY, cycle_pj=0, outer_energy=0, steps=0, resumed=True)
    fill(
        relaxed,
        fixed_passes=1,
        fixed_inside=1,
        only_fixed=0,
        boundaries=[outer[levels].sum() for levels in encoding.levels.values()],
    )
    fill(relaxed["tiling"], any_unrolling=True, only_divisors=False)
    relaxed["best"]["value"] = np.inf
    spatial.next_unrolling(model, relaxed, WORKSPACE.boxes, 0)
    search["visit"] = relaxed["visit"]
    excess = float(relaxed["tiling"]["excess"])
    compulsory = float(relaxed["rules"]["least_energy"][outer].sum())
    return compulsory + excess if 0 < excess < np.inf else 0.0, int(relaxed["steps"])


def _with_copies_joined(encoding: Encoding) -> Record:
    """The model with nothing unrolled, in which each memory has the size of all its copies."""
    model = np.frombuffer(bytearray(encoding.model.data), MODEL)[0]
    model["factors"] = 1
    sizes, copies = [size for _, size in encoding.accelerator.array.axes], dict[int, int]()
    for levels in encoding.levels.values():
        for memory, span in model["levels"][["memory", "span"]][levels].tolist():
            unspanned = prod(size for axis, size in enumerate(sizes) if not span >> axis & 1)
            copies[memory] = max(copies.get(memory, 1), unspanned)
    for memory, count in copies.items():
        model["memories"]["capacity"][memory] *= count
    return model
