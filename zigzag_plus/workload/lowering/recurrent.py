"""LSTM, GRU and RNN. The inputs of all steps are projected at once; the state's product waits for each step."""

import onnx_ir as ir

from zigzag_plus.workload.lowering.finishing import finishing_ops
from zigzag_plus.workload.lowering.matrix_product import matmul_nest
from zigzag_plus.workload.lowering.operands import LoweringError, input_shape, int_attribute, text_attribute
from zigzag_plus.workload.lowering.parts import Holder, Inner, Part, Product, Remainder, Touch, quantizing_first

_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}
# Per unit and step, by the number of gates: a sum and an activation for each, and what makes the new state of them.
_GATE_OPS = {1: 2, 3: 11, 4: 13}


def lower_recurrent(node: ir.Node, *, gates: int, quantizes: bool = False) -> list[Part]:
    """`quantizes` is for DynamicQuantizeLSTM, which makes bytes of its input and state and has transposed weights."""
    steps, batch, features = input_shape(node, 0, 3)
    if int_attribute(node, "layout", 0):
        steps, batch = batch, steps
    directions, hidden = _checked_sizes(node, features, gates, transposed=quantizes)
    bits = 8 if quantizes else None
    # The two directions do not wait for one another, so they share each step.
    both = (directions,) if directions > 1 else ()
    units = directions * batch * hidden
    # An LSTM keeps its cells beside its outputs.
    state = Inner("state", units * (2 if gates == 4 else 1))

    def recurrent(label: str, gate_count: int) -> Product:
        nest = matmul_nest((*both, batch, hidden), (*both, hidden, gate_count * hidden))
        product = Product(nest, None, node.inputs[2], label=label, repeats=steps, left_bits=bits, weighted=True)
        return product.holding(I=state)

    nest = matmul_nest((steps * batch, features), (features, directions * gates * hidden))
    # The parts that repeat take turns, so what any of them writes is there before the first.
    opens: tuple[Holder, ...] = (state, *node.outputs)
    projection = Product(nest, node.inputs[0], node.inputs[1], label="input", weighted=True, opens=opens)
    projection = projection.with_ops(finishing_ops(node))
    if node.op_type == "GRU" and not int_attribute(node, "linear_before_reset", 0):
        # The candidate multiplies the state after the reset gate, and so waits for the first product.
        products = [recurrent("recurrent", 2), recurrent("candidate", 1)]
    else:
        products = [recurrent("recurrent", gates)]
    kept = [(state, units)] if gates > 1 else []
    reads = ((projection.writes[0][0], gates * units), *(product.writes[0] for product in products), *kept)
    # The last state is handed out once, which is spread over the steps.
    results = [(value, -(-units // steps) if position else units) for position, value in enumerate(node.outputs)]
    writes: tuple[Touch, ...] = ((state, None), *results)
    rest = Remainder("gates", f"{node.op_type}Gates", reads, writes, _GATE_OPS[gates] * units, repeats=steps)
    return [*(quantizing_first(projection) if quantizes else [projection]), *products, rest]


def _checked_sizes(node: ir.Node, features: int, gates: int, *, transposed: bool) -> tuple[int, int]:
    """The number of directions, and the size of the state."""
    direction = text_attribute(node, "direction", "forward")
    if direction not in _DIRECTIONS:
        raise LoweringError(f"it is invalid: {direction!r} is not a value of `direction`")
    given = [input_shape(node, position, 3) for position in (1, 2)]
    weights, recurrence = ((shape[0], shape[2], shape[1]) if transposed else shape for shape in given)
    directions, hidden = _DIRECTIONS[direction], int_attribute(node, "hidden_size", recurrence[2])
    if (weights, recurrence) != ((directions, gates * hidden, features), (directions, gates * hidden, hidden)):
        raise LoweringError(
            f"it is invalid: weights of {list(given[0])} and {list(given[1])} do not suit {features} features, "
            f"a state of {hidden} and the direction `{direction}`"
        )
    return directions, hidden
