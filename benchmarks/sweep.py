"""Times `zigzag-plus sweep` on ResNet-18, with the array's axes open and the memory plan on.

    python benchmarks/sweep.py [--quick]

The whole takes some minutes on two idle cores. `--quick` runs only a few points, and judges no target.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from zigzag_plus import ZigzagPlusError
from zigzag_plus.sweep.result import read_sweep

SIDES = [8, 12, 16, 24, 32, 48, 64, 96, 128, 256]
THOUSAND = {
    "operational_array.sizes.D1": SIDES,
    "operational_array.sizes.D2": SIDES,
    "memories.unified_buffer.size": {"from": "16 KiB", "to": "8 MiB", "factor": 2},
}
MILLION = {
    "operational_array.sizes.D1": {"from": 8, "to": 107},
    "operational_array.sizes.D2": {"from": 8, "to": 107},
    "memories.unified_buffer.size": {"from": "64 KiB", "to": "6400 KiB", "step": "64 KiB"},
}


class Measured(NamedTuple):
    seconds: float
    peak_mib: float


def sweep(parameters: dict, jobs: int, sample: int | None = None, *, first_point_only: bool = False) -> Measured:
    """From the start of the command, in a new folder. Memory is the peak of the resident sets of all its processes."""
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "sweep.yaml"), Path(folder, "out")
        data = {"models": ["resnet18"], "accelerator": "tpu_like", "parameters": parameters, "sample": sample}
        file.write_text(json.dumps(data))
        command = [sys.executable, "-m", "zigzag_plus", "sweep", file, "--out", out, "--jobs", str(jobs)]
        started, peak = time.perf_counter(), 0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, resident_bytes(process.pid))
                if first_point_only and feasible(out):
                    process.kill()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.1 if first_point_only else 0.5)
        seconds = time.perf_counter() - started
        if not (feasible(out) if first_point_only else process.returncode == 0 and feasible(out) == (sample or 1000)):
            sys.exit(f"the sweep failed with status {process.returncode}, and {feasible(out)} feasible points")
    return Measured(seconds, peak / 2**20)


def resident_bytes(pid: int) -> int:
    with suppress(psutil.Error):
        return sum(each.memory_info().rss for each in [psutil.Process(pid), *psutil.Process(pid).children()])
    return 0


def feasible(folder: Path) -> int:
    with suppress(ZigzagPlusError):
        return read_sweep(folder).summary()["counts"]["ok"]
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="run only a few points")
    quick = parser.parse_args().quick
    few, many = (6, 30) if quick else (100, 1000)
    missed = []

    def report(line: str, target: str, *, met: bool) -> None:
        print(line + ("" if quick else f" (target: {target}; {'met' if met else 'MISSED'})"), flush=True)
        missed.append(not met and not quick)

    sweep(THOUSAND, 1, sample=1)  # compiles the kernels, if need be
    small, vast = (sweep(grid, 2, first_point_only=True) for grid in (THOUSAND, MILLION))
    line = f"first point stored: {vast.seconds:.1f} s for a grid of 1,000,000, {small.seconds:.1f} s for one of 1,000"
    report(line, "within 2 s of the small grid", met=vast.seconds < small.seconds + 2)
    one, two = (sweep(THOUSAND, jobs, few) for jobs in (1, 2))
    speedup = one.seconds / two.seconds
    line = f"{few} accelerators: {one.seconds:.1f} s on one worker, {two.seconds:.1f} s on two, {speedup:.2f} times"
    report(line, "1.7 times", met=speedup >= 1.7)
    whole = sweep(THOUSAND, 2, many if quick else None)
    report(f"{many:,} accelerators on two workers: {whole.seconds:.0f} s", "600 s", met=whole.seconds < 600)
    line = f"peak memory: {two.peak_mib:.0f} MiB for {few} points, {whole.peak_mib:.0f} MiB for {many:,}"
    report(line, "within 10%", met=whole.peak_mib < 1.1 * two.peak_mib)
    sys.exit(any(missed))


if __name__ == "__main__":
    main()
