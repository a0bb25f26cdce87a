"""The rows that a design would have at its floor, which take no search."""

from typing import Any

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.hardware.metrics import area_of
from zigzag_plus.network.floor import floor_of
from zigzag_plus.network.physical import physical_of
from zigzag_plus.pipeline import inner_keys as inner
from zigzag_plus.pipeline.pipeline import run_stages
from zigzag_plus.sweep.job import Job, has_user_stage, own_values, physical_figures, point_values
from zigzag_plus.sweep.points import Point


def floor_row(point: Point) -> dict[str, Any]:
    """The point's row with figures that no schedule can beat, or with the reason why it has none."""
    if point.job is None:
        return point.row({"reason": point.reason})
    accelerator = point.job.accelerator
    try:
        # A user's stage may change any figure.
        energy_pj, cycles, leaking_cycles = (
            (0.0, 0.0, 0.0) if has_user_stage(point.job.stages.content) else _floor(point.job)
        )
    except ZigzagPlusError as error:
        return point.row({"reason": str(error)})
    physical = physical_figures(area_of(accelerator), physical_of(accelerator, 0, energy_pj, cycles, leaking_cycles))
    figures = {"macs": 0, "energy_pj": energy_pj, "latency_cycles": cycles, "leaking_cycles": leaking_cycles}
    return point.row(figures | {"physical": physical, "leakage_mw": accelerator.total_leakage_mw})


def _floor(job: Job) -> tuple[float, float, float]:
    """The least dynamic energy, the least cycles, and the least cycles in which the chip leaks."""
    values = point_values(job.accelerator, job.label, job.mapping)[0] | own_values(job) | {inner.OPTIONS: job.options}
    stages = job.stages.content
    run_stages(
        stages[: 1 + next(at for at, stage in enumerate(stages) if inner.SCHEDULE in stage.provides)], values, []
    )
    schedule: Any = values[inner.SCHEDULE]
    pinned: Any = values[inner.PINNED_LEVELS]
    floor = floor_of(
        schedule, set(filter(schedule.is_weight, schedule.tensors if job.options.keep_weights else pinned))
    )
    if schedule.branches and job.accelerator.static_pj_per_cycle:
        # The path that takes the most energy with leakage need be neither the slowest nor the costliest without.
        return 0.0, floor.latency_cycles, 0.0
    return floor.energy_pj, floor.latency_cycles, floor.latency_cycles
