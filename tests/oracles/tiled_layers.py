"""The layers of a result as NumPy functions on tiles, made from the ONNX nodes that they came from.

A tensor is a flat array. An access is an array of positions in it, with an axis for each rank of the layer, so a tile
is a slice. Position -1 is padding.
"""

from itertools import product
from math import prod
from types import SimpleNamespace

import numpy as np
import onnx
from onnx import helper, numpy_helper

ELEMENTWISE = {
    "Relu": lambda x: np.maximum(x, 0),
    "Tanh": np.tanh,
    "Sigmoid": lambda x: 0.5 + np.tanh(x / 2) / 2,
    "Add": np.add,
    "Mul": np.multiply,
}
_OPS_EACH = {"Softmax": 5, "LayerNormalization": 6, "RMSNormalization": 4, "Transpose": 0, "Concat": 0}
_OPS_EACH |= {"Pad": 0, "SpaceToDepth": 0, "Resize": 8}
_EPSILON = 1e-5


class Network:
    """A model with the `layers` of its result. `views` has each value's tensor and its positions there."""

    def __init__(self, model, result):
        graph = onnx.shape_inference.infer_shapes(model).graph
        self.constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        infos = (*graph.input, *graph.value_info, *graph.output)
        self.shapes = {each.name: tuple(dim.dim_value for dim in each.type.tensor_type.shape.dim) for each in infos}
        self.shapes |= {name: values.shape for name, values in self.constants.items()}
        self.inputs, self.outputs = ([each.name for each in side] for side in (graph.input, graph.output))
        nodes = [part for node in graph.node for part in self._parts(node)]
        self.views = {name: (name, np.arange(prod(shape)).reshape(shape)) for name, shape in self.shapes.items()}
        free = {layer.name for layer in result.layers if layer.kind == "free"}
        # A Transpose before another is a part of the way in which that one reads.
        free |= {layer.name for layer in result.layers if (layer.kind, layer.op_type) == ("fused", "Transpose")}
        for node in (node for node in nodes if node.name in free):
            tensor, at = self.views[node.inputs[0]]
            at = at.transpose(node.perm) if node.op == "Transpose" else at.reshape(self.shapes[node.output])
            self.views[node.output] = tensor, at
        nodes, self.layers = [node for node in nodes if node.name not in free], {}
        hosts = {layer.name: layer.fused_into for layer in result.layers if layer.kind == "fused"}
        for layer in result.costed:
            whole = layer.name.split("/")[0]
            members = [
                node
                for node in nodes
                if node.name == layer.name
                or hosts.get(node.name) == layer.name
                # Each layer of a ConvTranspose finishes its own outputs.
                or ("/taps" in layer.name and hosts.get(node.name, node.name).split("/")[0] == whole)
            ]
            self.layers[layer.name] = TiledLayer(self, layer, members)

    def tensor(self, name):
        return self.views[name][0]

    def size(self, tensor):
        return prod(self.shapes[tensor])

    def _parts(self, node):
        given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type in ("Pad", "Resize"):
            setting = self.constants[node.input[-1]]
            return [_node(node.name, node.op_type, node.input[:1], node.output[0], setting=setting, **given)]
        if node.op_type != "Attention":
            return [_node(node.name, node.op_type, node.input, node.output[0], **given)]
        (query, key, value, *mask), name = node.input, node.name
        logits, weights = f"{name}/logits", f"{name}/probabilities"
        self.shapes[logits] = self.shapes[weights] = (*self.shapes[query][:3], self.shapes[key][2])
        return [
            _node(f"{name}/scores", "MatMul", [query, key], logits, scale=self.shapes[query][3] ** -0.5),
            _node(f"{name}/softmax", "Softmax", [logits, *mask], weights, **given),
            _node(f"{name}/context", "MatMul", [weights, value], node.output[0]),
        ]


def _node(name, op, inputs, output, **attributes):
    defaults = {"scale": None, "is_causal": 0, "group": 1, "auto_pad": b"NOTSET"}
    return SimpleNamespace(name=name, op=op, inputs=list(inputs), output=output, **defaults | attributes)


