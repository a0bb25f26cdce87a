"""Executes a reported schedule tile by tile, out of buffers of the reported sizes, and counts what moves.

What a buffer does not hold is NaN, so a tile that reads something absent or evicted spoils the model's outputs.
"""

from collections import Counter
from math import isclose

import numpy as np

from tests.oracles.tile_costs import TileCosts
from tests.oracles.tile_order import SegmentRun
from tests.oracles.tiled_layers import Network


def execute(case, feeds):
    """The model's outputs. Asserts that the buffers suffice, and that the work and the traffic are as reported."""
    network, result = Network(case.model, case.result), case.result
    whole = {name: np.ravel(values).astype(float) for name, values in (network.constants | feeds).items()}
    top_bytes = 0
    for segment in result.segments:
        execution = _Execution(SegmentRun(network, case, segment), whole)
        execution.run()
        execution.check_room()
        execution.check_work()
        top_bytes += execution.check_traffic()
    assert isclose(top_bytes, result.memory_plan.dram_traffic_bytes), "dram_traffic_bytes is not that of the segments"
    return [whole[network.tensor(name)][network.views[name][1]] for name in network.outputs]


class _Store:
    """The part of a tensor that one memory holds."""

    def __init__(self, size):
        self.values, self.present = np.full(size, np.nan), np.zeros(size, bool)

    def put(self, at, values):
        self.values[at], self.present[at] = values, True

    def drop(self, at):
        self.values[at], self.present[at] = np.nan, False


