"""Times ZigZag and zigzag-plus side by side on ZigZag's ResNet-18 and `tpu_like` files. Takes about six minutes.

Run it on an idle Linux machine, with the `dev` extra installed: python benchmarks/against_zigzag.py
"""

import compileall
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from select import select
from statistics import mean

INPUTS = Path(find_spec("zigzag").submodule_search_locations[0]) / "inputs"
MODEL, ACCELERATOR, MAPPING = (
    str(INPUTS / name) for name in ("workload/resnet18.onnx", "hardware/tpu_like.yaml", "mapping/tpu_like.yaml")
)
OUR_COMMAND = ["-m", "zigzag_plus", "run", "--model", MODEL, "--accelerator", ACCELERATOR, "--mapping", MAPPING]
THEIR_COMMAND = [
    "-c",
    "import sys, zigzag.api; zigzag.api.get_hardware_performance_zigzag(*sys.argv[1:], opt='EDP')",
    *(MODEL, ACCELERATOR, MAPPING),
]
TURN_SECONDS = 5
OBJECTIVES = ("edp", "energy", "latency")


def run_command(arguments, meanwhile=None, **environment):
    """Wall seconds and peak megabytes of one Python process. It is stopped now and then for `meanwhile`, untimed."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        start = time.perf_counter()
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, cwd=folder, env=os.environ | environment, stdout=log, stderr=log)
        ended = os.pidfd_open(process.pid)
        while meanwhile and not select([ended], [], [], TURN_SECONDS)[0]:
            os.kill(process.pid, signal.SIGSTOP)
            stopped = time.perf_counter()
            meanwhile()
            start += time.perf_counter() - stopped
            os.kill(process.pid, signal.SIGCONT)
        _, status, usage = os.wait4(process.pid, 0)
        os.close(ended)
        if status:
            log.seek(0)
            sys.exit(log.read())
        return time.perf_counter() - start, usage.ru_maxrss / 1024


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def their_searches(mapping_path):
    """A search for each distinct layer, without parsing or saving. It scores the same mappings for every objective."""
    from zigzag.mapping.temporal_mapping import TemporalMappingType
    from zigzag.parser.onnx.onnx_model_parser import ONNXModelParser
    from zigzag.stages.evaluation.cost_model_evaluation import CostModelStage
    from zigzag.stages.mapping.spatial_mapping_generation import SpatialMappingGeneratorStage
    from zigzag.stages.mapping.temporal_mapping_generator_stage import TemporalMappingGeneratorStage
    from zigzag.stages.parser.accelerator_parser import AcceleratorParserStage
    from zigzag.workload.layer_node import LayerNode

    logging.disable(logging.CRITICAL)
    nodes = [node for node in ONNXModelParser(MODEL, mapping_path).run().node_list if isinstance(node, LayerNode)]
    layers = {(str(node.layer_dim_sizes), str(node.dimension_relations)): node for node in nodes}.values()
    settings = {
        "accelerator": AcceleratorParserStage.parse_accelerator(ACCELERATOR),
        "loma_lpf_limit": 6,
        "loma_show_progress_bar": False,
        "nb_mappings_generated": 3,
        "temporal_mapping_type": TemporalMappingType.UNEVEN,
    }

    def search(layer):
        stage = SpatialMappingGeneratorStage([TemporalMappingGeneratorStage, CostModelStage], layer=layer, **settings)
        min(cost.energy_total * cost.latency_total2 for cost, _ in stage.run())

    return [partial(search, layer) for layer in layers]


def our_searches(mapping_path, objective):
    """Our search of all distinct layers, each from the problem to its breakdown, and their number."""
    import zigzag_plus
    from zigzag_plus.hardware.reader import load_accelerator
    from zigzag_plus.mapping.reader import load_mapping_file
    from zigzag_plus.search.mapper import PROCESS_CACHE, Mapper
    from zigzag_plus.search.problem import Problem
    from zigzag_plus.workload.entry import layer_from_entry

    accelerator = load_accelerator(ACCELERATOR)[0]
    mapping_file, problems = load_mapping_file(mapping_path, accelerator)[0], set()
    for entry in zigzag_plus.run(MODEL, ACCELERATOR, mapping_path, objective).to_dict()["layers"]:
        if entry["kind"] == "mapped":
            layer = layer_from_entry(entry["workload"])
            constraints = mapping_file.constraints_for(entry["name"], (), layer.einsum, mixed=False, even=False)
            problems.add(Problem(layer, accelerator, constraints, objective))

    def search():
        PROCESS_CACHE.clear()
        for problem in problems:
            Mapper(1).solve(problem)

    return search, len(problems)


def show(title, theirs, ours, unit="s"):
    scale = 1000 if unit == "ms" else 1
    print(
        f"| {title} | {theirs * scale:,.1f} {unit} | {ours * scale:,.1f} {unit} | {theirs / ours:,.1f}x |", flush=True
    )


def compare_commands():
    # As pip has done for ZigZag. A checkout has no bytecode where PYTHONDONTWRITEBYTECODE is set.
    compileall.compile_dir(find_spec("zigzag_plus").submodule_search_locations[0], quiet=1)
    with tempfile.TemporaryDirectory() as cache:
        first_seconds, first_megabytes = run_command(OUR_COMMAND, NUMBA_CACHE_DIR=cache)
        # In turns, so that both tools meet the same changes in the machine's speed.
        ours = []
        seconds, megabytes = run_command(
            THEIR_COMMAND, lambda: ours.append(run_command(OUR_COMMAND, NUMBA_CACHE_DIR=cache))
        )
    show("whole command, wall time", seconds, mean(run[0] for run in ours))
    show("whole command, peak memory", megabytes, max(run[1] for run in ours), "MB")
    print(f"| first run, which compiles | | {first_seconds:.1f} s, {first_megabytes:.0f} MB | |", flush=True)


def compare_searches():
    with tempfile.TemporaryDirectory() as folder:
        open_axes = Path(folder, "open.yaml")
        open_axes.write_text("- name: default\n")
        for title, mapping in (("given axes", MAPPING), ("open axes", str(open_axes))):
            theirs, ours = their_searches(mapping), {goal: our_searches(mapping, goal) for goal in OBJECTIVES}
            if any(count != len(theirs) for _, count in ours.values()):
                sys.exit("the tools see different numbers of distinct layers")
            seconds = {name: [] for name in ("theirs", *OBJECTIVES)}
            for their_search in theirs:
                seconds["theirs"].append(cpu_seconds(their_search))
                for objective, (search, count) in ours.items():
                    seconds[objective].append(cpu_seconds(search) / count)
            for objective in OBJECTIVES:
                show(f"search per layer, {title}, {objective}", mean(seconds["theirs"]), mean(seconds[objective]), "ms")


if __name__ == "__main__":
    print("| | ZigZag | zigzag-plus | ratio |\n|---|---|---|---|")
    # Commands first: a child's peak memory starts from that of this process.
    compare_commands()
    compare_searches()
