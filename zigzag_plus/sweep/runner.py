"""The steps of running a sweep: start its workers, make the store its own, and run the points that the store lacks."""

from contextlib import closing
from dataclasses import asdict
from typing import Any

from zigzag_plus.pipeline.options import installed_version
from zigzag_plus.sweep.dispatcher import Dispatcher
from zigzag_plus.sweep.executors import Executor, InProcess, Processes, cores
from zigzag_plus.sweep.fingerprint import code_version, text_digest
from zigzag_plus.sweep.front_end import FrontEndCache
from zigzag_plus.sweep.grid import Grid
from zigzag_plus.sweep.limits import as_stored
from zigzag_plus.sweep.points import GridSource
from zigzag_plus.sweep.progress import PointCounts, SweepProgress
from zigzag_plus.sweep.spec import Sweep, SweptModel
from zigzag_plus.sweep.store import SweepStore


def start_workers(sweep: Sweep, jobs: int | None, scheduler: object, worker_timeout: float | None) -> Executor:
    if scheduler is not None:
        from zigzag_plus.sweep.cluster import Cluster

        return Cluster(scheduler, worker_timeout)
    count = min(jobs or cores(), Grid(sweep).point_count)
    return InProcess() if count == 1 else Processes(count)


def claim_store(sweep: Sweep, front_end: FrontEndCache, store: SweepStore) -> PointCounts:
    """Make the store this sweep's, and tell how far it has come."""
    digest = text_digest(_digest(sweep, front_end), sweep.search and sweep.search.budget)
    finished = store.begin(digest, _header(sweep, front_end))
    return PointCounts(store.ending().get("total", Grid(sweep).point_count), finished)


def run_points(
    sweep: Sweep, front_end: FrontEndCache, store: SweepStore, executor: Executor, counts: PointCounts, progress: bool
) -> None:
    with closing(SweepProgress(counts, executor.why_waiting, shown=progress)) as shown:
        announces = progress and executor.is_local
        if sweep.search and not store.ending():
            from zigzag_plus.sweep.guided.source import GuidedSource

            guided = GuidedSource(sweep, front_end, store, _digest(sweep, front_end), announces=announces)
            Dispatcher(guided, store, executor, counts, shown.tick).run()
            store.end({"total": counts.finished, "ruled_out": guided.ruled_out})
        elif counts.finished < counts.total:
            source = GridSource(sweep, front_end, store, announces=announces)
            Dispatcher(source, store, executor, counts, shown.tick).run()


def _digest(sweep: Sweep, front_end: FrontEndCache) -> str:
    """A digest of the sweep but for its budget, equal only if every point has the same number and the same row."""
    return text_digest(
        code_version(),
        front_end.digest,
        [(model.name, model.given, model.arguments, model.requirement) for model in sweep.models],
        [(base.label, base.current, base.written) for base in sweep.bases],
        [(each.name, each.values.count, each.values.examples()) for each in sweep.parameters],
        [[each.name for each in group] for group in sweep.groups],
        (sweep.sample, sweep.search and sweep.search.seed, sweep.ranked, sweep.limits, sweep.rescaled),
    )


def _header(sweep: Sweep, front_end: FrontEndCache) -> dict[str, Any]:
    """What the store keeps of the sweep as a whole, for its results."""
    groups = {each.name: number for number, group in enumerate(sweep.groups) for each in group}
    is_swept = any(parameter.name == "objective" for parameter in sweep.parameters)
    return {
        "name": sweep.name,
        "accelerator": ", ".join(base.current["name"] for base in sweep.bases),
        "objective": None if is_swept else sweep.models[0].arguments["objective"],
        "models": [model.name for model in sweep.models],
        "inputs": {
            "version": installed_version(),
            "sample": sweep.sample and sweep.sample.model_dump(),
            "search": sweep.search and sweep.search.model_dump(),
            "limits": as_stored(sweep.limits),
            "rate": sweep.rate,
            "rescale": True if sweep.rescaled is None else list(sweep.rescaled) or False,
            "models": {model.name: front_end.inputs(model) | _own_limits(sweep, model) for model in sweep.models},
        },
        "parameters": [
            {
                "name": each.name,
                "unit": each.unit,
                "group": groups[each.name],
                "splits_fronts": each.kind == "binding",
                "is_free": each.name in sweep.free,
            }
            for each in sweep.parameters
        ],
        "has_limits": sweep.has_limits,
        "ranked": sweep.ranked,
        "total": Grid(sweep).point_count,
        "diagnostics": [asdict(diagnostic) for diagnostic in front_end.diagnostics],
    }


def _own_limits(sweep: Sweep, model: SweptModel) -> dict[str, Any]:
    """All the limits and the rate of a model, if they are not those of the sweep."""
    limits, rate = {*sweep.design_limits, *model.requirement.stated}, model.requirement.rate
    own: dict[str, Any] = {} if rate == sweep.rate else {"rate": rate}
    return (
        own
        if limits == set(sweep.limits)
        else own | {"limits": as_stored([*sweep.design_limits, *model.requirement.stated])}
    )
