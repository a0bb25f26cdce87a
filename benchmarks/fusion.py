"""The time and memory that fusion takes, and its DRAM traffic and speed beside AccelForge's.

Run it on an idle Linux machine: python benchmarks/fusion.py [--only PART] [MODEL.onnx ...]
The part `accelforge` needs `--accelforge PYTHON`: a Python 3.12 with accelforge 1.0.467, and Graphviz on the PATH.
Times are CPU seconds of one call on one thread, with the imports done and the kernels loaded, but with no search
remembered. What is compared runs by turns, so that a change in the machine's load falls on both.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import onnx

import zigzag_plus
from zigzag_plus.graph import GraphBuilder

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "inputs"))

from layers import conv, gemm, matmul  # noqa: E402
from make_bert_base import make_bert_base  # noqa: E402

FLOAT = onnx.TensorProto.FLOAT
ACCELERATORS = ("edge_npu", "tpu_like")
TOKENS = {"batch": 1, "sequence": 512}
MOST_SLOWDOWN, DEEPER, MOST_MEGABYTES, LEAST_SPEEDUP = 3, 10, 1000, 10
# The rows, the columns of the input and of each product, and the sizes of the buffer in KiB.
CHAINS = {
    "two products": (256, (64, 256, 64), (4, 16, 64)),
    "four products": (1024, (128, 512, 128, 512, 128), (32, 128)),
    "feed-forward": (512, (768, 3072, 768), (256, 1024)),
}


def bottleneck(g, name, source, filters, stride):
    main = g.op.Relu(conv(g, f"{name}.conv1", source, filters, 1))
    main = g.op.Relu(conv(g, f"{name}.conv2", main, filters, 3, stride))
    main = conv(g, f"{name}.conv3", main, 4 * filters, 1)
    skip = source if g.shape(source) == g.shape(main) else conv(g, f"{name}.skip", source, 4 * filters, 1, stride)
    return g.op.Relu(g.op.Add(main, skip))


def resnet50(depth=1):
    """ResNet-50 (He et al., 2015) for one 224x224 image, with `depth` times the blocks in each stage."""
    g = GraphBuilder(21, name="resnet50")
    value = g.op.Relu(conv(g, "conv1", g.inp("image", FLOAT, [1, 3, 224, 224]), 64, 7, 2))
    value = g.op.MaxPool(value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks * depth):
            value = bottleneck(g, f"layer{stage}.{block}", value, 64 << stage, 2 if stage and not block else 1)
    g.out(gemm(g, "fc", g.op.Flatten(g.op.GlobalAveragePool(value)), 1000))
    return g.to_onnx(shapes=False)


def fsrcnn():
    """FSRCNN (Dong et al., 2016) from 960x540 to four times that, with a sub-pixel convolution as its last layer."""
    g = GraphBuilder(21, name="fsrcnn")
    value = g.inp("image", FLOAT, [1, 1, 540, 960])
    for at, (filters, kernel) in enumerate([(56, 5), (12, 1), *[(12, 3)] * 4, (56, 1)]):
        value = g.op.Relu(conv(g, f"conv{at}", value, filters, kernel))
    g.out(conv(g, "subpixels", value, 16, 3))
    return g.to_onnx(shapes=False)


def products(rows, widths):
    g = GraphBuilder(21, name="products")
    value = g.inp("x", FLOAT, [rows, widths[0]])
    for at, width in enumerate(widths[1:]):
        value = matmul(g, f"product{at}", value, width)
    g.out(value)
    return g.to_onnx(shapes=False)


def two_levels(buffer_bytes):
    """One multiplier under a buffer and DRAM. Only DRAM costs anything: one pJ a byte."""
    shared = {"operands": ["I1", "I2", "O"], "served_dimensions": ["D1"], "bandwidth": 8, "rw_port": 1}
    return {
        "name": "two_levels",
        "operational_array": {"dimensions": ["D1"], "sizes": [1], "unit_energy": 0},
        "memories": {
            "buffer": shared | {"size": 8 * buffer_bytes, "r_cost": 0, "w_cost": 0},
            "dram": shared | {"size": "8 GiB", "r_cost": 1, "w_cost": 1, "mem_type": "dram"},
        },
    }


def networks(arguments):
    """Each network's title, its model, and the sizes of its dimensions."""
    yield "ResNet-50", resnet50(), {}
    yield "FSRCNN, 960x540", fsrcnn(), {}
    yield "BERT, 512 tokens", "bert_base", TOKENS
    yield "`llama_decoder`, prefill of 512 tokens", "llama_decoder", TOKENS | {"past_sequence": 0}
    for path in arguments.models:
        inputs = onnx.load(path, load_external_data=False).graph.input
        names = {dim.dim_param for each in inputs for dim in each.type.tensor_type.shape.dim}
        yield path.stem, str(path), {name: size for name, size in arguments.dim if name in names}


def timed_run(model, accelerator, **options):
    """The CPU seconds and the DRAM bytes of a run."""
    from zigzag_plus.search.mapper import PROCESS_CACHE

    PROCESS_CACHE.clear()
    start = time.process_time()
    result = zigzag_plus.run(model, accelerator, jobs=1, **options)
    return time.process_time() - start, result.memory_plan.dram_traffic_bytes


