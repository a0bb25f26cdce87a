"""Carries a change of a step's ranks through a workload, by constraint propagation.

The variables are the ranks of all steps and the axes of all tensors. A view makes a run of ranks as large as a run of
axes. Where both runs have one member, the two are united in a class that grows or shrinks by one factor. The other
runs, and the parts of a concatenation, give equations between classes, which are solved for one class at a time.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import product
from math import prod
from typing import NamedTuple

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.text import suggest
from zigzag_plus.workload.arguments import named_items, whole_number
from zigzag_plus.workload.einsum import MAX_MACS, share_out
from zigzag_plus.workload.node import WorkloadNode
from zigzag_plus.workload.tensors import DATA_DEPENDENT, Access, Shape, Tensor, ViewAxis, matching_axes


class _CannotResizeError(Exception):
    pass


class _Variable(NamedTuple):
    """A rank of a node, an axis of a tensor, or the axis of a view that is not a whole rank. `size` is the old one.

    The axes of a constant vector are variables of each `reader`, since exporters store equal biases only once.
    """

    owner: str
    key: str | int | tuple[int, int]
    size: int
    reader: str = ""

    def __str__(self) -> str:
        what = self.key if isinstance(self.key, str) else f"axis {self.key}" if isinstance(self.key, int) else "a part"
        return f"{what} of `{self.owner}`"


class _Equation(NamedTuple):
    """The products of both sides are equal, or their sums if `is_sum`. `node` is the step that requires it.

    The first side is divided by `divisor`, as only the high digits of its ranks may run along the axes.
    """

    node: str
    sides: tuple[list[_Variable], list[_Variable]]
    is_sum: bool = False
    divisor: int = 1


def resize(
    nodes: Sequence[WorkloadNode], tensors: Mapping[str, Tensor], target: WorkloadNode, sizes: Mapping[str, int]
) -> tuple[list[WorkloadNode], list[Tensor]]:
    """The nodes and the tensors as they are when the ranks of `target` take these `sizes`."""
    wanted = {
        rank: whole_number(f"resizing `{target.name}`: {rank}", size, 1, MAX_MACS)
        for rank, size in named_items(f"resizing `{target.name}`", sizes, '{"K": 48}')
    }
    try:
        system = _System(nodes, tensors)
        system.solve(_requested(target, wanted))
        return _resized(nodes, tensors, system)
    except _CannotResizeError as error:
        listed = ", ".join(f"{rank} = {size}" for rank, size in wanted.items())
        raise ZigzagPlusError(f"`{target.name}` cannot be resized to {listed}: {error}") from None


def _requested(node: WorkloadNode, wanted: Mapping[str, int]) -> Iterator[tuple[_Variable, Fraction]]:
    if node.einsum is None:
        hint = f"Resize `{node.fused_into}`, which does its work." if node.fused_into else "Name a layer."
        raise _CannotResizeError(f"it is {node.kind}, and has no einsum. {hint}")
    sizes = node.einsum.sizes
    for rank, size in wanted.items():
        if rank not in sizes:
            raise _CannotResizeError(f"it has no rank {rank}. {suggest(rank, sizes)}")
        if sizes[rank] <= 1 and size != sizes[rank]:
            hint = " The channels of a depthwise layer are G." if sizes.get("G", 1) > 1 and rank in ("K", "C") else ""
            raise _CannotResizeError(f"its {rank} is {sizes[rank]}, and so runs along no axis of a tensor.{hint}")
        yield _Variable(node.name, rank, sizes[rank]), Fraction(size, sizes[rank])


class _System:
    """The constraints on all sizes of a workload, and the factor by which each class of variables changes."""

    def __init__(self, nodes: Sequence[WorkloadNode], tensors: Mapping[str, Tensor]) -> None:
        from networkx.utils import UnionFind

        self._classes: UnionFind[_Variable] = UnionFind()
        self._equations: list[_Equation] = []
        self._factors: dict[_Variable, Fraction] = {}
        # The variables that cannot change, with the reason; and the ranks G, which change only if nothing else can.
        fixed: dict[_Variable, str] = {}
        groups = []
        for node in nodes:
            fixed |= {variable: f"`{node.name}` {reason}" for variable, reason in self._add(node, tensors)}
            groups += [_Variable(node.name, "G", node.einsum.sizes.get("G", 1))] if node.einsum else []
        self._unite_equal_splits()
        self._fixed = {self._classes[variable]: reason for variable, reason in reversed(fixed.items())}
        self._groups = {self._classes[variable] for variable in groups}

    def _add(self, node: WorkloadNode, tensors: Mapping[str, Tensor]) -> Iterator[tuple[_Variable, str]]:
        """Adds the node's equations, and yields the variables that it fixes."""
        if node.kind == "free" and not node.writes:
            return  # it only keeps tensors alive
        sizes = node.einsum.sizes if node.einsum else {}
        yield from ((_Variable(node.name, rank, sizes[rank]), why) for rank, why in _fixed_ranks(node, tensors))
        parts = _parts(node)
        for rank, members in parts.items():
            whole = _Variable(node.name, rank, sizes[rank])
            self._equations.append(_Equation(node.name, ([whole], list(members)), is_sum=True))
        for number, access in enumerate((*node.reads, *node.writes)):
            shape, stored = tensors[access.tensor].shape, _axes(tensors[access.tensor], node)
            if access.view is None:
                yield from ((variable, _no_view(node, access)) for variable in stored)
                continue
            viewed = _view_variables(node, number, access)
            for variable, axis in zip(viewed, access.view, strict=True):
                if variable.key != axis.rank and variable not in parts.get(axis.rank, ()):
                    yield variable, _not_whole(access, axis, sizes)
                    if axis.rank in sizes:
                        yield _Variable(node.name, axis.rank, sizes[axis.rank]), _not_whole(access, axis, sizes)
            for left, right in matching_axes([axis.size for axis in access.view], shape):
                if len(left) == len(right) == 1:
                    self._classes.union(viewed[left[0]], stored[right[0]])
                else:
                    sides = [viewed[axis] for axis in left], [stored[axis] for axis in right]
                    divisor = prod(viewed[axis].size // max(access.view[axis].size, 1) for axis in left) or 1
                    self._equations.append(_Equation(node.name, sides, divisor=divisor))

    def _unite_equal_splits(self) -> None:
        """Two steps that split the same axes into the same sizes, as into heads, mean the same ranks."""
        splits = defaultdict(list)
        for viewed, stored in (equation.sides for equation in self._equations if not equation.is_sum):
            splits[(*(self._classes[axis] for axis in stored), *(rank.size for rank in viewed))].append(viewed)
        for alike in splits.values():
            for ranks in zip(*alike, strict=True):
                self._classes.union(*ranks)

    def factor(self, variable: _Variable) -> Fraction:
        return self._factors.get(self._classes[variable], Fraction(1))

    def size(self, variable: _Variable) -> int:
        size = variable.size * self.factor(variable)
        if size.denominator != 1 or (size < 1 and variable.size):
            raise _CannotResizeError(f"{variable} would be {float(size):g}. Choose a size that leaves it whole.")
        if size == 1 != variable.size:
            raise _CannotResizeError(f"{variable} would be 1, and such a model has other steps. Keep it at 2 or more.")
        return int(size)

    def solve(self, requested: Iterator[tuple[_Variable, Fraction]]) -> None:
        for variable, factor in requested:
            if self._factors.get(self._classes[variable], factor) != factor:
                raise _CannotResizeError(f"its tensors tie {variable.key} to another of these ranks. Give only one.")
            self._set(variable, factor)
        while broken := [
            equation for equation in self._equations if self._total(equation, 0) != self._total(equation, 1)
        ]:
            # One that leaves a choice may be settled by solving another.
            equation = next((each for each in broken if len(self._unknowns(each)) == 1), broken[0])
            self._solve_one(equation)

    def _set(self, variable: _Variable, factor: Fraction) -> None:
        if factor != 1 and (reason := self._fixed.get(self._classes[variable])):
            raise _CannotResizeError(f"{reason}.")
        self._factors[self._classes[variable]] = factor

    def _total(self, equation: _Equation, side: int) -> Fraction:
        sizes = [variable.size * self.factor(variable) for variable in equation.sides[side]]
        return Fraction(sum(sizes) if equation.is_sum else prod(sizes)) / (1 if side else equation.divisor)

    def _following_side(self, equation: _Equation) -> int:
        """The side that has not changed, and so must follow the other."""
        unchanged = [all(self.factor(variable) == 1 for variable in side) for side in equation.sides]
        return unchanged.index(True) if any(unchanged) else -1

    def _unknowns(self, equation: _Equation) -> list[_Variable]:
        """The variables that could restore the equation. Parts of a sum that are in one class count as one."""
        side = self._following_side(equation)
        free = [
            variable
            for variable in (equation.sides[side] if side >= 0 else ())
            if self._classes[variable] not in self._factors and self._classes[variable] not in self._fixed
        ]
        if equation.is_sum:
            return list({self._classes[variable]: variable for variable in free}.values())
        return [variable for variable in free if self._classes[variable] not in self._groups] or free

    def _solve_one(self, equation: _Equation) -> None:
        side, unknowns = self._following_side(equation), self._unknowns(equation)
        if len(unknowns) > 1:
            listed = " or ".join(f"{variable} ({variable.size})" for variable in unknowns)
            raise _CannotResizeError(
                f"in `{equation.node}` the change could go to {listed}. "
                "Resize a step that has the one that you mean as a rank, and the others follow."
            )
        if not unknowns:
            members = equation.sides[side] if side >= 0 else []
            reasons = [self._fixed[root] for variable in members if (root := self._classes[variable]) in self._fixed]
            left, right = (float(self._total(equation, each)) for each in (0, 1))
            conflict = f"the sizes conflict in `{equation.node}`, which would need {left:g} and {right:g} to be equal"
            raise _CannotResizeError(f"{reasons[0] if reasons else conflict}.")
        wanted, total = self._total(equation, 1 - side), self._total(equation, side)
        if equation.is_sum:
            root = self._classes[unknowns[0]]
            own = sum(variable.size for variable in equation.sides[side] if self._classes[variable] == root)
            self._set(unknowns[0], 1 + (wanted - total) / own)
        else:
            self._set(unknowns[0], wanted / total)
        self.size(unknowns[0])


def _axes(tensor: Tensor, node: WorkloadNode) -> list[_Variable]:
    reader = node.name if tensor.role == "weight" and tensor.elements in tensor.shape else ""
    return [_Variable(tensor.name, axis, size, reader) for axis, size in enumerate(tensor.shape)]


def _view_variables(node: WorkloadNode, number: int, access: Access) -> list[_Variable]:
    """For each axis of an access's view: the rank that runs along all of it, or else a variable of its own."""
    sizes, view = node.einsum.sizes if node.einsum else {}, access.view or ()
    uses = Counter(axis.rank for axis in view)
    return [
        _Variable(node.name, axis.rank, sizes[axis.rank])
        if (axis.size * axis.divisor, axis.offset, axis.step, uses[axis.rank]) == (sizes.get(axis.rank), 0, 1, 1)
        else _Variable(node.name, (number, position), axis.size)
        for position, axis in enumerate(view)
    ]


def _parts(node: WorkloadNode) -> dict[str, list[_Variable]]:
    """For each rank that a Concat or a Split divides among its tensors, the parts in their order."""
    sizes, found = node.einsum.sizes if node.einsum and node.streamed else {}, defaultdict(list)
    for number, access in enumerate((*node.reads, *node.writes) if sizes else ()):
        for variable, axis in zip(_view_variables(node, number, access), access.view or (), strict=True):
            if axis.rank in sizes and variable.key != axis.rank:
                found[axis.rank].append((-axis.offset if axis.step == 1 else -1, variable))
    parts = {}
    for rank, members in found.items():
        members.sort()
        ends = [start + variable.size for start, variable in members]
        if [start for start, _ in members] == [0, *ends[:-1]] and ends[-1] == sizes[rank]:
            parts[rank] = [variable for _, variable in members]
    return parts


def _fixed_ranks(node: WorkloadNode, tensors: Mapping[str, Tensor]) -> Iterator[tuple[str, str]]:
    if node.einsum is None:
        return
    ranks = node.einsum.sizes
    yield from ((rank, f"has a mask, a cache or scales that depend on {rank}") for rank in node.fixed_ranks)
    if any(each.ranks is None for each in (*node.operations, *node.timed_operations)):
        yield from ((rank, "does a number of operations that does not follow from its ranks") for rank in ranks)
    for access in (*node.reads, *node.writes):
        if access.view is None:
            yield from ((rank, _no_view(node, access)) for rank in ranks if tensors[access.tensor].elements != 1)
        elif node.streamed and node.reads and (irregular := [axis for axis in access.view if not axis.is_affine]):
            # Any rank may take part in such an index, unless this view shows it, or only the first input's does.
            first, *rest = ({axis.rank for axis in read.view or ()} for read in node.reads)
            shown = {axis.rank for axis in access.view} | first.difference(*rest)
            # The updates of a scatter may run along any axis of its data.
            others = list(ranks) if node.reads[0].is_exact else [rank for rank in ranks if rank not in shown]
            yield from ((rank, _not_whole(access, irregular[0], ranks)) for rank in others)
    for window in node.einsum.windows.values():
        reason = f"slides a window with {window.outer} and {window.inner}. Change the model or its input shape instead"
        yield from ((window.outer, reason), (window.inner, reason))


def _no_view(node: WorkloadNode, access: Access) -> str:
    return f"({node.op_type}, {node.kind}) has no known projection onto `{access.tensor}`"


def _not_whole(access: Access, axis: ViewAxis, ranks: Mapping[str, int]) -> str:
    if axis.rank == DATA_DEPENDENT:
        return f"picks from `{access.tensor}` by data along that axis"
    how = "slices, pads or regroups" if axis.rank in ranks else "slides over, resamples or picks from"
    return f"{how} `{access.tensor}` along that axis"


def _resized(
    nodes: Sequence[WorkloadNode], tensors: Mapping[str, Tensor], system: _System
) -> tuple[list[WorkloadNode], list[Tensor]]:
    new_nodes = {node.name: _resized_node(node, system) for node in nodes}
    # By tensor and new shape, the steps that use it so.
    users: dict[str, dict[Shape, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node in nodes:
        for access in (*node.reads, *node.writes):
            users[access.tensor][tuple(map(system.size, _axes(tensors[access.tensor], node)))].append(node.name)
    new_tensors = dict(tensors)
    for name, shapes in users.items():
        # Where the readers of a constant now differ, the first keep its name, and the others get a copy.
        for number, (shape, readers) in enumerate(shapes.items()):
            tensor = replace(tensors[name], shape=shape)
            while number and tensor.name in new_tensors:
                tensor = replace(tensor, name=f"{tensor.name}#{tensor.elements}")
            if tensor.scale_group > 1 and shape != tensors[name].shape:
                tensor = _with_scales(tensors[name], tensor, nodes, new_nodes)
            new_tensors[tensor.name] = tensor
            for node in map(new_nodes.__getitem__, readers if number else ()):
                reads = (replace(read, tensor=tensor.name) if read.tensor == name else read for read in node.reads)
                new_nodes[node.name] = replace(node, reads=tuple(reads))
    if changed := sorted(_fusible(nodes, tensors) ^ _fusible(list(new_nodes.values()), new_tensors)):
        raise _CannotResizeError(f"`{changed[0][0]}` would be fused otherwise at that size. Change the model instead.")
    _recount_model_macs(nodes, new_nodes)
    return list(new_nodes.values()), list(new_tensors.values())


def _fusible(nodes: Sequence[WorkloadNode], tensors: Mapping[str, Tensor]) -> set[tuple[str, str, int]]:
    """What fusion decides by comparing sizes, as (step, step before it, position of a read).

    A layer takes in a constant that is no larger than a bias, and a reduction takes in a pass that is no larger.
    """
    writers = {access.tensor: node for node in nodes for access in node.writes}
    found = set()
    for node in nodes:
        before = [writers[read.tensor] for read in node.reads if read.tensor in writers] if node.streamed else [node]
        for source, (position, read) in product(before, enumerate(node.reads)):
            if source.einsum is None or node.einsum is None or read.operand in ("I", "W"):
                continue
            if source.streamed:
                fits = bool(source.einsum.row) and node.einsum.macs <= source.einsum.macs
            else:
                tensor = tensors[read.tensor]
                fits = tensor.role == "weight" and tensor.elements <= source.einsum.largest_bias
            if fits:
                found.add((node.name, source.name, position))
    return found


def _resized_node(node: WorkloadNode, system: _System) -> WorkloadNode:
    if node.einsum is None:
        return node
    ranks = tuple((rank, system.size(_Variable(node.name, rank, size))) for rank, size in node.einsum.ranks)
    offsets = {
        part: -sum(map(system.size, members[:place]))
        for members in _parts(node).values()
        for place, part in enumerate(members)
    }
    accesses = []
    for number, access in enumerate((*node.reads, *node.writes)):
        view, factor = [], Fraction(1)
        for variable, axis in zip(_view_variables(node, number, access), access.view or (), strict=True):
            size = system.size(variable) // (axis.divisor if variable.key == axis.rank else 1)
            if variable.key == axis.rank and size * axis.divisor != system.size(variable):
                raise _CannotResizeError(f"{variable} must stay a multiple of {axis.divisor}.")
            extent = axis.extent if size == axis.size else size
            view.append(axis._replace(size=size, extent=extent, offset=offsets.get(variable, axis.offset)))
            factor *= system.factor(variable)
        counted = access.counted and round(access.counted * factor)
        accesses.append(replace(access, view=access.view and tuple(view), counted=counted))
    reads, writes = tuple(accesses[: len(node.reads)]), tuple(accesses[len(node.reads) :])
    return replace(node, einsum=replace(node.einsum, ranks=ranks), reads=reads, writes=writes)


def _with_scales(
    old: Tensor, new: Tensor, nodes: Sequence[WorkloadNode], changed: Mapping[str, WorkloadNode]
) -> Tensor:
    """Quantized weights keep their one scale for each output channel of the layer that reads them."""
    for layer in (node for node in nodes if node.kind == "mapped"):
        for operand in (read.operand for read in layer.reads if read.tensor == old.name and read.operand):
            before, after = (_summed_terms(each, operand) for each in (layer, changed.get(layer.name, layer)))
            if before == old.scale_group:
                bits = round(old.scale_bits * before) * (new.elements // after)
                return replace(new, scale_bits=bits / new.elements, scale_group=after)
    raise _CannotResizeError(f"`{old.name}` has scales, and not one for each output channel of a layer.")


def _summed_terms(layer: WorkloadNode, operand: str) -> int:
    """How many elements of an operand go into one output."""
    assert layer.einsum is not None
    reduced = set(layer.einsum.reduced_ranks) & set(layer.einsum.operand(operand).ranks)
    return prod(layer.einsum.sizes[rank] for rank in reduced)


def _recount_model_macs(nodes: Sequence[WorkloadNode], changed: dict[str, WorkloadNode]) -> None:
    """The model's count for an operator changes as the work of its layers does, and is shared out among them anew."""
    by_operator = defaultdict(list)
    for node in nodes:
        if node.model_macs is not None:
            by_operator[node.given_name or node.name].append(node)
    for layers in by_operator.values():
        new = [changed.get(layer.name, layer) for layer in layers]
        before, after = ([each.einsum.macs * each.repeats for each in side if each.einsum] for side in (layers, new))
        if before == after:
            continue
        counts = [layer.model_macs or 0 for layer in layers]
        if counts == share_out(sum(counts), before):
            counts = share_out(sum(counts) * sum(after) // sum(before), after)
        else:  # these are several operators of one name
            counts = [count * now // then for count, now, then in zip(counts, after, before, strict=True)]
        changed |= {layer.name: replace(layer, model_macs=count) for layer, count in zip(new, counts, strict=True)}
