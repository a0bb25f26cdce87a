"""Loads the kernels, or compiles them on the first run. Run as a module, it compiles half of them."""

import gc
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Thread

import numpy as np

from zigzag_plus.cost.jit import announcing_compilation, cache_folder, load
from zigzag_plus.cost.kernels.records import MODEL
from zigzag_plus.cost.kernels.score import score
from zigzag_plus.search.kernels.records import MOVE, PHASE, SEARCH
from zigzag_plus.search.kernels.spatial import next_unrolling
from zigzag_plus.search.kernels.temporal import search_temporal
from zigzag_plus.search.workspace import WORKSPACE

_MODEL, _SEARCH = np.zeros(1, MODEL)[0], np.zeros(1, SEARCH)[0]


def load_kernels(on_compile: Callable[[], None] | None = None) -> None:
    """Numba compiles on one core, so a second process takes half of the kernels and hands them over in the cache."""
    helpers: list[subprocess.Popen[bytes]] = []

    def start_compiling() -> None:
        if on_compile:
            on_compile()
        # Without the helper, or if it fails, this process compiles those too.
        with suppress(OSError):
            if (folder := cache_folder()) and sys.executable and not getattr(sys, "frozen", False):
                command, quiet = [sys.executable, "-m", __name__], subprocess.DEVNULL
                root, env = Path(__file__).parents[2], os.environ | {"NUMBA_CACHE_DIR": str(folder.parent)}
                helper = subprocess.Popen(command, cwd=root, env=env, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
                helpers.append(cleanup.enter_context(helper))
                cleanup.callback(helper.kill)

    with ExitStack() as cleanup, announcing_compilation(start_compiling):
        load(next_unrolling, _MODEL, _SEARCH, WORKSPACE.boxes, 0)
        for helper in helpers:
            helper.wait()
        _load_helpers_half()


def _load_helpers_half() -> None:
    """The temporal search, and the kernel that scores a mapping, which share most of their code."""
    lattice = WORKSPACE.lattice(np.zeros(1, PHASE), np.zeros(1, MOVE))
    load(search_temporal, _MODEL, _SEARCH, lattice, WORKSPACE.frontier, 0)
    load(score, _MODEL)


def _end_with_parent() -> None:
    """Standard input is a pipe from the parent, which closes however that ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    Thread(target=_end_with_parent, daemon=True).start()
    # The compiler's objects live to the end, so looking for garbage among them only takes time.
    gc.set_threshold(500_000, 20, 20)
    _load_helpers_half()