class TiledLayer:
    """A layer with the nodes that are fused into it. `reads` has its accesses by node and input."""

    def __init__(self, network, layer, nodes):
        self.name, self.reported, self.is_mapped = layer.name, layer, layer.kind == "mapped"
        self._network, self._nodes = network, nodes
        self.main = main = next((node for node in nodes if node.op not in ELEMENTWISE), nodes[-1])
        self.windows, self.seen, shape = {}, None, network.shapes[main.output]
        self._given = [network.views[name][1] for name in main.inputs]
        places = np.arange(prod(shape)).reshape(shape)
        lay_out = {"Conv": self._conv, "ConvTranspose": self._transposed, "MatMul": self._product}.get(main.op)
        self.ranks, places, inputs = (lay_out or self._streamed)(places)
        self.sizes = dict(zip(self.ranks, np.broadcast_shapes(places.shape, *(at.shape for at in inputs)), strict=True))
        self._summed = tuple(axis for axis, rank in enumerate(self.ranks) if rank[0] in "CF")

        def beside_output(name):
            own = network.views[name][1]
            own = own.reshape(-1, *[1] * (len(shape) - 2)) if name in main.inputs[2:] and self.is_mapped else own
            return np.broadcast_to(own, np.broadcast_shapes(own.shape, shape)).ravel()[places]

        made = {node.output for node in nodes}
        self.reads = {
            (node.name, number): (
                network.tensor(name),
                inputs[number] if node is main and number < len(inputs) else beside_output(name),
            )
            for node in nodes
            for number, name in enumerate(node.inputs)
            if name not in made
        }
        self.output, self._places = network.tensor(nodes[-1].output), places
        if main.op == "Softmax":
            rows, columns = np.indices(shape[-2:])
            self.seen = columns <= rows if main.is_causal else np.ones(shape[-2:], bool)
            for name in (name for name, _ in self.reads.values() if name in network.constants):
                self.seen &= network.constants[name] > -1e4
        taps = prod(size for rank, size in self.sizes.items() if rank[0] == "F")
        own = _OPS_EACH.get(main.op, taps) + (main.op == "Softmax" and len(main.inputs) - 1)
        self.ops_each = own + len(nodes) - 1
        """Of a streamed step, for each result."""
        functions = [node for node in nodes if node.op in ("Tanh", "Sigmoid")]
        self.timed_ops_each = len(functions) + sum(node.op == "Mul" for node in nodes if functions)

    def cut(self, at, tile):
        ranges = (tile.get(rank) if size > 1 else None for rank, size in zip(self.ranks, at.shape, strict=True))
        return at[tuple(slice(None) if own is None else slice(own.start, own.stop) for own in ranges)]

    def written(self, tile):
        return self.cut(self._places, tile)

    def touched(self, tensor, tile):
        found = np.concatenate([self.cut(at, tile).ravel() for name, at in self.reads.values() if name == tensor])
        return found[found >= 0]

    def slab(self, tensor, tile):
        """What a DMA fetches for a tile: whole rows up to the next tile's, with those that the window skips."""
        if not self.windows or self.reads[self.main.name, 0][0] != tensor:
            return self.touched(
                tensor, {rank: range(max(own.start, 0), max(own.stop, 0)) for rank, own in tile.items()}
            )
        image = self._given[0]
        planes = self.cut(self.reads[self.main.name, 0][1], {rank: tile[rank] for rank in tile.keys() - self.windows})
        area = prod(image.shape[2:])
        rows = []
        for rank, window in self.windows.items():
            own = tile.get(rank, range(-window.size, 2 * window.size))
            end = (own.stop - 1) * window.stride - window.pad + max(window.reach, window.stride)
            end = window.size if own.stop >= self.sizes[rank] else min(end, window.size)
            rows.append(np.arange(max(own.start * window.stride - window.pad, 0), end))
        inside = np.arange(area).reshape([window.size for window in self.windows.values()])[np.ix_(*rows)]
        return np.add.outer(np.unique(planes[planes >= 0] // area) * area, inside.ravel()).ravel()

    def is_indexed(self, tensor, rank):
        axis = self.ranks.index(rank)
        accesses = [at for name, at in self.reads.values() if name == tensor] + [self._places] * (tensor == self.output)
        return any((at != at.take([0], axis)).any() for at in accesses)

    def compute(self, tile, fetch, *, earlier=None, is_last=True, softmax=None):
        """A tile's results. Unless it `is_last`, those are its sums, to which the `earlier` ones are added."""
        values = {}
        for node in self._nodes:
            has_only_sums = node is self.main and not is_last
            names = node.inputs[: 2 if has_only_sums else None]
            inputs = [self._value(node, number, tile, fetch, values) for number in range(len(names))]
            if node.op in ELEMENTWISE:
                values[node.output] = ELEMENTWISE[node.op](*inputs)
            elif self.is_mapped:
                sums = (inputs[0] * inputs[1]).sum(self._summed, keepdims=True) * (node.scale or 1)
                sums = sums if earlier is None else sums + earlier
                if has_only_sums:
                    return sums
                values[node.output] = sum(inputs[2:], sums / softmax() if softmax else sums)
            else:
                values[node.output] = self._pass(tile, inputs, softmax)
        return np.broadcast_to(values[self._nodes[-1].output], self.written(tile).shape)

    def _value(self, node, number, tile, fetch, values):
        if (node.name, number) not in self.reads:
            return values[node.inputs[number]]
        tensor, at = self.reads[node.name, number]
        at = self.cut(at, tile)
        return np.where(at >= 0, fetch(tensor, at), -np.inf if node.op == "MaxPool" else 0.0)

    def _pass(self, tile, inputs, softmax):
        op, x = self.main.op, inputs[0]
        if op == "MaxPool":
            return x.max(self._summed, keepdims=True)
        if op == "AveragePool":
            is_real = self.cut(self.reads[self.main.name, 0][1], tile) >= 0
            return x.sum(self._summed, keepdims=True) / is_real.sum(self._summed, keepdims=True)
        if op == "Resize":
            return (x * self.cut(self._shares, tile)).sum(self._summed, keepdims=True)
        if op == "Softmax":
            scores = sum(inputs)
            if self.main.is_causal:
                scores = scores - 1e9 * ~self.cut(self.seen.reshape(1, 1, *self.seen.shape), tile)
            if softmax:
                return softmax(scores)
            powers = np.exp(scores - scores.max(-1, keepdims=True))
            return powers / powers.sum(-1, keepdims=True)
        if op.endswith("Normalization"):
            x = x - x.mean(-1, keepdims=True) if op == "LayerNormalization" else x
            return x / np.sqrt((x * x).mean(-1, keepdims=True) + _EPSILON) * inputs[1]
        return sum(inputs)

    def _streamed(self, places):
        main, ranks = self.main, [f"R{axis}" for axis in range(places.ndim)]
        if main.op == "Transpose":
            return ranks, places, [self._given[0].transpose(main.perm)]
        if main.op == "Concat":
            parts = [[at if at is own else np.full_like(at, -1) for at in self._given] for own in self._given]
            return ranks, places, [np.concatenate(each, main.axis) for each in parts]
        if main.op == "Pad":
            return ranks, places, [np.pad(self._given[0], main.setting.reshape(2, -1).T, main.mode.decode())]
        if main.op == "SpaceToDepth":
            blocks = self._given[0].reshape(
                len(places), -1, places.shape[2], main.blocksize, *places.shape[3:], main.blocksize
            )
            return ranks, places, [blocks.transpose(0, 3, 5, 1, 2, 4).reshape(places.shape)]
        if main.op == "Resize":
            return [*ranks, "F0", "F1"], places[..., None, None], [self._bilinear(places.shape[2:])]
        if not main.op.endswith("Pool"):
            return ranks, places, []
        taps = [f"F{axis}" for axis in range(places.ndim - 2)]
        windows = self._slid(self._given[0], ranks[2:], places.shape[2:], main.kernel_shape)
        return ranks + taps, places.reshape(*places.shape, *[1] * len(taps)), [windows]

    def _bilinear(self, outputs):
        """The four neighbours of each output, with half-pixel coordinates. Their weights are kept in `_shares`."""
        image, indices, self._shares = self._given[0], [], np.ones((1,) * 6)
        for axis, (old, new) in enumerate(zip(image.shape[2:], outputs, strict=True)):
            place = np.clip((np.arange(new)[:, None] + 0.5) * old / new - 0.5, 0, old - 1)
            taps, others = np.floor(place).astype(int) + np.arange(2), (1 - axis, 3 - axis)
            indices.append(np.expand_dims(np.minimum(taps, old - 1), others))
            self._shares = self._shares * np.expand_dims(1 - abs(taps - place), others)
        return image[(..., *indices)]

    def _slid(self, image, ranks, outputs, kernel):
        """The image with axes for the outputs and then for the taps, in the place of its own."""
        main, count, indices = self.main, len(kernel), []
        for axis, (rank, steps, taps) in enumerate(zip(ranks, outputs, kernel, strict=True)):
            stride, dilation = (getattr(main, key, [1] * count)[axis] for key in ("strides", "dilations"))
            size, reach = image.shape[axis - count], dilation * (taps - 1) + 1
            missing = max((steps - 1) * stride + reach - size, 0)
            same = {b"SAME_UPPER": missing // 2, b"SAME_LOWER": missing - missing // 2}
            pad = same.get(main.auto_pad, getattr(main, "pads", [0] * count)[axis])
            self.windows[rank] = SimpleNamespace(
                stride=stride, pad=pad, reach=reach, size=size, has_gaps=stride * dilation > 1
            )
            index = np.add.outer(np.arange(steps) * stride, np.arange(taps) * dilation) - pad
            index = np.where((index < 0) | (index >= size), size, index)
            indices.append(np.expand_dims(index, [at for at in range(2 * count) if at % count != axis]))
        padded = np.pad(image, [(0, 0)] * (image.ndim - count) + [(0, 1)] * count, constant_values=-1)
        return padded[(..., *indices)]

    def _conv(self, places):
        image, weights = self._given[:2]
        axes, group, kernel = "YX"[4 - image.ndim :], self.main.group, weights.shape[2:]
        ones, outer = [1] * len(axes), [f"O{axis}" for axis in axes]
        image = image.reshape(len(image), group, 1, -1, *image.shape[2:])
        return (
            ["B", "G", "K", "C", *outer, *(f"F{axis}" for axis in axes)],
            places.reshape(len(places), group, -1, 1, *places.shape[2:], *ones),
            [
                self._slid(image, outer, places.shape[2:], kernel),
                weights.reshape(1, group, -1, weights.shape[1], *ones, *kernel),
            ],
        )

    def _transposed(self, places):
        """The outputs along an axis fall into phases. Those of this layer's size are further filters."""
        (image, weights), main, choices = self._given[:2], self.main, []
        axes = "YX"[4 - image.ndim :]
        sizes = dict(zip(self.reported.workload.loop_dims, self.reported.workload.loop_sizes, strict=True))
        for axis, letter in enumerate(axes):
            stride, pad, phases = main.strides[axis], main.pads[axis], []
            for first in range(stride):
                taps = np.arange(first, weights.shape[2 + axis], stride)
                outputs = np.arange((first - pad) % stride, places.shape[2 + axis], stride)
                if (len(outputs), len(taps)) == (sizes[f"O{letter}"], sizes[f"F{letter}"]):
                    index, size = np.subtract.outer(outputs + pad, taps) // stride, image.shape[2 + axis]
                    phases.append((outputs, taps, np.where((index < 0) | (index >= size), size, index)))
            choices.append(phases)
        count, parts = len(axes), []
        padded = np.pad(image, [(0, 0)] * 2 + [(0, 1)] * count, constant_values=-1)
        for choice in product(*choices):
            outputs, taps, indices = zip(*choice, strict=True)
            others = [[at for at in range(2 * count) if at % count != axis] for axis in range(count)]
            windows = padded[(..., *map(np.expand_dims, indices, others))]
            parts.append(
                (
                    np.expand_dims(places[(..., *np.ix_(*outputs))], (2, *range(-count, 0))),
                    np.repeat(windows[:, None], places.shape[1], 1),
                    np.expand_dims(weights[(..., *np.ix_(*taps))].swapaxes(0, 1), (0, *range(3, 3 + count))),
                )
            )
        stacks = (np.stack(each, 2) for each in zip(*parts, strict=True))
        places, *inputs = (each.reshape(len(each), 1, -1, *each.shape[3:]) for each in stacks)
        return ["B", "G", "K", "C", *(f"{kind}{axis}" for kind in "OF" for axis in axes)], places, inputs

    def _product(self, places):
        (left, right), workload = self._given, self.reported.workload
        sizes = dict(zip(workload.loop_dims, workload.loop_sizes, strict=True))
        right = right.swapaxes(-1, -2) if self.main.scale else right
        if "/" in self.name:
            right = np.repeat(right, left.shape[1] // right.shape[1], 1)
        outer = [rank for rank in "BHG" if rank in sizes]
        left, right, places = (
            np.broadcast_to(each, (*places.shape[:-2], *each.shape[-2:])).reshape(
                *(sizes[rank] for rank in outer), *each.shape[-2:]
            )
            for each in (left, right, places)
        )
        return [*outer, "D", "C", "K"], places[..., None, :], [left[..., None], right[..., None, :, :]]
