"""Real processes: local workers, a sweep that is killed, and a Dask cluster on loopback."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.sweep.sweep_cases import ARRAY, SIZE, Log, points_of, small, start, wait_for, written
from zigzag_plus import ZigzagPlusError
from zigzag_plus.report.sweep_folder import run_sweep
from zigzag_plus.sweep import executors, job, kernels
from zigzag_plus.sweep.result import read_sweep

PARAMETERS = {SIZE: [8, "1 KiB", "2 KiB", "4 KiB"], ARRAY: [[2, 2], [4, 4], [8, 8]], "precision.W": [4, 8]}
FEASIBLE = 18

# It has no `if __name__ == "__main__"`, as users' scripts often do not.
SCRIPT = """
import sys, time, zigzag_plus

class Slow(zigzag_plus.Stage):
    needs = (zigzag_plus.keys.RESULT,)

    def run(self, context):
        time.sleep(0.2)
        with open("log", "a") as file:
            print("point", file=file)

pipeline = zigzag_plus.Pipeline.default().insert_after("total", Slow())
zigzag_plus.run_sweep("sweep.yaml", "out", pipeline=pipeline, jobs=int(sys.argv[1]))
"""


def stored(folder):
    with suppress(ZigzagPlusError):
        return read_sweep(folder).summary()["counts"]["ok"]
    return 0


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_killed_local_worker_is_replaced(tmp_path):
    log = Log(tmp_path / "log", pause=0.1)
    with ThreadPoolExecutor() as pool:
        rows = pool.submit(points_of, small(PARAMETERS), pipeline=log.pipeline(), jobs=2)
        first = wait_for(lambda: log.lines() or (rows.done() and rows.result()))[0]
        os.kill(int(first.split()[0]), signal.SIGKILL)
        assert rows.result() == points_of(small(PARAMETERS))


def test_workers_that_started_early_end_with_a_sweep_that_is_refused(monkeypatch):
    started, start_worker = [], executors._start
    monkeypatch.setattr(executors, "_start", lambda: started.append(start_worker()) or started[-1])
    with pytest.raises(ZigzagPlusError, match="bind an ONNX model"):
        points_of(small(PARAMETERS, models=[{"model": "small_cnn", "dims": {"batch": 2}}]), jobs=2)
    assert {process.returncode is not None for process in started} == {True}


def test_ctrl_c_and_kill_lose_and_repeat_nothing_that_was_stored(tmp_path):
    file, out, log = written(tmp_path, small(PARAMETERS)), tmp_path / "out", tmp_path / "log"
    (tmp_path / "script.py").write_text(SCRIPT)
    kept = 0
    for stop, jobs in ((signal.SIGINT, 1), (signal.SIGKILL, 2)):
        with start("script.py", jobs, cwd=tmp_path, stderr=subprocess.DEVNULL) as sweep:
            wait_for(lambda before=kept: stored(out) >= before + 2 or sweep.poll() is not None)
            workers = psutil.Process(sweep.pid).children()
            sweep.send_signal(stop)
        wait_for(lambda workers=workers: all(map(has_ended, workers)))
        assert kept + 2 <= stored(out) < FEASIBLE
        kept = stored(out)
    log.unlink()
    assert start("script.py", 1, cwd=tmp_path).wait() == 0
    assert len(log.read_text().split()) == FEASIBLE - kept
    assert json.loads((out / "sweep.json").read_text())["points"] == points_of(file)


def test_one_worker_compiles_while_the_others_wait(tmp_path, monkeypatch):
    cached, compilations = [], []

    def load_kernels(on_compile):
        if not cached:
            compilations.append(1)
            time.sleep(0.1)
            cached.append(1)

    monkeypatch.setattr(kernels, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(kernels, "load_kernels", load_kernels)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: kernels.ensure_kernels.__wrapped__(announces=False), range(4)))
    assert compilations == [1]


def test_a_worker_of_another_version_gives_no_figures():
    with pytest.raises(ZigzagPlusError, match="Install the same everywhere"):
        executors.unpacked(job.run_packed("another", b""))


def test_a_dask_cluster_gives_the_same_rows_though_a_worker_is_killed(tmp_path):
    pytest.importorskip("distributed")
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    ours.mkdir()
    theirs.mkdir()
    file, log = written(ours, small(PARAMETERS)), Log(tmp_path / "log", pause=0.2)
    expected = points_of(file)
    with ExitStack() as cleanup, ThreadPoolExecutor() as pool:

        def dask(*arguments):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
            process = cleanup.enter_context(start("-m", "dask", *arguments, *loopback, cwd=theirs, **quiet))
            cleanup.callback(process.kill)
            return process

        def announced():
            with suppress(OSError, ValueError):
                return json.loads((theirs / "scheduler.json").read_text())["address"]

        scheduler = dask("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        address = wait_for(announced)
        workers = [dask("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", ".") for _ in "ab"]
        result = pool.submit(run_sweep, file, ours / "out", pipeline=log.pipeline(), scheduler=address)
        wait_for(lambda: log.lines() or result.done())
        # The workers need none of the inputs.
        (ours / "net.yaml").unlink()
        victim = int(log.lines()[0].split()[0]) if log.lines() else result.result()
        next(worker for worker in workers if worker.pid == victim).kill()
        assert list(result.result().points()) == expected
        assert {int(line.split()[0]) for line in log.lines()} == {worker.pid for worker in workers}

        slow = Log(tmp_path / "slow", pause=0.5)
        lost = pool.submit(run_sweep, small(PARAMETERS), pipeline=slow.pipeline(), scheduler=address)
        wait_for(lambda: slow.lines() or lost.done())
        scheduler.kill()
        with pytest.raises(ZigzagPlusError, match="the same command then goes on"):
            lost.result()
