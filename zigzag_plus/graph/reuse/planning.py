"""Plans the buffers of a graph at given widths, also where its sizes are expressions."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property

import onnx_ir as ir

from zigzag_plus.core.buffers import plan_buffers
from zigzag_plus.core.buffers_summary import MemoryPlan, buffers_alive, placements, summarize
from zigzag_plus.graph import dims
from zigzag_plus.graph.branches import merged_into
from zigzag_plus.graph.dims import Dim
from zigzag_plus.graph.infos import Info, OptionalInfo, SequenceInfo, TensorInfo
from zigzag_plus.graph.reuse.operators import element_bits, elements_of
from zigzag_plus.graph.reuse.schedule import Schedule, arms_of_if
from zigzag_plus.graph.reuse.sizes import contenders, largest, plain, samples, total

# The bits of one element of a value, from its key and its type; 0 if they are not known.
Widths = Callable[[str, ir.DataType | None], int]


def model_widths(_: str, dtype: ir.DataType | None) -> int:
    return element_bits(dtype)


def is_costed_as_activation(dtype: ir.DataType | None) -> bool:
    """Quantized values, indices and masks keep their types at any precision."""
    return dtype is None or (dtype.is_floating_point() and dtype.bitwidth > 8)


class GraphPlan:
    """`sizes` has the bytes of each activation. One that is not known is a symbol `unknown_N`.

    The planner works in numbers. Where sizes are expressions it is given samples of them, and only those chances to
    work in place that hold at every size.
    """

    def __init__(self, schedule: Schedule, widths: Widths = model_widths, *, overwrite_inputs: bool = False) -> None:
        self.schedule, self._widths = schedule, widths
        self._elements: dict[str, Dim] = {}
        self._bits: dict[str, int] = {}
        self.sizes: dict[str, Dim] = {}
        self._measure()
        self.is_bound = all(isinstance(size, int) for size in self.sizes.values())
        sampled = samples(self.sizes.values())
        steps = [
            replace(step, may_overwrite=tuple(pair for pair in step.may_overwrite if self._fits_in(*pair)))
            for step in schedule.steps
        ]
        self.buffers = plan_buffers(
            steps,
            {key: 8 * sampled[size] for key, size in self.sizes.items()},
            inputs=schedule.inputs,
            outputs=schedule.outputs,
            branches=schedule.branches,
            overwrite_inputs=overwrite_inputs,
        )

    @property
    def unknown(self) -> list[str]:
        """The activations whose size does not follow from the shapes of the inputs."""
        return [key for key, size in self.sizes.items() if dims.is_unknown(size)]

    @cached_property
    def alive_bytes(self) -> list[Dim]:
        return list(self.buffers.alive_bytes) if self.is_bound else self._profile(self.buffers.buffer_of)

    def fullest_step(self, node: ir.Node) -> int:
        """Of the steps of an `If` or a loop. Among expressions, the one that is fullest at large sizes."""
        return max(self.schedule.steps_of[node], key=self.buffers.alive_bytes.__getitem__)

    def bytes_during(self, node: ir.Node) -> Dim:
        return largest(self.alive_bytes[step] for step in self.schedule.steps_of[node])

    def least_peak_bytes(self) -> int:
        """The peak of the sizes that are numbers, which holds whatever the others turn out to be."""
        numbers = {key: size if isinstance(size, int) else 0 for key, size in self.sizes.items()}
        return max(self._profile(self.buffers.buffer_of, numbers), default=0)  # type: ignore[no-any-return]

    @cached_property
    def summary(self) -> MemoryPlan:
        names = [place.name for place in self.schedule.places]
        if self.is_bound:
            return summarize(self.buffers, names)
        peaks = contenders(list(dict.fromkeys(self.alive_bytes)))
        step = self.alive_bytes.index(peaks[0]) if len(peaks) == 1 else None
        at_start = total(self.sizes[key] for key in self.schedule.inputs)
        return MemoryPlan(
            plain(largest([*peaks, at_start])),
            plain(largest([*self._profile(self.buffers.view_of), at_start])),
            plain(self._without_reuse()),
            None,
            None if step is None else names[step],
            () if step is None else tuple(keys[0] for keys in buffers_alive(self.buffers, step)),
            placements(self.buffers, names, {key: plain(size) for key, size in self.sizes.items()}, {}),
        )

    def stored_bytes(self, key: str) -> Dim:
        """Of a constant, in the model's own type. One of no known size counts as empty."""
        info = self.schedule.infos[self.schedule.values[key]]
        return _bytes(_count(info), element_bits(_dtype(info))) or 0

    def _measure(self) -> None:
        schedule = self.schedule
        shapes = (getattr(info, "shape", None) or () for info in schedule.infos.values())
        taken = dims.unknowns_in({dim for shape in shapes for dim in shape})
        next_number = max((int(part.name.rpartition("_")[2]) for part in taken), default=0) + 1
        sources: dict[str, list[str]] = {}
        for step in schedule.steps:
            for written, read in (*step.views, *step.may_overwrite[:1]):
                sources.setdefault(written, []).append(read)
        views = {written for step in schedule.steps for written, _ in step.views}
        for key, value in schedule.values.items():
            if key in schedule.constant:
                continue
            info = schedule.infos[value]
            count, bits = _count(info), self._widths(key, _dtype(info))
            results = [schedule.keys[result] for result in _results_of_arms(value) if result in schedule.keys]
            if results and dims.is_unknown(count):
                counts = [self._elements.get(name, _count(schedule.infos[schedule.values[name]])) for name in results]
                count = None if any(each is None for each in counts) else largest(counts)
            elif not results and key in sources and (key in views or dims.is_unknown(count)):
                # It has as many elements as its source, whatever shape it is given.
                count = self._elements[sources[key][0]] if not isinstance(count, int) else count
            if key in views and not results:
                bits = self._bits[sources[key][0]]
            if count is None:
                count, next_number = dims.unknown_symbol(next_number), next_number + 1
            self._elements[key], self._bits[key] = count, bits
            if key in views and not results and not bits:
                self.sizes[key] = self.sizes[sources[key][0]]
            elif bits:
                self.sizes[key] = _bytes(count, bits)
            else:
                self.sizes[key], next_number = dims.unknown_symbol(next_number), next_number + 1

    def _fits_in(self, written: str, read: str) -> bool:
        return bool(self._elements[written] == self._elements[read]) and self._bits[read] >= self._bits[written] > 0

    def _profile(self, owners: Mapping[str, str], sizes: Mapping[str, Dim] | None = None) -> list[Dim]:
        return [total(self._room(alive, owners, sizes or self.sizes).values()) for alive in self.buffers.alive]

    def _room(self, keys: Iterable[str], owners: Mapping[str, str], sizes: Mapping[str, Dim]) -> dict[str, Dim]:
        room: dict[str, Dim] = {}
        for key in sorted(keys):
            owner, size = owners[key], sizes[key]
            room[owner] = size if room.get(owner, size) == size else largest((room[owner], size))
        return room

    def _without_reuse(self) -> Dim:
        room = self._room(self.buffers.view_of, self.buffers.view_of, self.sizes)
        totals = {branch: total(room[key] for key in keys) for branch, keys in self.buffers.made_in.items()}
        arms: dict[tuple[int, str], list[int]] = {}
        for branch in sorted(self.schedule.branches, key=lambda branch: -branch.id):
            arms.setdefault((branch.parent, branch.if_name), []).append(branch.id)
        for (parent, _), numbers in sorted(arms.items(), key=lambda item: -item[0][0]):
            totals[parent] = total((totals.get(parent, 0), largest(totals.get(number, 0) for number in numbers)))
        return totals.get(0, 0)


def _results_of_arms(value: ir.Value) -> list[ir.Value | None]:
    node, index = value.producer(), value.index()
    if node is None or index is None:
        return []
    return merged_into(value) or [body.outputs[index] for body in arms_of_if(node).values()]


def _count(info: Info) -> Dim:
    if isinstance(info, OptionalInfo):
        return 0 if info.present is False else _count(info.element)
    if isinstance(info, SequenceInfo):
        counts = [None] if info.elements is None else [elements_of(element) for element in info.elements]
        return None if any(count is None for count in counts) else total(counts)
    return elements_of(info)


def _dtype(info: Info) -> ir.DataType | None:
    return info.dtype if isinstance(info, TensorInfo | SequenceInfo) else info.element.dtype


def _bytes(count: Dim, bits: int) -> Dim:
    if count is None:
        return None
    return dims.as_dim(count * (bits // 8)) if bits % 8 == 0 else dims.ceil_div(count * bits, 8)
