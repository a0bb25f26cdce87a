"""Lists the tiles of a reported segment in their order, and what each of its buffers must hold and move for them."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np


@dataclass(eq=False)
class Tile:
    """One run of a layer. `iterations` has those of the loops around it, by their numbers."""

    layer: object
    iterations: dict
    ranges: dict
    is_first: bool = True
    is_last: bool = True
    """Whether it starts, and whether it ends, the sums of its outputs."""
    online_loop: int | None = None
    """The loop along the row, for an online softmax and the layer behind it."""
    position: int = 0


@dataclass(eq=False)
class Fill:
    """The tiles that use one filling of a buffer, with the positions that must come in first and that go out after."""

    iterations: dict
    tiles: list = field(default_factory=list)
    loaded: np.ndarray = None
    stored: np.ndarray = None
    recalled: np.ndarray = None
    spilled: np.ndarray = None
    """The lines that come from and go to the memory in which they wait."""


class SegmentRun:
    """A segment's `tiles`, and a `Holding` for each tensor that has a buffer."""

    def __init__(self, network, case, segment):
        self.network, self.case, self.segment, self.skipped = network, case, segment, 0
        self.layers = [network.layers[name] for name in segment.layers]
        self.spans = [{span.layer: span for span in loop.spans} for loop in segment.loops]
        self.recomputes = any(loop.halo == "recomputed" for loop in segment.loops)
        self.links = {
            self.layers[number - 1].output: layer.output
            for number, layer in enumerate(self.layers)
            if layer.name in segment.epilogues
        }
        """By the tensor between a layer and its epilogue, the one that the layer writes in its place."""
        self.tiles = list(self._walk(self.layers, range(len(segment.loops)), {}))
        self._mark()
        self.top = case.accelerator.memories[-1].name
        self.homes = {network.tensor(each.name): each.memory for each in case.result.memory_plan.tensors}
        buffers = defaultdict(list)
        for buffer in segment.buffers:
            if buffer.content != "statistics":
                buffers[network.tensor(buffer.tensor)].append(buffer)
        self.holdings = {tensor: Holding(self, tensor, own) for tensor, own in buffers.items()}

    @property
    def together(self):
        """The tiles, each with that of its epilogue, which runs at the same time."""
        groups = []
        for tile in self.tiles:
            groups += [[]] * (tile.layer.name not in self.segment.epilogues)
            groups[-1].append(tile)
        return groups

    def output(self, layer):
        return self.links.get(layer.output, layer.output)

    def inputs(self, layer):
        return [name for name in dict.fromkeys(name for name, _ in layer.reads.values()) if name not in self.links]

    def level(self, tensor):
        """The memory in which the layers find a tensor."""
        return self.holdings[tensor].tiles.memory if tensor in self.holdings else self.homes.get(tensor, self.top)

    def ranges(self, layer, iterations, *, is_clipped=True):
        found = {}
        for number, iteration in iterations.items():
            span = self.spans[number][layer.name]
            assert span.size == layer.sizes[span.rank]
            first = span.start + iteration * span.stride
            own = range(first, first + span.length)
            found[span.rank] = range(max(first, 0), min(own.stop, span.size)) if is_clipped else own
        return found

    def _walk(self, layers, loops, iterations):
        layers = list(layers)
        while layers:
            number = next((number for number in loops if layers[0].name in self.spans[number]), None)
            if number is None:
                if all((ranges := self.ranges(layers[0], iterations)).values()):
                    yield Tile(layers[0], iterations, ranges)
                del layers[0]
                continue
            inside = [layer for layer in layers if layer.name in self.spans[number]]
            del layers[: len(inside)]
            for iteration in range(self.segment.loops[number].iterations):
                own = iterations | {number: iteration}
                if self.segment.loops[number].online_softmax and self._is_hidden(inside[-2], own):
                    self.skipped += 1
                else:
                    yield from self._walk(inside, [other for other in loops if other > number], own)

    def _is_hidden(self, softmax, iterations):
        ranges = self.ranges(softmax, iterations)
        return not softmax.seen[
            np.ix_(*(ranges.get(rank, range(softmax.sizes[rank])) for rank in softmax.ranks[-2:]))
        ].any()

    def _mark(self):
        sums = defaultdict(list)
        for position, tile in enumerate(self.tiles):
            tile.position = position
            for number in tile.iterations:
                loop = self.segment.loops[number]
                if loop.online_softmax and tile.layer.name in [span.layer for span in loop.spans[-2:]]:
                    tile.online_loop = number
                if loop.sums and tile.layer.name == loop.spans[-1].layer:
                    sums[tile.layer.name, *(pair for pair in tile.iterations.items() if pair[0] != number)].append(tile)
        for tiles in sums.values():
            for tile in tiles:
                tile.is_first, tile.is_last = tile is tiles[0], tile is tiles[-1]


