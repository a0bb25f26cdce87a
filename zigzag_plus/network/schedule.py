"""The steps of a network in the order in which they run, with the sizes and lifetimes of their tensors."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil, fsum, inf
from typing import NamedTuple

from zigzag_plus.core.branch import Branch, branch_weights, by_chance
from zigzag_plus.core.buffers import planning
from zigzag_plus.core.buffers.lifetimes import BufferStep
from zigzag_plus.cost.cost import Cost
from zigzag_plus.cost.streaming import STREAM_LINKS, Stream
from zigzag_plus.cost.transfers import StorageLevel, Transfer, least_transfer, shared_levels
from zigzag_plus.hardware.accelerator import Accelerator
from zigzag_plus.network.widths import operand_bits
from zigzag_plus.search.problem import Objective, Problem, value_of
from zigzag_plus.workload.graph import Workload
from zigzag_plus.workload.node import WorkloadNode
from zigzag_plus.workload.tensors import Tensor, View

# The storage level of each tensor, by its name. One that is not listed is "on top": in its operand's top memory.
Levels = Mapping[str, StorageLevel]


class SizedAccess(NamedTuple):
    """What one run of a step reads or writes of a tensor, at the width that is costed."""

    tensor: str
    operand: str
    """`I`, `W` or `O`."""
    memory_operand: str
    """`I1`, `I2` or `O`: the memories that it passes through."""
    elements: int
    bits: float
    view: View | None = None


@dataclass(frozen=True)
class Step:
    """A node of the workload that does work or keeps a tensor alive, at its place in the order."""

    node: WorkloadNode
    problem: Problem | None
    """For a layer on the array, its problem with all its tensors on top."""
    accesses: tuple[SizedAccess, ...]
    alive: tuple[str, ...]
    """The activations that need room while it runs."""
    may_overwrite: tuple[tuple[str, str], ...]
    """Pairs of a written tensor and a read one that dies here and is large enough, the best fit first."""
    slices: tuple[int, ...] = ()
    """For a Concat, a Split or a Slice, the accesses to the parts that can lie inside the whole tensor."""
    in_segment: Problem | None = None
    """If the layer can only run in a segment of several steps, its problem there. `problem` then only stands in."""

    def in_place(self, levels: Levels) -> dict[str, str]:
        """By written tensor, the read one whose buffer it takes. Both must be in one memory."""
        taken: dict[str, str] = {}
        for written, read in self.may_overwrite:
            if written not in taken and read not in taken.values() and levels.get(written) == levels.get(read):
                taken[written] = read
        return taken


@dataclass(frozen=True)
class Schedule:
    """A workload on an accelerator, before any mapping or storage level is chosen."""

    accelerator: Accelerator
    steps: tuple[Step, ...]
    tensors: Mapping[str, Tensor]
    bits: Mapping[str, int]
    """The width of each tensor's elements."""
    sizes: Mapping[str, int]
    """The bits that each tensor takes in a memory."""
    buffers: planning.BufferPlan
    branches: tuple[Branch, ...]
    probabilities: Mapping[str, float]
    """By the name of an `If`, the probability of its `then` arm."""
    _transfers: dict[tuple[object, ...], Transfer] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def accesses_by_tensor(self) -> dict[str, list[tuple[Step, SizedAccess]]]:
        accesses: dict[str, list[tuple[Step, SizedAccess]]] = {}
        for step in self.steps:
            for access in step.accesses:
                accesses.setdefault(access.tensor, []).append((step, access))
        return accesses

    @cached_property
    def memory_sizes(self) -> Mapping[str, int]:
        return {memory.name: memory.size for memory in self.accelerator.memories}

    def is_weight(self, tensor: str) -> bool:
        return self.tensors[tensor].role == "weight"

    def can_reach(self, access: SizedAccess, level: StorageLevel) -> bool:
        """Whether a memory is on the way of an access."""
        return level is None or any(each.name == level for each in self.accelerator.levels(access.memory_operand))

    def bits_by_memory(self, levels: Levels) -> dict[str, int]:
        """What these tensors take of each memory that is named."""
        bits: dict[str, int] = {}
        for name, level in levels.items():
            if level:
                bits[level] = bits.get(level, 0) + self.sizes[name]
        return bits

    def held_bits(self, step: Step, levels: Levels, weight_bits: Mapping[str, int]) -> dict[str, int]:
        """By memory, the bits of the whole tensors in it during a step: the live activations, and `weight_bits`."""
        held = dict(weight_bits)
        in_place: Collection[str] = step.in_place(levels) if step.may_overwrite else ()
        if step.slices:
            unmoved = _unmoved(step.accesses, step.slices, [levels.get(access.tensor) for access in step.accesses])[1]
            in_place = [step.accesses[number].tensor for number in unmoved]
        for name in step.alive:
            if (level := levels.get(name)) and name not in in_place:
                held[level] = held.get(level, 0) + self.sizes[name]
        return held

    def reserved_bits(self, step: Step, levels: Levels, held: Mapping[str, int]) -> tuple[tuple[str, int], ...]:
        """The bits of each memory that a layer must leave to other tensors. Its own operands it counts itself."""
        reserved = dict(held)
        for access in step.accesses:
            if level := levels.get(access.tensor):
                reserved[level] -= min(self.sizes[access.tensor], ceil(access.elements * access.bits))
        return tuple(sorted(pair for pair in reserved.items() if pair[1]))

    def problem_alone(self, step: Step, levels: Levels) -> Problem:
        """The problem of a step's layer with its own tensors at these levels, and no other tensor on chip."""
        assert step.problem is not None
        if step.in_segment:
            return step.problem
        own = {access.tensor: level for access in step.accesses if (level := levels.get(access.tensor))}
        # A tensor that is both factors is stored once. The layer counts it twice, so negative bits are reserved.
        counted_twice = tuple(pair for pair in self.reserved_bits(step, own, self.bits_by_memory(own)) if pair[1] < 0)
        tops = tuple((access.operand, own[access.tensor]) for access in step.accesses if access.tensor in own)
        return replace(step.problem, top_levels=tops, reserved_bits=counted_twice)

    def least_transfer(
        self, access: SizedAccess, low: StorageLevel, high: StorageLevel, problem: Problem | None = None
    ) -> Transfer:
        """A bound on moving an operand between two levels. A layer's results may travel as sums, if narrower."""
        bits = min(access.bits, problem.layer.precision.O) if problem and access.operand == "O" else access.bits
        key = access.memory_operand, access.elements * bits, low, high
        if key not in self._transfers:
            self._transfers[key] = least_transfer(self.accelerator, *key)
        return self._transfers[key]

    def value_of(self, objective: Objective, cost: Cost) -> float:
        """The objective of one cost, with the energy that leaks meanwhile."""
        leaked = self.accelerator.static_pj_per_cycle * cost.latency_cycles
        return value_of(objective, cost.energy_pj + leaked, cost.latency_cycles)

    def expected_runs(self, figures: Sequence[float]) -> list[float]:
        """How often each step counts in a total of these figures: on their worst path, or by probability."""
        own: dict[int, float] = {}
        for step, figure in zip(self.steps, figures, strict=True) if self.branches else ():
            own[step.node.branch] = own.get(step.node.branch, 0.0) + figure * step.node.repeats
        weights = branch_weights(self.branches, own, by_chance(self.probabilities))
        return [weights[step.node.branch] * step.node.repeats for step in self.steps]

    def total(self, figures: Sequence[float]) -> float:
        """The total of a figure that adds up, given for one run of each step. Latency is the `Timeline`'s to add."""
        return fsum(runs * figure for runs, figure in zip(self.expected_runs(figures), figures, strict=True))


