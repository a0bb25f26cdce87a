"""What a lowering makes of one node: its products and the rest of its work, in the order in which they run."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Literal, TypeVar

import onnx_ir as ir

from zigzag_plus.graph.nodes import static_shape
from zigzag_plus.workload.einsum import Einsum, share_out
from zigzag_plus.workload.lowering.masks import Scores
from zigzag_plus.workload.lowering.operands import Call
from zigzag_plus.workload.lowering.streamed.elementwise import ACTIVATIONS, OPS_EACH
from zigzag_plus.workload.lowering.streamed.work import Ranks
from zigzag_plus.workload.tensors import Role, Shape, Tensor, View, operand_view

T = TypeVar("T")
_MOST_GROUPS = 16


# A value of the model, or a tensor between two parts of a node. That has the type in which the node works, unless it
# has `type_bits`.
PartTensor = ir.Value | Tensor
# All of a tensor, or a tensor with the elements of it that one run touches.
PartAccess = PartTensor | tuple[PartTensor, int]


@dataclass(frozen=True)
class Product:
    """A layer on the array, which runs `repeats` times one after another. `label` tells the parts of a node apart.

    `left` is the model's tensor behind `I`, `right` that behind `W` and `result` that behind `O`, or None if it has
    none. `held_in` says where an operand is instead. `left_bits` and `right_bits` are quantized widths that no tensor's
    type shows. `weighted` says that `W` holds weights even where the model computes or feeds them.
    `ops` are those of a bias or a scale. `opens` are tensors that must be there from this part on.
    One that `reads_cache` has a KV cache as its `W`, which something else has filled.
    One that `is_routed` has as its `W` experts that are picked as the model runs.
    `caveat` says what the einsum had to assume or cannot express.
    `model_macs` is its share of the model's count, over all `repeats`, where the array does more or fewer.
    `beside` are the biases and scales that it alone fetches; the node's other inputs go to its first product, whole.
    `views` has the view of each operand whose layout is known. `fixed_ranks` are as in `WorkloadNode`.
    """

    einsum: Einsum
    left: ir.Value | None = None
    right: ir.Value | None = None
    result: ir.Value | None = None
    label: str = ""
    repeats: int = 1
    left_bits: int | None = None
    right_bits: int | None = None
    weighted: bool = False
    stated_bits: tuple[tuple[str, int], ...] = ()
    caveat: str = ""
    held_in: Mapping[str, PartTensor] = field(default_factory=dict)
    opens: Sequence[PartTensor] = ()
    ops: int = 0
    reads_cache: bool = False
    is_routed: bool = False
    model_macs: int | None = None
    beside: Sequence[PartAccess] = ()
    views: Mapping[str, View] = field(default_factory=dict)
    fixed_ranks: tuple[str, ...] = ()

    @property
    def macs(self) -> int:
        """The model's count, over all `repeats`."""
        return self.einsum.macs * self.repeats if self.model_macs is None else self.model_macs

    def elements(self, operand: str) -> int:
        return self.einsum.elements(self.einsum.operand(operand))

    @property
    def reads(self) -> Sequence[PartAccess]:
        return self.access("I"), self.access("W"), *self.beside

    @property
    def writes(self) -> Sequence[PartAccess]:
        return self.access("O"), *self.opens

    def access(self, operand: str) -> tuple[PartTensor, int]:
        """The tensor behind an operand, and the elements of it that one run touches."""
        value = {"I": self.left, "W": self.right, "O": self.result}[operand]
        elements = self.elements(operand)
        if held := self.held_in.get(operand) or value:
            return held, elements
        shape = self.einsum.shape(self.einsum.operand(operand))
        role: Role = "activation" if operand == "O" else "weight"
        return _inner_tensor(f"{self.label or 'product'}.{operand}", shape, elements, role), elements

    def tensor(self, operand: str) -> PartTensor:
        return self.access(operand)[0]

    def in_order(self, operands: str) -> "Product":
        """A copy with views of these operands, whose tensors have their axes in the order of the einsum."""
        views = {name: operand_view(self.einsum, self.einsum.operand(name).projection) for name in operands}
        return replace(self, views={**self.views, **views})

    def holding(self, **holders: PartTensor) -> "Product":
        return replace(self, held_in={**self.held_in, **holders})

    def with_ops(self, each: int) -> "Product":
        """A copy with so many more operations on each result."""
        return replace(self, ops=self.ops + each * self.elements("O"))


