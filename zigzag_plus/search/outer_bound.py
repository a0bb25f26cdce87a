"""The least energy of the outer links, whatever the spatial mapping.

The outer links are those from the memories that the whole array shares, and those to the top memories. The copies of
a memory together hold a tile of the layer, and move no less than one memory of their whole size would for that tile.
So the energy filter, on such memories and with nothing unrolled, gives a bound.
"""

from math import prod

import numpy as np

from zigzag_plus.cost.encoding import Encoding
from zigzag_plus.cost.kernels.records import MODEL, Record, fill
from zigzag_plus.search.kernels import spatial
from zigzag_plus.search.kernels.records import MINIMIZE_ENERGY, SEARCH
from zigzag_plus.search.workspace import WORKSPACE


def least_outer_energy(encoding: Encoding, search: Record) -> tuple[float, int]:
    """The bound, or 0 if it is no more than the compulsory energy of those links; and the steps that it took."""
    outer = search["rules"]["outer"]
    if not outer.any():
        return 0.0, 0
    model = _with_copies_joined(encoding)
    relaxed = np.frombuffer(bytearray(search.data), SEARCH)[0]
    fill(relaxed, objective=MINIMIZE_ENERGY, cycle_pj=0, outer_energy=0, steps=0, resumed=True)
    fill(relaxed, fixed_passes=1, only_fixed=0, boundaries=[outer[levels].sum() for levels in encoding.levels.values()])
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