def streams_of(
    accesses: Sequence[SizedAccess], slices: Sequence[int], elements: Sequence[int], levels: Sequence[StorageLevel]
) -> list[Stream]:
    """What a streamed step moves, if each access touches so many `elements`. Slices that are in place do not move."""
    moved, (whole, unmoved) = list(elements), _unmoved(accesses, slices, levels)
    for number in unmoved:
        moved[whole], moved[number] = max(moved[whole] - moved[number], 0), 0
    triples = zip(accesses, moved, levels, strict=True)
    return [Stream(access.operand, count, access.bits, level) for access, count, level in triples if count]


def _unmoved(
    accesses: Sequence[SizedAccess], slices: Sequence[int], levels: Sequence[StorageLevel]
) -> tuple[int, list[int]]:
    """The access to the whole tensor, and the `slices` that are in its memory."""
    whole = whole_of(accesses, slices)
    return whole, [number for number in slices if levels[number] == levels[whole]]


def whole_of(accesses: Sequence[SizedAccess], slices: Sequence[int]) -> int:
    """The access to the tensor inside which the `slices` can lie."""
    return 0 if slices and accesses[slices[0]].operand == "O" else len(accesses) - 1


def make_schedule(
    workload: Workload,
    accelerator: Accelerator,
    problems: Mapping[str, Problem],
    bits: Mapping[str, int],
    probabilities: Mapping[str, float],
    *,
    with_parameters: bool = True,
) -> Schedule:
    """Find the steps and their tensors' lifetimes. `with_parameters` gives biases and scales room beside weights."""
    tensors = workload.tensors
    nodes = [node for node in workload.nodes if node.kind in ("mapped", "streamed") or node.reads or node.writes]
    if with_parameters:
        sizes = _sizes_with_parameters(tensors, bits, nodes, problems)
    else:
        sizes = {name: tensor.elements * bits[name] for name, tensor in tensors.items()}
    buffers = planning.plan_buffers(
        [_buffer_step(node) for node in nodes],
        {name: size for name, size in sizes.items() if tensors[name].role != "weight"},
        inputs=[name for name, tensor in tensors.items() if tensor.role == "input"],
        outputs=[name for name, tensor in tensors.items() if tensor.role == "output"],
        branches=workload.branches,
    )
    largest_buffer = max((memory.size for memory in shared_levels(accelerator, "I1")[:-1]), default=inf)
    steps = []
    for node, alive, released in zip(nodes, buffers.alive, buffers.released, strict=True):
        overwrites = [
            (written, read)
            for written, read in node.may_overwrite
            if read in released and tensors[read].role == "activation" and sizes[read] >= sizes[written]
        ]
        overwrites.sort(key=lambda pair: sizes[pair[1]])
        problem = problems.get(node.name)
        accesses = _layer_accesses(node, problem) if problem else _stream_accesses(node, tensors, bits, largest_buffer)
        steps.append(Step(node, problem, tuple(accesses), tuple(sorted(alive)), tuple(overwrites)))
    return Schedule(accelerator, tuple(steps), tensors, bits, sizes, buffers, workload.branches, probabilities)


