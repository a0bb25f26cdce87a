"""Maps one chain of matrix products with AccelForge, for fusion.py, and prints its DRAM bytes and CPU seconds as JSON.

It runs in AccelForge's own Python, which need not have zigzag-plus.
"""

import argparse
import json
import tempfile
import time
from contextlib import chdir
from itertools import pairwise

import accelforge
from accelforge import arch


def memory(name, bits, pj_per_byte, **tensors):
    actions = [{"name": way, "energy": pj_per_byte, "bits_per_action": 8, "throughput": 1} for way in ("read", "write")]
    return arch.Memory(name=name, size=bits, actions=actions, tensors=tensors, area=0, leak_power=0)


def two_levels(buffer_bytes):
    """The chip of fusion.py: only DRAM costs anything, one pJ a byte, and no operand bypasses the buffer."""
    dram = memory("dram", "inf", 1, keep="~Intermediates", may_keep="All")
    buffer = memory("buffer", 8 * buffer_bytes, 0, keep="All")
    mac = arch.Compute(name="mac", actions=[{"name": "compute", "energy": 0, "throughput": 1}], area=0, leak_power=0)
    return accelforge.Arch(nodes=[dram, buffer, mac])


def products(rows, widths):
    einsums = [
        {
            "name": f"product{before}",
            "tensor_accesses": [
                {"name": f"X{before}", "projection": ["m", f"n{before}"]},
                {"name": f"W{before}", "projection": [f"n{before}", f"n{after}"]},
                {"name": f"X{after}", "projection": ["m", f"n{after}"], "output": True},
            ],
        }
        for before, after in pairwise(range(len(widths)))
    ]
    sizes = {"M": rows} | {f"N{at}": width for at, width in enumerate(widths)}
    return accelforge.Workload(einsums=einsums, rank_sizes=sizes, bits_per_value={"All": 8})


def search(buffer_bytes, rows, widths):
    spec = accelforge.Spec(arch=two_levels(buffer_bytes), workload=products(rows, widths))
    spec.mapper.metrics = accelforge.Metrics.ENERGY
    start = time.process_time()
    found = spec.map_workload_to_arch(print_progress=False)
    seconds = time.process_time() - start
    return {"dram_bytes": float(found.energy()), "seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("buffer_bytes", type=int)
    parser.add_argument("rows", type=int)
    parser.add_argument("widths", type=int, nargs="+", help="the columns of the input, and of each product")
    given = parser.parse_args()
    accelforge.set_n_parallel_jobs(1)
    # A search leaves a drawing in the current folder.
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        # A first search of another chain pays for late imports and for compiling.
        search(256, 32, [16, 32, 16])
        print(json.dumps(search(given.buffer_bytes, given.rows, given.widths)))