def by_turns(measures, repeats):
    """For each measure, the medians of its figures."""
    rounds = [[measure() for measure in measures] for _ in range(repeats)]
    return [[median(figures) for figures in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]


def warm_up():
    """Load the kernels, and all that a run imports late."""
    timed_run("resnet18", "edge_npu")
    timed_run(make_bert_base(1), "tpu_like", dims=TOKENS)


def show_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def show_heading(*cells):
    print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|")


def against_target(figure, is_met):
    return figure if is_met else f"{figure} (missed)"


def compare_times(arguments):
    warm_up()
    ratio = f"ratio, target at most {MOST_SLOWDOWN}"
    show_heading("CPU time", "accelerator", "fusion off", "fusion on", ratio, "DRAM bytes, on / off")
    for (title, model, dims), accelerator in product(networks(arguments), ACCELERATORS):
        runs = [partial(timed_run, model, accelerator, dims=dims, fusion=fusion) for fusion in (False, True)]
        (off, bytes_off), (on, bytes_on) = by_turns(runs, arguments.repeats)
        ratio = against_target(f"{on / off:.2f}", on <= MOST_SLOWDOWN * off)
        show_row(title, f"`{accelerator}`", f"{off:.2f} s", f"{on:.2f} s", ratio, f"{bytes_on / bytes_off:.3f}")


def compare_depths(arguments):
    """The added blocks repeat the others, as in real networks, so they add scheduling and hardly any searches."""
    warm_up()
    show_heading("CPU time", "accelerator", "1x the blocks", f"{DEEPER}x", f"ratio, target at most {DEEPER}")
    families = (
        ("ResNet-50", [resnet50(depth) for depth in (1, DEEPER)], {}),
        ("BERT, 512 tokens", [make_bert_base(12 * depth) for depth in (1, DEEPER)], TOKENS),
    )
    for (title, models, dims), accelerator in product(families, ACCELERATORS):
        runs = [partial(timed_run, model, accelerator, dims=dims) for model in models]
        (shallow, _), (deep, _) = by_turns(runs, arguments.repeats)
        ratio = against_target(f"{deep / shallow:.2f}", deep <= DEEPER * shallow)
        show_row(title, f"`{accelerator}`", f"{shallow:.2f} s", f"{deep:.2f} s", ratio)


def peak_megabytes(model, accelerator, dims):
    """Of the whole command, in a process of its own."""
    command = [sys.executable, "-m", "zigzag_plus", "run", "--accelerator", accelerator, "--jobs", "1"]
    command += [f"--dim={name}={size}" for name, size in dims.items()]
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, path := Path(folder, "model.onnx"))
            model = str(path)
        with subprocess.Popen([*command, model], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
            errors = child.stderr.read()
            _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(errors)
    return usage.ru_maxrss * 1024 / 1e6


def measure_memory(arguments):
    # This run compiles the kernels if need be, which takes more memory than any search.
    peak_megabytes("resnet18", "edge_npu", {})
    show_heading(f"peak memory, target under {MOST_MEGABYTES:,} MB", *(f"`{name}`" for name in ACCELERATORS))
    for title, model, dims in networks(arguments):
        peaks = [peak_megabytes(model, accelerator, dims) for accelerator in ACCELERATORS]
        show_row(title, *(against_target(f"{peak:,.0f} MB", peak < MOST_MEGABYTES) for peak in peaks))


def their_run(python, buffer_bytes, rows, widths):
    """The CPU seconds and the DRAM bytes of AccelForge's search. A new process remembers nothing of the last one."""
    command = [python, HERE / "fusion_accelforge.py", *map(str, (buffer_bytes, rows, *widths))]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        sys.exit(finished.stderr)
    found = json.loads(finished.stdout.splitlines()[-1])
    return found["seconds"], found["dram_bytes"]


def compare_with_accelforge(arguments):
    """Our time is that of all of `run`, which also reads the chip and lowers the model."""
    warm_up()
    speedup = f"ratio, target at least {LEAST_SPEEDUP}"
    show_heading("chain", "buffer", "AccelForge, DRAM bytes", "zigzag-plus", "AccelForge, CPU", "zigzag-plus", speedup)
    options = {"objective": "energy", "precision": "W=8,I=8,O=8,O_final=8"}
    for title, (rows, widths, sizes) in CHAINS.items():
        for size in sizes:
            runs = [
                partial(their_run, arguments.accelforge, 1024 * size, rows, widths),
                partial(timed_run, products(rows, widths), two_levels(1024 * size), **options),
            ]
            (theirs, their_bytes), (ours, our_bytes) = by_turns(runs, arguments.repeats)
            speedup = against_target(f"{theirs / ours:.1f}", theirs >= LEAST_SPEEDUP * ours)
            figures = f"{their_bytes:,.0f}", f"{our_bytes:,.0f}", f"{theirs:.2f} s", f"{ours:.3f} s"
            show_row(title, f"{size:,} KiB", *figures, speedup)


def dimension(text):
    name, size = text.split("=")
    return name, int(size)


# Memory comes first, while this process is small: Linux counts its size into the peak of a child.
PARTS = {
    "memory": measure_memory,
    "time": compare_times,
    "depth": compare_depths,
    "accelforge": compare_with_accelforge,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="more ONNX files for the parts `memory` and `time`")
    parser.add_argument("--dim", type=dimension, action="append", default=[], help="NAME=N, for those that have it")
    parser.add_argument("--only", choices=PARTS, help="run this part alone")
    parser.add_argument("--accelforge", metavar="PYTHON", help="the interpreter that has AccelForge")
    parser.add_argument("--repeats", type=int, default=3, help="the median is of so many runs")
    given = parser.parse_args()
    if given.only == "accelforge" and not given.accelforge:
        parser.error("this part needs --accelforge PYTHON")
    for part in [given.only] if given.only else PARTS:
        if part == "accelforge" and not given.accelforge:
            print("\nAccelForge is left out. Give --accelforge PYTHON to compare with it.")
        else:
            PARTS[part](given)