def _sizes_with_parameters(
    tensors: Mapping[str, Tensor],
    bits: Mapping[str, int],
    nodes: Sequence[WorkloadNode],
    problems: Mapping[str, Problem],
) -> dict[str, int]:
    """The bits of each tensor. A layer's bias and scales are stored with its weights, and count as part of them."""
    sizes = {name: ceil(tensor.elements * (bits[name] + tensor.scale_bits)) for name, tensor in tensors.items()}
    operands = {read.tensor for node in nodes for read in node.reads if read.operand or node.kind != "mapped"}
    for node in nodes:
        constants = [read for read in node.reads if tensors[read.tensor].role == "weight"]
        carrier = problems[node.name].layer.fused.carrier if node.name in problems else None
        for weights in (read.tensor for read in constants if read.operand == carrier):
            for name in (read.tensor for read in constants if read.tensor not in operands):
                sizes[weights], sizes[name] = sizes[weights] + sizes[name], 0
    return sizes


def _buffer_step(node: WorkloadNode) -> BufferStep:
    reads, writes = (tuple(dict.fromkeys(access.tensor for access in side)) for side in (node.reads, node.writes))
    return BufferStep(reads, writes, node.may_overwrite, branch=node.branch)


def _layer_accesses(node: WorkloadNode, problem: Problem) -> Iterator[SizedAccess]:
    einsum, links = problem.layer.einsum, dict(problem.constraints.links)
    by_operand = {access.operand: access for access in (*node.reads, *node.writes)}
    for operand in einsum.operands:
        if access := by_operand.get(name := operand.name):
            bits = operand_bits(problem.layer.precision, name)
            yield SizedAccess(access.tensor, name, links[name], einsum.elements(operand), bits, access.view)


def _stream_accesses(
    node: WorkloadNode, tensors: Mapping[str, Tensor], bits: Mapping[str, int], largest_buffer: float
) -> Iterator[SizedAccess]:
    if node.kind != "streamed":
        return
    accesses = [(access, "W" if tensors[access.tensor].role == "weight" else "I") for access in node.reads]
    span = max((access.elements for access in node.reads), default=0)
    # A row that no memory on chip can hold is read again once it is reduced.
    accesses += [
        (access, operand)
        for access, operand in accesses
        if operand == "I" and access.elements == span and node.held_elements * bits[access.tensor] > largest_buffer
    ]
    for access, operand in (*accesses, *((access, "O") for access in node.writes)):
        if access.elements:
            width = bits[access.tensor] + tensors[access.tensor].scale_bits
            yield SizedAccess(access.tensor, operand, STREAM_LINKS[operand], access.elements, width, access.view)
