"""The size of each value of a graph, and sums and maxima of sizes that may be expressions.

SymPy's own `Max` is far too slow for one term a node, so sizes are compared as polynomials.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count

import onnx_ir as ir

from zigzag_plus.core.buffers.planning import Size
from zigzag_plus.graph import dims
from zigzag_plus.graph.branches import arms_of_if, merged_into
from zigzag_plus.graph.dims import Dim, as_dim, sympy, written
from zigzag_plus.graph.nodes import is_standard
from zigzag_plus.graph.reuse.operators import element_bits, elements_of
from zigzag_plus.graph.reuse.schedule import StepSequence
from zigzag_plus.graph.shapes.infos import Info, OptionalInfo, SequenceInfo, TensorInfo

_CACHED = 4096
# Typical of no size, and above the kernels and strides that sizes are compared with.
_FIRST_SAMPLE = 1009

# The bits of one element of a value, from its key and its type; 0 if they are not known.
Widths = Callable[[str, ir.DataType | None], int]

# The inputs whose elements these hold. A model does not store the shapes within a sequence.
_HOLDS = {
    "Optional": slice(1),
    "SequenceConstruct": slice(None),
    "SequenceEmpty": slice(0),
    "SequenceErase": slice(1),
    "SequenceInsert": slice(2),
    "SplitToSequence": slice(1),
}


def as_size(size: Dim) -> Size:
    return size if isinstance(size, int) else written(size)


def total(sizes: Iterable[Dim]) -> Dim:
    counts = Counter(sizes)
    number = sum(size * times for size, times in counts.items() if isinstance(size, int))
    terms = [size if times == 1 else size * times for size, times in counts.items() if not isinstance(size, int)]
    return as_dim(sympy.Add(number, *terms)) if terms else number


def largest(sizes: Iterable[Dim]) -> Dim:
    kept = maximal(sizes)
    return kept[0] if len(kept) == 1 else sympy.Max(*kept, evaluate=False) if kept else 0


def maximal(given: Iterable[Dim]) -> list[Dim]:
    """The sizes that may be the largest: each that is seen never to be above another is left out."""
    sizes = list(dict.fromkeys(given))
    if len(sizes) > 1 and all(isinstance(size, int) for size in sizes):
        return [max(sizes)]
    kept = sizes[:1]
    for size in sizes[1:]:
        # Neighbours in a graph are alike, so the latest is the likeliest to cover it.
        if not any(_is_at_most(size, other) for other in reversed(kept)):
            kept = [*(other for other in kept if not _is_at_most(other, size)), size]
    return kept


def sample_sizes(sizes: Iterable[Dim]) -> dict[Dim, int]:
    """Each size at made-up dimensions, all different: equal sizes stay equal, and a multiple stays greater."""
    distinct = set(sizes)
    symbols = sorted({part for size in distinct for part in getattr(size, "free_symbols", ())}, key=str)
    chosen = {part: sympy.Integer(_FIRST_SAMPLE + 2 * number) for number, part in enumerate(symbols)}
    return {size: size if isinstance(size, int) else max(1, int(size.xreplace(chosen))) for size in distinct}


def _is_at_most(one: Dim, other: Dim) -> bool:
    terms, others = _terms(one), _terms(other)
    return all(factor <= others.get(term, 0) for term, factor in terms.items()) and all(
        factor >= 0 for term, factor in others.items() if term not in terms
    )


@lru_cache(_CACHED)
def _terms(size: Dim) -> dict[Dim, float]:
    """The size as a polynomial in quantities that start at 0: each dimension less 1, and each rounded size."""
    terms: dict[Dim, float] = {}
    for part in sympy.Add.make_args(sympy.sympify(size)):
        factor, rest = part.as_coeff_Mul()
        for term, coefficient in _expanded(rest).items():
            terms[term] = terms.get(term, 0) + int(factor.p) * coefficient / int(factor.q)
    return terms


@lru_cache(_CACHED)
def _expanded(product: Dim) -> dict[Dim, float]:
    opaque = product.atoms(sympy.Function, sympy.Max, sympy.Min)
    shifted = {part: part + 1 for part in product.free_symbols if part.is_positive}
    polynomial = product.xreplace(shifted | {part: _placeholder(part) for part in opaque}).expand()
    return {term: float(coefficient) for term, coefficient in polynomial.as_coefficients_dict().items()}


@lru_cache(_CACHED)
def _placeholder(_: Dim) -> Dim:
    return sympy.Dummy()


def is_costed_as_activation(dtype: ir.DataType | None) -> bool:
    """Whether a chosen precision applies to a type. Quantized values, indices and masks keep their own widths."""
    return dtype is None or (dtype.is_floating_point() and dtype.bitwidth > 8)


def stored_bytes(schedule: StepSequence, key: str) -> Dim:
    """The bytes of a constant, in the model's own type. One of no known size counts as empty."""
    info = schedule.infos[schedule.values[key]]
    return _bytes(_count(info) or 0, element_bits(_dtype(info)))


