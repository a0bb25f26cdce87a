"""Runs jobs on a Dask cluster. A job carries all that it needs, so workers read no file of the user's."""

import pickle
import time
import uuid
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from typing import Any

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.sweep.executors import Executor, unpacked
from zigzag_plus.sweep.job import Job, Outcome, run_packed, worker_version

_CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 2


class Cluster(Executor):
    """`scheduler` is an address, a Dask cluster, or a client, which stays open. Dask reruns a lost worker's jobs."""

    def __init__(self, scheduler: object) -> None:
        try:
            import distributed
        except ImportError:
            raise ZigzagPlusError("--scheduler needs Dask. Run: pip install 'zigzag-plus[cluster]'") from None
        self._dask: Any = distributed
        self._is_ours = not isinstance(scheduler, distributed.Client)
        self._running: set[Any] = set()
        self._threads, self._counted_at = 0, -float("inf")
        self._client: Any = scheduler
        if self._is_ours:
            self._client = self._connect(scheduler)
        self._address = self._client.scheduler.address if self._client.scheduler else str(scheduler)

    def workers(self) -> int:
        if time.monotonic() > self._counted_at + _RECOUNT_SECONDS:
            try:
                self._threads = sum(self._client.sync(self._client.scheduler.ncores, callback_timeout=60).values())
            except Exception as error:  # noqa: BLE001  # Dask has many ways to tell of a closed connection
                raise self._lost(error) from None
            self._counted_at = time.monotonic()
        return self._threads

    def submit(self, job: Job) -> Future[Outcome]:
        ours: Future[Outcome] = Future()
        packed, key = pickle.dumps(job), f"zigzag-plus-{uuid.uuid4().hex}"
        try:
            theirs = self._client.submit(run_packed, worker_version(), packed, key=key)
        except Exception as error:  # noqa: BLE001
            raise self._lost(error) from None
        self._running.add(theirs)
        theirs.add_done_callback(partial(self._finish, ours))
        return ours

    def close(self) -> None:
        with suppress(Exception):
            if self._is_ours:
                self._client.close(timeout=_CONNECT_SECONDS)
            else:
                self._client.cancel(list(self._running))

    def _connect(self, scheduler: object) -> Any:
        mend = "Give the address that `dask scheduler` prints, such as tcp://10.0.0.1:8786."
        # With no address, Dask would start a cluster of its own.
        if not (scheduler.strip() if isinstance(scheduler, str) else hasattr(scheduler, "scheduler_address")):
            raise ZigzagPlusError(f"--scheduler: {scheduler!r} is not an address. {mend}")
        try:
            return self._dask.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # noqa: BLE001
            raise ZigzagPlusError(f"--scheduler {scheduler}: no scheduler answers ({error}). {mend}") from None

    def _finish(self, ours: Future[Outcome], theirs: Any) -> None:
        try:
            ours.set_result(unpacked(theirs.result()))
        except self._dask.KilledWorker:
            ours.set_result(Outcome(failure="every worker that took it up died"))
        except ZigzagPlusError as error:
            ours.set_exception(error)
        except ImportError as error:
            ours.set_exception(ZigzagPlusError(f"A worker cannot run a point ({error}). Install zigzag-plus on each."))
        except (Exception, CancelledError) as error:  # noqa: BLE001
            ours.set_exception(self._lost(error))
        finally:
            self._running.discard(theirs)
            theirs.release()

    def _lost(self, error: BaseException) -> ZigzagPlusError:
        return ZigzagPlusError(
            f"--scheduler {self._address}: the cluster dropped the sweep ({type(error).__name__}: {str(error)[:300]}). "
            "Check that the scheduler runs and has zigzag-plus installed; the same command then goes on from here."
        )
