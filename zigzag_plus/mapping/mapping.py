"""A mapping: one way to run a step on an accelerator, as a tree of loops and storage nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from zigzag_plus.hardware.accelerator import Unrolling
from zigzag_plus.mapping.tiling import tile_count, well_formed

# Each operand of the layer with the memory operand that holds it.
OperandLinks = tuple[tuple[str, str], ...]
DEFAULT_LINKS: OperandLinks = (("O", "O"), ("W", "I2"), ("I", "I1"))
# Per operand and level, innermost first: how many temporal loops lie at or below that level.
Cuts = tuple[tuple[str, tuple[int, ...]], ...]


class Temporal(NamedTuple):
    """A loop that steps through a rank, one tile after another. A tile ends where the rank does."""

    rank: str
    tile: int
    """The indices of the rank that one iteration covers, those of the spatial loops included."""


class Spatial(NamedTuple):
    """The loops that run side by side on one axis of the array."""

    axis: str
    factors: tuple[tuple[str, int], ...]
    """Each rank on the axis, with the positions that it takes. An unused axis has none."""


class Storage(NamedTuple):
    """Keeps in a memory the tile of an operand that the loops below it use."""

    memory: str
    operand: str


class Compute(NamedTuple):
    """The leaf: one multiply-accumulate of the step."""

    ranks: tuple[tuple[str, int], ...]
    """The size of each rank of the step's einsum."""
    links: OperandLinks


Node = Temporal | Spatial | Storage | Compute


class Level(Protocol):
    """What a mapping needs to know of a memory."""

    @property
    def name(self) -> str: ...

    @property
    def operands(self) -> Sequence[str]: ...


class FlatMapping(NamedTuple):
    """A layer's mapping as ZigZag writes it, which is the form of mapping files, the JSON and the kernels.

    `temporal` has each loop with its iterations, innermost first. They may multiply to more than the loop's passes,
    and iterations past its end are then skipped. An operand with fewer cuts than levels never goes above the level of
    its last cut.
    """

    spatial: Unrolling
    temporal: tuple[tuple[str, int], ...]
    cuts: Cuts
    links: OperandLinks = DEFAULT_LINKS

    def to_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = {
            "spatial": {axis: dict(loops) for axis, loops in self.spatial},
            "temporal": [list(loop) for loop in self.temporal],
            "cuts": {operand: list(cuts) for operand, cuts in self.cuts},
        }
        if dict(self.links) != dict(DEFAULT_LINKS):
            plain["memory_operand_links"] = dict(self.links)
        return plain

    def shortened(self, sizes: dict[str, int]) -> "FlatMapping":
        """This mapping for a layer with shorter loops: the positions and iterations past their ends are dropped."""
        left, spatial = dict(sizes), []
        for axis, factors in self.spatial:
            lowered = []
            for rank, factor in factors:
                lowered.append((rank, min(factor, left[rank])))
                left[rank] = tile_count(left[rank], factor)
            spatial.append((axis, tuple(lowered)))
        counts = {
            rank: iter(well_formed([count for loop, count in self.temporal if loop == rank], left[rank]))
            for rank in dict(self.temporal)
        }
        return self._replace(
            spatial=tuple(spatial), temporal=tuple((rank, next(counts[rank])) for rank, _ in self.temporal)
        )

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> "FlatMapping":
        return cls(
            spatial=tuple((axis, tuple(loops.items())) for axis, loops in plain["spatial"].items()),
            temporal=tuple((loop, size) for loop, size in plain["temporal"]),
            cuts=tuple((operand, tuple(cuts)) for operand, cuts in plain["cuts"].items()),
            links=tuple(plain.get("memory_operand_links", dict(DEFAULT_LINKS)).items()),
        )


@dataclass(frozen=True)
class Mapping:
    """A loop tree. The tree of one step is a chain, so `nodes` lists it from the root down to the `Compute` leaf.

    For a product of 64 x 32 outputs over 16 inputs, on eight multipliers under a buffer:

        Storage("dram", "O"), Storage("dram", "W"), Storage("dram", "I"), Storage("buffer", "W"),
        Temporal("D", tile=1),
        Storage("buffer", "O"), Storage("buffer", "I"),
        Temporal("K", tile=8), Temporal("C", tile=1),
        Spatial("D1", (("K", 8),)),
        Compute((("D", 64), ("K", 32), ("C", 16)), DEFAULT_LINKS)
    """

    nodes: tuple[Node, ...]

    @classmethod
    def of(cls, flat: FlatMapping, ranks: tuple[tuple[str, int], ...], memories: Sequence[Level]) -> "Mapping":
        """The tree of a flat mapping of an einsum with these ranks. `memories` are the chip's, innermost first."""
        links = dict(flat.links)
        leaf = Compute(ranks, tuple((operand, links[operand]) for operand, _ in flat.cuts))
        storage_at: dict[int, list[tuple[int, Storage]]] = {}
        for operand, cuts in reversed(flat.cuts):
            heights = (height for height, memory in enumerate(memories) if links[operand] in memory.operands)
            for height, cut in zip(heights, cuts, strict=False):
                storage_at.setdefault(cut, []).append((height, Storage(memories[height].name, operand)))
        upward: list[Node] = [leaf, *(Spatial(*axis) for axis in reversed(flat.spatial))]
        tiles = {rank: 1 for rank, _ in ranks}
        for rank, factor in (pair for _, factors in flat.spatial for pair in factors):
            tiles[rank] *= factor
        for position in range(len(flat.temporal) + 1):
            upward += [node for _, node in sorted(storage_at.get(position, ()), key=lambda pair: pair[0])]
            for rank, iterations in flat.temporal[position : position + 1]:
                upward.append(Temporal(rank, tiles[rank]))
                tiles[rank] *= iterations
        return cls(tuple(reversed(upward)))

    @property
    def leaf(self) -> Compute:
        assert isinstance(self.nodes[-1], Compute)
        return self.nodes[-1]

    def walk(self) -> list[tuple[Node, int]]:
        """Each node from the root down, with how often its body runs in a full tile. Only temporal loops repeat."""
        extents, walked = dict(self.leaf.ranks), list[tuple[Node, int]]()
        for node in self.nodes:
            if isinstance(node, Temporal):
                walked.append((node, tile_count(extents[node.rank], node.tile)))
                extents[node.rank] = node.tile
            else:
                walked.append((node, 1))
        return walked

    @cached_property
    def flat(self) -> FlatMapping:
        temporal: list[tuple[str, int]] = []
        cuts: dict[str, list[int]] = {node.operand: [] for node in self.nodes if isinstance(node, Storage)}
        for node, iterations in reversed(self.walk()):
            if isinstance(node, Temporal):
                temporal.append((node.rank, iterations))
            elif isinstance(node, Storage):
                cuts[node.operand].append(len(temporal))
        return FlatMapping(
            tuple((node.axis, node.factors) for node in self.nodes if isinstance(node, Spatial)),
            tuple(temporal),
            tuple((operand, tuple(cuts[operand])) for operand, _ in self.leaf.links),
            self.leaf.links,
        )
