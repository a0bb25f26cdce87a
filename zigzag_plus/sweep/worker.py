"""A local worker: it takes jobs on standard input, answers on standard output, and ends when its input does."""

import gc
import os
import pickle
import sys
from importlib import import_module
from queue import SimpleQueue
from threading import Thread
from typing import Any


def serve() -> None:
    # What a user's stage prints must not land among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    requests: SimpleQueue[Any] = SimpleQueue()
    Thread(target=_listen, args=(requests,), daemon=True).start()
    gc.set_threshold(100_000, 10, 10)
    # The slow imports, while the sweep is still reading its models.
    import_module("zigzag_plus.sweep.kernels")
    from zigzag_plus.sweep.job import run_packed

    while True:
        answer = run_packed(*requests.get())
        try:
            pickle.dump(answer, answers)
            answers.flush()
        except OSError:
            os._exit(0)


def _listen(requests: SimpleQueue[Any]) -> None:
    """On a thread of its own, so that a killed sweep leaves no search running."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)