class _Execution:
    def __init__(self, run, whole):
        self._run, self._result, self._whole, self._costs = run, run.case.result, whole, TileCosts(run)
        self._near, self._far = ({name: _Store(each.size) for name, each in run.holdings.items()} for _ in range(2))
        self._waited_for = {name: np.zeros(each.size, bool) for name, each in run.holdings.items()}
        self._moved, self._rows, self._rescaling = Counter(), {}, None
        for tensor in map(run.output, run.layers):
            if tensor in run.homes:
                whole.setdefault(tensor, np.full(run.network.size(tensor), np.nan))
            else:
                assert tensor in run.holdings, f"{tensor} is nowhere"

    def run(self):
        holdings = self._run.holdings.values()
        fills = {(each, tile): fill for each in holdings for fill in each.fills for tile in fill.tiles}
        for tiles in self._run.together:
            used = [(each, fills[each, tile], tile) for tile in tiles for each in holdings if (each, tile) in fills]
            for holding, fill, tile in used:
                if tile is fill.tiles[0]:
                    self._load(holding, fill)
            for tile in tiles:
                self._compute(tile)
            for holding in holdings:
                self._check_buffer(holding, tiles[0])
            for holding, fill, tile in used:
                self._store_and_evict(holding, fill, tile)
        assert not any(store.present.any() for store in self._near.values())
        assert not self._rows

    def _load(self, holding, fill):
        name = holding.tensor
        near, far = self._near[name], self._far[name]
        if len(fill.loaded):
            near.put(fill.loaded, self._whole[name][fill.loaded])
        near.put(fill.recalled, far.values[fill.recalled])
        self._moved[name, "tiles"] += len(fill.loaded)
        self._moved[name, "recalled"] += len(fill.recalled)
        if holding.lines:
            later = [each.recalled for each in holding.fills[holding.fills.index(fill) + 1 :]]
            far.drop(np.setdiff1d(fill.recalled, np.concatenate([fill.recalled[:0], *later])))

    def _store_and_evict(self, holding, fill, tile):
        name, done = holding.tensor, holding.evictions[tile]
        near, far = self._near[name], self._far[name]
        # An element leaves when the buffer is done with it, or else with its filling.
        leaving = np.flatnonzero(near.present) if tile is fill.tiles[-1] else done
        if holding.home and holding.writers:
            stored = np.intersect1d(fill.stored, leaving, assume_unique=True)
            self._whole[name][stored] = near.values[stored]
            self._moved[name, "tiles"] += len(stored) * (holding.home != holding.tiles.memory)
        if holding.lines:
            self._waited_for[name][fill.spilled] |= tile is fill.tiles[0]
            spilled = done[self._waited_for[name][done]]
            self._waited_for[name][spilled] = False
            far.put(spilled, near.values[spilled])
            self._moved[name, "spilled"] += len(spilled)
        near.drop(done)

    def _fetch(self, tensor, at):
        tensor = self._run.links.get(tensor, tensor)
        return (self._near[tensor].values if tensor in self._near else self._whole[tensor])[at]

    def _compute(self, tile):
        layer, output, at = tile.layer, self._run.output(tile.layer), tile.layer.written(tile.ranges)
        earlier, softmax = None if tile.is_first else self._fetch(output, at), None
        rows = tuple(pair for pair in tile.iterations.items() if pair[0] != tile.online_loop)
        if tile.online_loop is not None and not layer.is_mapped:
            softmax = lambda scores: self._online_softmax(tile, rows, scores)  # noqa: E731
        elif tile.online_loop is not None:
            earlier = None if tile.is_first else earlier * self._rescaling.reshape(*at.shape[:-1], 1)
            softmax = lambda: self._rows.pop(rows)[1].reshape(*at.shape[:-1], 1)  # noqa: E731
        values = layer.compute(tile.ranges, self._fetch, earlier=earlier, is_last=tile.is_last, softmax=softmax)
        assert not np.isnan(values).any(), f"{layer.name} reads what is not there in {tile.ranges}"
        if output in self._near:
            self._near[output].put(at, values)
        else:
            assert tile.is_first or self._run.level(output) == self._run.top, f"room: the sums of {layer.name}"
            self._whole[output][at] = values

    def _online_softmax(self, tile, rows, scores):
        """The powers of a part of each row. The layer behind it rescales its sums, and at last divides them."""
        before, total = self._rows.get(rows, (-np.inf, 0.0))
        most = np.maximum(before, scores.max(-1, keepdims=True))
        powers, self._rescaling = np.exp(scores - most), np.exp(before - most)
        self._rows[rows] = most, total * self._rescaling + powers.sum(-1, keepdims=True)
        (buffer,) = (each for each in self._run.segment.buffers if each.content == "statistics")
        held = sum(2 * each.size for each, _ in self._rows.values())
        assert held * self._sum_bits(self._run.layers[self._run.layers.index(tile.layer) + 1]) <= 8 * buffer.size_bytes
        return powers

    def _sum_bits(self, layer):
        return layer.reported.workload.operand_precision["O"]

    def _check_buffer(self, holding, tile):
        order, tiles, name = self._run.segment.layers.index, holding.tiles, holding.tensor
        bits = self._sum_bits(holding.writers[0]) if holding.is_summed else self._costs.bits(name)
        is_live = order(tiles.first_layer) <= order(tile.layer.name) <= order(tiles.last_layer)
        room = is_live * tiles.size_bytes / tiles.slots + (holding.halo.size_bytes if holding.halo else 0)
        needed = np.count_nonzero(self._near[name].present) * bits / 8
        if holding.lines:
            # A line waits in the nearer buffer until that which it replaces has come back.
            lines = np.count_nonzero(self._far[name].present) * self._costs.bits(name) / 8
            needed += max(lines - holding.lines.size_bytes, 0)
        assert needed <= room + 1e-6, f"room: {name} takes {needed} bytes of {room} at {tile.layer.name} {tile.ranges}"

    def check_room(self):
        plan, segment = self._result.memory_plan, self._run.segment
        assert {each.memory for each in segment.buffers} <= {fill.memory for fill in plan.fill}
        for layer in self._run.layers:
            for fill in plan.fill:
                used = fill.used_bytes[plan.steps.index(layer.name)]
                # Each buffer's size is rounded up to a byte.
                rounding = sum(self._costs.bits(name) % 8 > 0 for name in self._run.holdings)
                assert self._costs.held_bytes(layer, fill.memory) <= used + rounding, (
                    f"fill: {layer.name} {fill.memory}"
                )
                assert used <= fill.size_bytes, f"fill: {layer.name} overfills {fill.memory}"

    def check_work(self):
        for layer in self._run.layers:
            costs = [self._costs.of(tile) for tile in self._run.tiles if tile.layer is layer]
            macs, reported = sum(cost.macs for cost in costs), layer.reported
            assert macs == reported.executed_macs, f"macs: {layer.name} does {macs}, not {reported.executed_macs}"
            if not layer.is_mapped:
                ops = sum(cost.ops for cost in costs)
                assert ops == reported.ops, f"ops: {layer.name} does {ops}, not {reported.ops}"

    def check_traffic(self):
        """Returns the bytes that the segment reports for the top memory."""
        run, (port,) = self._run, self._run.case.accelerator.memories[-1].ports
        bits = sum(self._costs.of(tile).top_bits for tile in run.tiles)
        moves = len(
            {tile.layer for tile in run.tiles if not tile.is_first and run.output(tile.layer) not in run.holdings}
        )
        # Lines also have the rows that a stride or a dilation skips.
        has_gaps = any(window.has_gaps for layer in run.layers for window in layer.windows.values())
        for name, holding in run.holdings.items():
            each, reported = self._costs.bits(name) / 8, holding.tiles.moved_bytes
            least = self._moved[name, "tiles"] * each
            most = least if holding.writers else holding.slab_elements * each
            assert least - 1e-6 <= reported <= most + 1e-6, f"moved: {name} moves {least} to {most}, not {reported}"
            if holding.home == run.top:
                bits, moves = bits + 8 * reported, moves + 1
            if holding.lines:
                recalled, reported = self._moved[name, "recalled"] * each, holding.lines.moved_bytes
                assert self._moved[name, "spilled"] * each <= recalled <= reported + 1e-6, (
                    f"lines: {name} {recalled} {reported}"
                )
                assert has_gaps or isclose(recalled, reported), f"lines: {name} moves {recalled}, not {reported}"
        words = sum(flow.words for layer in run.layers for flow in layer.reported.traffic if flow.memory == run.top)
        # A buffer's traffic is rounded up to the smallest access of the port.
        reported, is_fused = words * port.bandwidth_max, len(run.layers) > 1 or run.segment.loops
        is_right = bits - 1e-3 <= reported <= bits + moves * port.bandwidth_min + 1e-3
        assert is_right or not is_fused, f"top: {run.segment.layers} move {bits} bits, not {reported}"
        return reported / 8
