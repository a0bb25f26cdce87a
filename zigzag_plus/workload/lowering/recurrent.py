"""LSTM, GRU and RNN. The inputs of all steps are projected at once; the state's product waits for each step."""

import onnx_ir as ir

from zigzag_plus.workload.lowering.matrix_product import matmul_nest
from zigzag_plus.workload.lowering.operands import LoweringError, input_shape, int_attribute, text_attribute
from zigzag_plus.workload.lowering.parts import Part, Product, Remainder

_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


def lower_recurrent(node: ir.Node, *, gates: int, quantizes: bool = False) -> list[Part]:
    """`quantizes` is for DynamicQuantizeLSTM, which makes bytes of its input and state and has transposed weights."""
    steps, batch, features = input_shape(node, 0, 3)
    if int_attribute(node, "layout", 0):
        steps, batch = batch, steps
    directions, hidden = _checked_sizes(node, features, gates, transposed=quantizes)
    bits = 8 if quantizes else None
    # The two directions do not wait for one another, so they share each step.
    both = (directions,) if directions > 1 else ()

    def recurrent(label: str, gate_count: int) -> Product:
        nest = matmul_nest((*both, batch, hidden), (*both, hidden, gate_count * hidden))
        return Product(nest, None, node.inputs[2], label=label, repeats=steps, left_bits=bits, weighted=True)

    nest = matmul_nest((steps * batch, features), (features, directions * gates * hidden))
    projection = Product(nest, node.inputs[0], node.inputs[1], label="input", left_bits=bits, weighted=True)
    if node.op_type == "GRU" and not int_attribute(node, "linear_before_reset", 0):
        # The candidate multiplies the state after the reset gate, and so waits for the first product.
        state = [recurrent("recurrent", 2), recurrent("candidate", 1)]
    else:
        state = [recurrent("recurrent", gates)]
    quantize = [Remainder("quantize", "DynamicQuantizeLinear")] if quantizes else []
    return [*quantize, projection, *state, Remainder("gates", f"{node.op_type}Gates", steps)]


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
