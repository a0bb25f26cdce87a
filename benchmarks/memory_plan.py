"""What the memory plan saves, beside ZigZag's `exploit_data_locality`, and the time that it takes. Fusion is off.

Run it on an idle machine, with the `dev` extra installed: python benchmarks/memory_plan.py
ZigZag's two runs take many minutes; `--without-zigzag` leaves them out.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import zigzag_plus

INPUTS = Path(find_spec("zigzag").submodule_search_locations[0]) / "inputs"
MOBILENET, EDGE_TPU = str(INPUTS / "workload/mobilenetv2.onnx"), str(INPUTS / "hardware/edge_tpu_like.yaml")
SEQUENCE = 128


def our_energies(plan):
    """The pJ of all nodes, and of those on the array alone, which are all that ZigZag counts."""
    result = zigzag_plus.run(MOBILENET, EDGE_TPU, objective="energy", memory_plan=plan, fusion=False).to_dict()
    on_array = sum(layer["energy_pj"] for layer in result["layers"] if layer["kind"] == "mapped")
    return result["totals"]["energy_pj"], on_array


def their_energy(plan):
    from zigzag.api import get_hardware_performance_zigzag

    logging.disable(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as folder:
        open_axes = Path(folder, "open.yaml")
        open_axes.write_text("- name: default\n")
        return get_hardware_performance_zigzag(
            MOBILENET,
            EDGE_TPU,
            str(open_axes),
            opt="energy",
            dump_folder=folder,
            exploit_data_locality=plan,
            loma_show_progress_bar=False,
        )[0]


def show_energies(title, off, on):
    print(f"| {title} | {off / 1e6:,.1f} µJ | {on / 1e6:,.1f} µJ | {on / off:.3f} |", flush=True)


def compare_energies(with_zigzag):
    print("| MobileNetV2 on `edge_tpu_like` | plan off | plan on | ratio |\n|---|---|---|---|")
    titles = ("zigzag-plus, all nodes", "zigzag-plus, layers on the array")
    for title, off, on in zip(titles, our_energies(False), our_energies(True), strict=True):
        show_energies(title, off, on)
    if with_zigzag:
        show_energies("ZigZag, layers on the array", their_energy(False), their_energy(True))


def command_seconds(model, dims, arguments, plan):
    command = [sys.executable, "-m", "zigzag_plus", "run", "--model", model, "--accelerator", arguments.accelerator]
    command += ["--objective", arguments.objective, "--memory-plan", "on" if plan else "off", "--fusion", "off"]
    command += [f"--dim={name}={size}" for name, size in dims.items()]
    start = time.perf_counter()
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        sys.exit(finished.stderr)
    return time.perf_counter() - start


def call_seconds(model, dims, arguments, plan):
    """With the imports done and the kernels loaded, but with no search remembered."""
    from zigzag_plus.search.mapper import PROCESS_CACHE

    PROCESS_CACHE.clear()
    start = time.perf_counter()
    zigzag_plus.run(
        model, arguments.accelerator, objective=arguments.objective, dims=dims, memory_plan=plan, fusion=False
    )
    return time.perf_counter() - start


def compare_times(arguments):
    print(f"\n| wall time, {arguments.objective} | plan off | plan on | ratio |\n|---|---|---|---|")
    for model, dims in ((arguments.cnn, {}), (arguments.bert, {arguments.sequence_name: SEQUENCE})):
        for title, seconds in (("whole command", command_seconds), ("in one process", call_seconds)):
            # By turns, so that a change in the machine's load falls on both.
            runs = [[seconds(model, dims, arguments, plan) for plan in (False, True)] for _ in range(arguments.repeats)]
            off, on = map(median, zip(*runs, strict=True))
            print(f"| {Path(model).stem}, {title} | {off:.2f} s | {on:.2f} s | {on / off:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-zigzag", action="store_true", help="leave out ZigZag's two runs")
    parser.add_argument("--cnn", default="resnet18", help="the first model to time, such as an export of ResNet-50")
    parser.add_argument("--bert", default="bert_base", help=f"the second, which is given {SEQUENCE} tokens")
    parser.add_argument("--sequence-name", default="sequence", help="that model's name for their dimension")
    parser.add_argument("--accelerator", default=str(INPUTS / "hardware/tpu_like.yaml"), help="to time them on")
    parser.add_argument("--objective", default="edp", help="to time them for")
    parser.add_argument("--repeats", type=int, default=5, help="the median is of so many runs")
    given = parser.parse_args()
    compare_energies(not given.without_zigzag)
    compare_times(given)
