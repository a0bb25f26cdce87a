"""Runs and a sweep whose pages have more and longer labels than fit."""

from functools import cache

from onnx import TensorProto, helper

from tests.made_up_sweep import made_up_sweep
from tests.pinned_segments import CHIP
from zigzag_plus import run

# Enough for the tables to fold, and few enough for the charts to name each layer.
BLOCKS = 11
PARTS = ("self_attention/query/MatMul", "self_attention/scores/MatMul", "self_attention/Softmax")
PARTS += ("self_attention/context/MatMul", "self_attention/output/dense/MatMul", "mlp/output/dense/MatMul")
MODELS = [f"meta-llama/Meta-Llama-3.1-{size}-Instruct-quantized.w4a16-with-cache" for size in ("8B", "70B")]


def layer_name(block, part):
    return f"/model/backbone/layers.{block}/{PARTS[part]}"


def transformer(blocks):
    nodes, weights, x = [], [], "x"
    for block in range(blocks):
        names = [layer_name(block, part) for part in range(len(PARTS))]
        query, scores, odds, context, mixed, result = (f"{name}_output_0" for name in names)
        shapes = {"query": [32, 32], "keys": [32, 16], "values": [16, 32], "dense": [32, 48], "mlp": [48, 32]}
        weights += [TensorProto(name=f"{key}{block}", data_type=TensorProto.FLOAT, dims=shapes[key]) for key in shapes]
        steps = [(x, "query", query), (query, "keys", scores), (scores, None, odds), (odds, "values", context)]
        steps += [(context, "dense", mixed), (mixed, "mlp", result)]
        for name, (source, weight, target) in zip(names, steps, strict=True):
            inputs = [source, f"{weight}{block}"] if weight else [source]
            nodes.append(helper.make_node("MatMul" if weight else "Softmax", inputs, [target], name=name))
        x = result
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [64, 32])] for name in ("x", x))
    graph = helper.make_graph(nodes, MODELS[0], *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


@cache
def transformer_on_many_memories():
    """Its memories' names differ only in their middles. One has wide letters."""
    sums, sram, dram = CHIP["memories"].values()
    memories = {}
    for level, size in enumerate(("256 B", "2 KiB")):
        for holds, operand in (("weights", "I2"), ("inputs", "I1"), ("outputs", "O")):
            name = f"processing_element_cluster_level{level}_{holds}_scratchpad_register_file"
            memories[name] = sums | {
                "operands": [operand],
                "size": size,
                "served_dimensions": ["D1", "D2"][: level + 1],
            }
    memories |= {
        "GLOBAL_WWW_MMM_SHARED_BUFFER_全局缓冲区": sram | {"leakage_mw": 2},
        "off_chip_lpddr5x_dram_channel": dram,
    }
    return run(transformer(BLOCKS), CHIP | {"memories": memories})


@cache
def branches_on_a_macro():
    return run("early_exit", "analog_imc", branch_prob={"exit1": 0.25})


def crowded_sweep():
    """Besides those of the made-up sweep, it has parameters with long names, and with many and long values."""
    styles = [f"mappings/experiments/{kind}_stationary/tuned_for_the_second_tapeout.yaml" for kind in ("row", "output")]
    document = made_up_sweep(MODELS, "mapping", styles)
    more = {
        "weights": ["1 MiB", "2 MiB", "4 MiB", "32 MiB", "0.2 MiB"],
        "inputs": [f"[{2**power}, {4096 // 2**power}, 2]" for power in range(9)],
        "outputs": [f"option {number} of the vendor's memory compiler" for number in range(18)],
    }
    for group, (holds, labels) in enumerate(more.items(), start=len(document["parameters"])):
        name = f"memories.processing_element_cluster_{holds}_scratchpad_register_file.ports.read_port.bandwidth"
        parameter = {"name": name, "values": labels, "numbers": None, "labels": labels, "group": group}
        document["parameters"].append(parameter | {"splits_fronts": False, "unit": None})
        for record in (*document["points"], *document["designs"]):
            record["parameters"] = record["parameters"] | {name: labels[record["design"] % len(labels)]}
    for record in (*document["points"], *document["designs"]):
        # A front of points that nearly coincide.
        if record["status"] == "ok" and record["design"] % 2 == 0:
            record |= {"pareto": True, "energy_pj": record["energy_pj"] * (1 + record["design"] / 1000)}
        if record.get("reason"):
            record["reason"] = f"layer `{layer_name(0, 0)}` does not fit in `<b>sram`"
    note = {"severity": "info", "code": "SWEEP005", "location": "point 0: memory `sram`", "message": "see `rescale`"}
    count = len(MODELS)
    missing = document["points"][3 * count]
    broken = {"limit": "latency", "figure": "latency_cycles", "value": missing["latency_cycles"], "bound": 1e6}
    missing |= {"status": "infeasible", "reason": "`latency` is above the limit of 1,000,000 cycles."}
    missing["broken_limits"] = [broken]
    answer = dict.fromkeys(("smallest", "most_frugal", "nearest_miss")) | {"sizes": {}, "meeting": 0}
    answers = [
        answer | {"model": None, "meeting": 12, "smallest": 0, "most_frugal": 2 * count},
        answer | {"model": MODELS[0], "nearest_miss": missing["point"]},
    ]
    document["parameters"][-1]["is_free"] = True
    return document | {"diagnostics": [note], "answers": answers}