class Holding:
    """The buffers of one tensor. Nothing moves, and nothing stays, that no tile needs."""

    def __init__(self, run, tensor, buffers):
        self._run, self.tensor, self.size = run, tensor, run.network.size(tensor)
        (self.tiles,) = (each for each in buffers if each.content == "tiles")
        halos = [each for each in buffers if each.content == "halo"]
        self.halo = next((each for each in halos if each.memory == self.tiles.memory), None)
        self.lines = next((each for each in halos if each.memory != self.tiles.memory), None)
        self.writers = [layer for layer in run.layers if run.output(layer) == tensor]
        self.readers = [layer for layer in run.layers if tensor in run.inputs(layer)]
        users = [*(layer for layer in self.writers if layer.name not in run.segment.epilogues), *self.readers]
        around = [number for number, spans in enumerate(run.spans) if all(layer.name in spans for layer in users)]
        self.loops = around[: self.tiles.depth]
        assert len(self.loops) == self.tiles.depth
        self._repeating = [
            number
            for number in self.loops
            if not any(
                layer.is_indexed(layer.output if layer in self.writers else tensor, run.spans[number][layer.name].rank)
                for layer in users
            )
        ]
        self.home = run.homes.get(tensor, None if self.writers else run.top)
        self.is_summed = any(not tile.is_last for tile in run.tiles if tile.layer in self.writers)
        fills = {}
        for tile in run.tiles:
            if tile.layer in self.writers or tile.layer in self.readers:
                own = {number: tile.iterations[number] for number in self.loops}
                fills.setdefault(tuple(own.values()), Fill(own)).tiles.append(tile)
        self.fills = list(fills.values())
        self.uses = {tile: self._used(tile) for fill in self.fills for tile in fill.tiles}
        for fill, loaded in zip(self.fills, self._loads(self.uses.get), strict=True):
            made = [self.uses[tile] for tile in fill.tiles if tile.layer in self.writers]
            fill.loaded, fill.stored = loaded[: 0 if self.writers else None], self._union(made)
        self._plan_lines()

    @cached_property
    def slab_elements(self):
        """What is loaded if each tile takes its whole slab."""

        def slab(tile):
            return tile.layer.slab(self.tensor, self._run.ranges(tile.layer, tile.iterations, is_clipped=False))

        return sum(map(len, self._loads(slab)))

    @cached_property
    def evictions(self):
        """By tile, the positions that no later tile needs before they are loaded or computed again."""
        needed, found = np.zeros(self.size, bool), {}
        for fill in reversed(self.fills):
            for tile in reversed(fill.tiles):
                used = self.uses[tile]
                found[tile] = used[~needed[used]]
                is_new = (
                    tile.layer in self.writers and tile.is_first and tile.layer.name not in self._run.segment.epilogues
                )
                needed[used] = not is_new
            needed[fill.loaded] = needed[fill.recalled] = False
        return found

    def _used(self, tile):
        layer = tile.layer
        return np.unique(
            layer.written(tile.ranges) if layer in self.writers else layer.touched(self.tensor, tile.ranges)
        )

    def _union(self, parts):
        return np.unique(np.concatenate([np.zeros(0, int), *parts]))

    def _loads(self, positions_of):
        """A loop outside the buffer that does not index the tensor loads it anew, and so does each recomputed tile."""
        known = defaultdict(lambda: np.zeros(self.size, bool))
        for fill in self.fills:
            needed = self._union(map(positions_of, fill.tiles))
            had = known[tuple(fill.iterations[number] for number in self._repeating)]
            yield needed[~had[needed]]
            had[needed] = not self._run.recomputes

    def _plan_lines(self):
        """What a later round of an outer loop needs goes out when it is first there, and comes back for each round."""
        rounds = defaultdict(list)
        for fill in self.fills:
            fill.recalled = fill.spilled = np.zeros(0, int)
            rounds[tuple(fill.iterations.values())[:-1]].append(fill)
        later = np.zeros(self.size, bool)
        for fills in reversed(rounds.values()) if self.lines else ():
            near = np.zeros(self.size, bool)
            for fill in fills:
                fresh = fill.stored if self.writers else fill.loaded
                near[fresh] = True
                needed = self._union(self.uses[tile] for tile in fill.tiles)
                fill.recalled, fill.spilled = needed[~near[needed]], fresh[later[fresh]]
                near[needed], later[fresh] = True, False
            for fill in fills:
                later[fill.recalled] = True