@dataclass(frozen=True)
class StreamedPart:
    """Work without MACs inside a compound operator. `op_type` is the operator that does the same on its own.

    One that `appends` writes into a cache, whose past it touches with no elements.
    A `pass` may give its `ranks` and the `views` of its tensors; those of the other forms follow from the shapes.
    `is_softmax` is as in `WorkloadNode`, and `scores` has what the masks of an attention depend on.
    """

    label: str
    op_type: str
    reads: Sequence[PartAccess]
    writes: Sequence[PartAccess]
    ops: int = 0
    form: Literal["elementwise", "rows", "pass"] = "pass"
    repeats: int = 1
    appends: bool = False
    ranks: Ranks = ()
    views: Mapping[PartTensor, View] = field(default_factory=dict)
    is_softmax: bool = False
    scores: Sequence[Scores] = ()


Part = Product | StreamedPart
Lowering = Callable[[Call], list[Part]]


def _inner_tensor(name: str, shape: Shape | None, elements: int, role: Role = "activation", bits: int = 0) -> Tensor:
    """A tensor between two parts, of this shape if that has so many elements."""
    return Tensor(name, shape if shape is not None and prod(shape) == elements else (elements,), role, bits)


def part_shape(tensor: PartTensor) -> Shape | None:
    return tensor.shape if isinstance(tensor, Tensor) else static_shape(tensor)


def main_product(call: Call, einsum: Einsum, right_at: int = 1, **fields: Any) -> Product:
    """The product that takes the node's first input and writes its result, with the node's bias and scales."""
    return Product(einsum, call.inputs[0], call.inputs[right_at], call.result, **fields).with_ops(call.finishing_ops)


def counted_as(parts: Sequence[Part], macs: int) -> list[Part]:
    """Shares the model's count out among the products, in proportion to what each executes."""
    shares = iter(share_out(macs, [part.einsum.macs * part.repeats for part in parts if isinstance(part, Product)]))
    return [replace(part, model_macs=next(shares)) if isinstance(part, Product) else part for part in parts]


def in_groups(sizes: Iterable[T], key: Callable[[T], int]) -> Counter[T]:
    """How many there are of each size, the largest first.

    Each size becomes a layer to search, so of more than `_MOST_GROUPS`, neighbours count as the largest among them.
    """
    ordered = sorted(sizes, key=key, reverse=True)
    step = 1 if len(set(ordered)) <= _MOST_GROUPS else -(-len(ordered) // _MOST_GROUPS)
    return Counter(ordered[at - at % step] for at in range(len(ordered)))


def chained(products: list[Product]) -> list[Part]:
    """Connect products so that each takes the result of the one before as its `I`."""
    parts = products[:1]
    for product in products[1:]:
        parts.append(product.holding(I=parts[-1].tensor("O")))
    return [*parts]


def followed_by(parts: list[Part], label: str, op_type: str, *others: ir.Value) -> list[Part]:
    """An elementwise operator takes the result of the last part, and `others`, and writes in its stead."""
    last = parts[-1]
    written = last.writes[0]
    assert isinstance(written, tuple)
    between = _inner_tensor(f"before_{label}", part_shape(written[0]), written[1])
    last = last.holding(O=between) if isinstance(last, Product) else replace(last, writes=[between])
    ops = OPS_EACH.get(op_type, 1) * between.elements
    return [*parts[:-1], last, StreamedPart(label, op_type, [between, *others], [written], ops, "elementwise")]


def with_activation(call: Call, parts: list[Part]) -> list[Part]:
    activation = call.text("activation", "") or call.text("activation_type", "")
    op_type = ACTIVATIONS.get(activation.lower(), activation)
    return followed_by(parts, "activation", op_type) if op_type not in ("", "Identity") else parts


def quantizing_first(product: Product) -> list[Part]:
    """The product reads its left operand as bytes, made in two sweeps: one finds the range."""
    source, elements = product.access("I")
    quantized = _inner_tensor("quantized", part_shape(source), elements, bits=8)
    quantize = StreamedPart("quantize", "DynamicQuantizeLinear", [source, source], [quantized], 4 * elements)
    return [quantize, replace(product.holding(I=quantized), left_bits=8)]
