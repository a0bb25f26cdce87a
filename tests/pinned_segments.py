"""Small runs whose segments a mapping file pins, so that their reports do not change with the search."""

from dataclasses import replace
from functools import cache

from tests.onnx_models import parse
from zigzag_plus import run

_SHARED = {"operands": ["I1", "I2", "O"], "served_dimensions": ["D1", "D2"]}
CHIP = {
    "name": "chip",
    "clock_mhz": 500,
    "operational_array": {"dimensions": ["D1", "D2"], "sizes": [8, 8], "unit_energy": 0.2},
    "vector_unit": {"lanes": 8, "unit_energy": 0.5},
    "memories": {
        "sums": {"operands": ["O"], "served_dimensions": ["D2"], "size": "256 B", "bandwidth": 64}
        | {"r_cost": 0.2, "w_cost": 0.2},
        "sram": _SHARED | {"size": "256 KiB", "bandwidth": 1024, "r_cost": 20, "w_cost": 20},
        "dram": _SHARED | {"size": "1 GiB", "bandwidth": 32, "rw_port": 1, "r_cost": 300, "w_cost": 300},
    },
}


def convolutions():
    """Two 3x3 convolutions, the first with a residual that is its epilogue, and then a pooling."""
    return parse("""net (float[1,8,32,32] x, float[8,8,3,3] a, float[16,8,3,3] b) => (float[1,16,1,1] y) {
        [first] p = Conv <pads = [1,1,1,1]> (x, a) [add] q = Add(p, x) [second] r = Conv <pads = [1,1,1,1]> (q, b)
        [pool] y = GlobalAveragePool(r) }""")


def attention():
    return parse(
        """net (float[1,1,256,32] q, float[1,1,256,32] k, float[1,1,256,32] v) => (float[1,1,256,32] y) {
        [att] y = Attention <is_causal = 1> (q, k, v) }""",
        opset=23,
    )


def pin(layers, *loops, **keys):
    loops = [dict(zip(("rank", "tile", "layer"), loop, strict=False)) for loop in loops]
    return [{"name": "default", "fuse": False, "segments": [{"layers": list(layers), "loops": loops, **keys}]}]


ROWS = pin(["first", "second"], ("OY", 4), overlap=True, holds=dict.fromkeys("xabr", "once"))
FLASH = pin(["att/scores", "att/context"], ("D", 64), ("C", 32), overlap=False, holds=dict.fromkeys("qkvy", "once"))


@cache
def fused_convolutions():
    return run(convolutions(), CHIP, ROWS)


@cache
def fused_attention():
    return run(attention(), CHIP, FLASH)


@cache
def prefetching_products():
    """The first product computes for long, while the weights of the second can be loaded."""
    layer = {"operator_type": "Gemm", "equation": "O[d][k]+=W[c][k]*I[d][c]", "loop_dims": ["D", "C", "K"]}
    layer["operand_precision"] = {"W": 8, "I": 8, "O": 16, "O_final": 8}
    sizes = {"long": [256, 128, 128], "wide": [1, 128, 256]}
    layers = [layer | {"id": at, "name": name, "loop_sizes": sizes[name]} for at, name in enumerate(sizes)]
    return run(layers, CHIP, objective="latency", fusion=False)


def repeated(result, times):
    """A long result: copies of a short one, whose layers' names end in the copy's number."""
    layers, segments = [], []
    for at in range(times):
        names = {layer.name: f"{layer.name}{at}" for layer in result.costed}
        layers += [replace(layer, name=names[layer.name]) for layer in result.costed]
        for segment in result.segments:
            loops = tuple(
                replace(loop, spans=tuple(replace(span, layer=names[span.layer]) for span in loop.spans))
                for loop in segment.loops
            )
            lists = {key: tuple(map(names.get, getattr(segment, key))) for key in ("layers", "epilogues")}
            segments.append(replace(segment, loops=loops, **lists))
    plan = result.memory_plan
    fill = tuple(
        replace(each, used_bytes=each.used_bytes * times, tensor_bytes=each.tensor_bytes * times) for each in plan.fill
    )
    plan = replace(plan, steps=tuple(layer.name for layer in layers), fill=fill)
    totals = replace(
        result.totals, **{key: times * getattr(result.totals, key) for key in ("energy_pj", "latency_cycles")}
    )
    return result.model_copy(
        update={"layers": tuple(layers), "segments": tuple(segments), "memory_plan": plan, "totals": totals}
    )