class ValueSizes:
    """Finds the bytes of each activation, in `sizes`. One that nothing is known of gets a new symbol."""

    def __init__(self, schedule: StepSequence, widths: Widths) -> None:
        self._schedule = schedule
        self._elements: dict[str, Dim] = {}
        self._bits: dict[str, int] = {}
        self.sizes: dict[str, Dim] = {}
        unknowns = _new_unknowns(schedule)
        viewed = {written: read for step in schedule.steps for written, read in step.views}
        overwritable = {written: read for step in schedule.steps for written, read in step.may_overwrite}
        for key, value in schedule.values.items():
            if key in schedule.constant:
                continue
            results = _results_of_arms(value)
            if viewed.get(key) and not results:
                source = viewed[key]
                self._elements[key], self._bits[key] = self._elements[source], self._bits[source]
                self.sizes[key] = self.sizes[source]
                continue
            elements = _count(schedule.infos[value])
            if dims.is_unknown(elements):
                found = self._elements[overwritable[key]] if key in overwritable else self._from_parts(value, results)
                elements = found if found is not None else elements if elements is not None else next(unknowns)
            bits = widths(key, _dtype(schedule.infos[value]))
            self._elements[key], self._bits[key] = elements, bits
            self.sizes[key] = _bytes(elements, bits) if bits else next(unknowns)

    def fits_in(self, written: str, read: str) -> bool:
        """Whether the one can be written over the other, element by element, at every size."""
        return bool(self._elements[written] == self._elements[read]) and self._bits[read] >= self._bits[written] > 0

    def _from_parts(self, value: ir.Value, results: Sequence[ir.Value | None]) -> Dim:
        """The larger result of an `If`, or all that went into a sequence."""
        node, schedule = value.producer(), self._schedule
        if not results and (node is None or not is_standard(node) or node.op_type not in _HOLDS):
            return None
        parts = results or (node.inputs[_HOLDS[node.op_type]] if node else ())
        # An arm that the condition rules out is not in the schedule.
        present = [part for part in parts if part is not None and part in schedule.keys]
        counts = [self._elements.get(schedule.keys[part], _count(schedule.infos[part])) for part in present]
        return None if any(each is None for each in counts) else (largest if results else total)(counts)


def _new_unknowns(schedule: StepSequence) -> Iterator[Dim]:
    taken = dims.unknowns_in({dim for info in schedule.infos.values() for dim in getattr(info, "shape", None) or ()})
    numbers = (int(part.name.rpartition("_")[2]) for part in taken)
    return map(dims.unknown_symbol, count(max(numbers, default=0) + 1))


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
        return None if any(each is None for each in counts) else total(counts)
    return elements_of(info)


def _dtype(info: Info) -> ir.DataType | None:
    return info.dtype if isinstance(info, TensorInfo | SequenceInfo) else info.element.dtype


def _bytes(elements: Dim, bits: int) -> Dim:
    return dims.as_dim(elements * (bits // 8)) if bits % 8 == 0 else dims.ceil_div(elements * bits, 8)
