"""The row that a point would have at its floor, which takes no search."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.keys import WORKLOAD, Key
from zigzag_plus.llm.passes import Pass
from zigzag_plus.network.floor import floor_of
from zigzag_plus.network.schedule import Levels, Schedule
from zigzag_plus.pipeline import inner_keys as inner
from zigzag_plus.pipeline.back_end import BACK_END, stages_to_schedule
from zigzag_plus.pipeline.pipeline import run_stages
from zigzag_plus.pipeline.stage import Stage
from zigzag_plus.results.segments import Floor
from zigzag_plus.sweep.generation import GENERATION, Generation
from zigzag_plus.sweep.job import Job, has_user_stage, own_values, point_values, with_physical_figures
from zigzag_plus.sweep.points import Point

# A generation's figures are estimates, which may lie a little below the true ones.
_ESTIMATED = 0.98


def floor_row(point: Point) -> dict[str, Any]:
    """The point's row with figures that no schedule can beat, or with the reason why it has none."""
    if point.job is None:
        return point.row({"reason": point.reason})
    if has_user_stage(point.job.stages.content):
        # It may change any figure.
        return point.row(with_physical_figures(_figures(0.0, 0.0, 0.0), point.job.accelerator) | {"leakage_mw": None})
    try:
        return point.row(with_physical_figures(_floor_figures(point.job), point.job.accelerator))
    except ZigzagPlusError as error:
        return point.row({"reason": str(error)})


def _floor_figures(job: Job) -> dict[str, Any]:
    values = point_values(job.accelerator, job.label, job.mapping)[0] | own_values(job) | {inner.OPTIONS: job.options}
    if GENERATION in values:
        return _of_generation(cast("Generation", values[GENERATION]), values, job)
    floor = _floor(job.stages.content, values, job)
    if cast("Schedule", values[inner.SCHEDULE]).branches and job.accelerator.static_pj_per_cycle:
        # The path that takes the most energy with leakage need be neither the slowest nor the costliest without.
        return _figures(0.0, floor.latency_cycles, 0.0)
    return _figures(floor.energy_pj, floor.latency_cycles, floor.latency_cycles)


def _of_generation(generation: Generation, design: dict[Key[Any], object], job: Job) -> dict[str, Any]:
    """No step costs less than the floor of the one with the shortest cache."""
    model, request = generation.model, generation.request

    def floor_of_pass(tokens: int, cached: int, count: int) -> tuple[float, float]:
        lowered = generation.lowered(Pass(request.batch, tokens, cached), design, job.options)
        values: dict[Key[Any], object] = {**design, WORKLOAD: lowered.workload, inner.MODEL_ORIGIN: lowered.origin}
        floor = _floor(BACK_END, values, job, lowered.copies_of)
        return _ESTIMATED * count * floor.energy_pj, _ESTIMATED * count * floor.latency_cycles

    prompt, steps = request.prompt_tokens, request.new_tokens - 1
    first_pj, first_cycles = floor_of_pass(1, 0, prompt) if model.takes_one_token else floor_of_pass(prompt, 0, 1)
    step_pj, step_cycles = floor_of_pass(1, prompt, 1)
    cycles = first_cycles + steps * step_cycles
    return _figures(first_pj + steps * step_pj, cycles, cycles) | {
        "first_token_cycles": first_cycles,
        "cycles_per_token": step_cycles / request.batch,
        "energy_per_token_pj": (step_pj + job.accelerator.static_pj_per_cycle * step_cycles) / request.batch,
    }


def _floor(
    stages: Sequence[Stage], values: dict[Key[Any], object], job: Job, copies_of: Callable[[str], int] | None = None
) -> Floor:
    """Run the stages up to the one that makes the schedule."""
    run_stages(stages[: stages_to_schedule(stages)], values, [])
    schedule, pinned = cast("Schedule", values[inner.SCHEDULE]), cast("Levels", values[inner.PINNED_LEVELS])
    kept = set(filter(schedule.is_weight, schedule.tensors if job.options.keep_weights else pinned))
    return floor_of(schedule, kept, copies_of)


def _figures(energy_pj: float, cycles: float, leaking_cycles: float) -> dict[str, Any]:
    return {"macs": 0, "energy_pj": energy_pj, "latency_cycles": cycles, "leaking_cycles": leaking_cycles}
