"""A layer, an accelerator and a mapping, written into the record that the kernels work in."""

from dataclasses import dataclass
from math import gcd

import numpy as np

from zigzag_plus.cost.kernels.records import MODEL, MULTIPLIER, Record
from zigzag_plus.hardware.accelerator import Accelerator, Direction, Memory, Port, Unrolling
from zigzag_plus.mapping.mapping import Links, Mapping
from zigzag_plus.workload.layer import Layer, Operand


@dataclass(frozen=True)
class FlowName:
    operand: str
    memory: Memory
    direction: Direction
    port: Port

    @property
    def port_name(self) -> str:
        return f"{self.memory.name}.{self.port.name}"


def fill(target: Record, **fields: object) -> None:
    for name, value in fields.items():
        target[name] = value


def mask(members: list[int]) -> int:
    return sum(1 << member for member in set(members))


class Encoding:
    """`model` is the kernels' record; the other attributes name what it numbers."""

    def __init__(
        self,
        layer: Layer,
        accelerator: Accelerator,
        links: Links,
        top_levels: tuple[tuple[str, str], ...] = (),
        reserved_bits: tuple[tuple[str, int], ...] = (),
    ) -> None:
        self.layer, self.accelerator, self.links = layer, accelerator, links
        self.loops = {name: index for index, (name, _) in enumerate(layer.nest.loops)}
        self.axes = {name: index for index, (name, _) in enumerate(accelerator.array.axes)}
        self.memories = {memory.name: index for index, memory in enumerate(accelerator.memories)}
        self.reserved_bits = dict(reserved_bits)
        # Per operand, the index of each of its memory levels.
        self.levels: dict[str, range] = {}
        self.flows: list[FlowName] = []
        self.ports: dict[str, list[int]] = {}
        self.model: Record = np.zeros(1, MODEL)[0]

        self.model["sizes"][: len(self.loops)] = [size for _, size in layer.nest.loops]
        fill(
            self.model,
            loop_count=len(self.loops),
            axis_count=len(self.axes),
            memory_count=len(self.memories),
            macs=layer.nest.macs,
            systolic=mask([self.axes[axis] for axis in accelerator.array.systolic_dimensions]),
            fixed_energy=accelerator.array.unit_energy * layer.nest.macs,
        )
        for memory, target in zip(accelerator.memories, self.model["memories"], strict=False):
            capacity = memory.size - self.reserved_bits.get(memory.name, 0)
            fill(target, capacity=capacity, forces_double=memory.force_double_buffering)
        for which, operand in enumerate(layer.nest.operands):
            self._add_operand(which, operand)
            self._add_levels(which, operand.name, dict(top_levels).get(operand.name))
        self._add_ports()

    def set_spatial(self, spatial: Unrolling) -> None:
        self.model["factors"] = 1
        for axis, loops in spatial:
            for loop, factor in loops:
                self.model["factors"][self.axes[axis], self.loops[loop]] *= factor

    def set_mapping(self, mapping: Mapping) -> None:
        self.set_spatial(mapping.spatial)
        # A loop that runs once is no loop: it must not stop a cut from moving up.
        real = [(self.loops[loop], size) for loop, size in mapping.temporal if size > 1]
        self.model["temporal_count"] = len(real)
        self.model["temporal"][: len(real)] = real
        for operand, cuts in mapping.cuts:
            for index, cut in zip(self.levels[operand], cuts, strict=True):
                self.model["levels"][index]["cut"] = sum(size > 1 for _, size in mapping.temporal[:cut])

    def memory_of(self, level: int) -> Memory:
        return self.accelerator.memories[int(self.model["levels"][level]["memory"])]

    def _add_operand(self, which: int, operand: Operand) -> None:
        target = self.model["operands"][which]
        direct = [self.loops[loop] for loop in operand.direct_loops]
        target["direct_loops"][: len(direct)] = direct
        for index, window in enumerate(operand.windows):
            step = gcd(window.stride, window.dilation)
            loops = self.loops[window.outer], self.loops[window.inner]
            target["windows"][index] = (*loops, window.stride // step, window.dilation // step, window.size)
        precision = self.layer.precision
        fill(
            target,
            touching=mask([self.loops[loop] for loop in operand.loops]),
            direct=mask(direct),
            whole=self.layer.nest.elements(operand),
            direct_count=len(direct),
            window_count=len(operand.windows),
            bits=getattr(precision, operand.name),
            final_bits=getattr(precision, "O_final" if operand.name == "O" else operand.name),
        )

    def _add_levels(self, which: int, operand: str, top: str | None) -> None:
        memory_operand = dict(self.links)[operand]
        memories = self.accelerator.levels(memory_operand)
        if top is not None:
            memories = memories[: [memory.name for memory in memories].index(top) + 1]
        bottom = int(self.model["level_count"])
        self.levels[operand] = range(bottom + 1, bottom + 1 + len(memories))
        self.model["level_count"] = self.levels[operand].stop
        fill(self.model["operands"][which], bottom=bottom, top=self.levels[operand][-1])
        span = 0
        for index, (low, high) in enumerate(zip((None, *memories), (*memories, None), strict=True), bottom):
            level = self.model["levels"][index]
            if low:
                span |= mask([self.axes[axis] for axis in low.served_dimensions])
            memory = self.memories[low.name] if low else MULTIPLIER
            fill(level, operand=which, memory=memory, span=span, top_reuse=1, first_flow=len(self.flows))
            if high:
                ends: list[tuple[Memory | None, Direction]] = [(high, "tl"), (low, "fh"), (high, "fl"), (low, "th")]
                for end, direction in ends if operand == "O" else ends[:2]:
                    if end:
                        self._add_flow(index, operand, end, direction)
            level["end_flow"] = len(self.flows)

    def _add_flow(self, low: int, operand: str, memory: Memory, direction: Direction) -> None:
        allocation = dict(self.links)[operand], direction
        name = FlowName(operand, memory, direction, next(p for p in memory.ports if allocation in p.allocation))
        self.ports.setdefault(name.port_name, []).append(len(self.flows))
        fill(
            self.model["flows"][len(self.flows)],
            low=low,
            port=list(self.ports).index(name.port_name),
            at_high=direction in ("tl", "fl"),
            returning=operand == "O" and direction in ("tl", "fh"),
            word_energy=memory.r_cost if direction in ("tl", "th") else memory.w_cost,
        )
        self.flows.append(name)

    def _add_ports(self) -> None:
        first = 0
        for flows, target in zip(self.ports.values(), self.model["ports"], strict=False):
            port, end = self.flows[flows[0]].port, first + len(flows)
            fill(target, narrowest=port.bandwidth_min, widest=port.bandwidth_max, first=first, end=end)
            self.model["port_flows"][first:end] = flows
            first = end
        self.model["port_count"] = len(self.ports)
        carried = {name: {self.flows[flow].operand for flow in flows} for name, flows in self.ports.items()}
        for index in (*self.levels["W"], *self.levels["I"]):
            level = self.model["levels"][index]
            ends = self.flows[level["first_flow"] : level["end_flow"]]
            level["shares_ports"] = all({"W", "I"} <= carried[end.port_name] for end in ends)
