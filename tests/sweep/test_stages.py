"""With a user's stage anywhere in the pipeline, each point of a sweep equals `pipeline.run`."""

import os
import threading
from dataclasses import replace

import onnx
import pytest

from tests.sweep.sweep_cases import ARRAY, SIZE, Log, gemm, points_of, small
from zigzag_plus import Diagnostic, Key, Pipeline, Result, Stage, ZigzagPlusError, run_sweep
from zigzag_plus.graph.building.builder import GraphBuilder
from zigzag_plus.hardware.reader import load_accelerator
from zigzag_plus.keys import ACCELERATOR, COSTS, RESULT, WORKLOAD

LAYERS = [gemm(), gemm(name="next") | {"id": 1, "loop_sizes": [8, 8, 32], "operand_source": {"I": 0}}]
PARAMETERS = {ARRAY: [[2, 2], [4, 4]], "operational_array.unit_area": [0.001, 0.002]}
STAGES = Pipeline.default().stages
NAMES = [stage.name for stage in STAGES]
FIGURES = ("energy_pj", "latency_cycles", "macs", "clock_mhz", "latency_seconds", "total_energy_pj", "power_w")


def before(name, *stages):
    at = NAMES.index(name)
    return Pipeline([*STAGES[:at], *stages, *STAGES[at:]])


def in_place_of(name, stage):
    return Pipeline([stage if each.name == name else each for each in STAGES])


def network(width=16):
    g = GraphBuilder(name="network")
    x, w = g.inp("x", onnx.TensorProto.FLOAT, [4, width]), g.inp("w", onnx.TensorProto.FLOAT, [width, 8])
    g.out(g.op.Relu(g.op.MatMul(x, w)))
    return g.to_onnx()


def checked_points(pipeline, models=None, parameters=PARAMETERS, jobs=1, out=None, *, fusion=False):
    """The points of a sweep, each held against the same pipeline on its own. Without fusion that is quicker."""
    models = models or {"layers": LAYERS}
    entries = [{"model": model, "name": name} for name, model in models.items()]
    result = run_sweep(small(parameters, models=entries, fusion=fusion), out, pipeline=pipeline, jobs=jobs)
    points = list(result.points())
    for point in points:
        arguments = result.run_arguments(point["point"]) | {"model": models[point["model"]]}
        totals = pipeline.run(**arguments, jobs=1).to_dict()["totals"]
        assert [point["area"], *map(point.get, FIGURES)] == [totals["area_mm2"], *map(totals.get, FIGURES)]
    return points


def repeat_first_layer(workload, times):
    node = next(node for node in workload.nodes if node.kind == "mapped")
    workload.graph.nodes[node.name]["node"] = replace(node, repeats=node.repeats * times)


class Looks(Stage):
    needs = (ACCELERATOR,)

    def run(self, context):
        assert context[ACCELERATOR].array.unit_area


class Overclock(Stage):
    """Provides an accelerator whose search, clock and area all follow from a key that no search sees."""

    needs = provides = (ACCELERATOR,)

    def run(self, context):
        accelerator = context[ACCELERATOR]
        factor = round(accelerator.array.unit_area * 2000)
        array = replace(accelerator.array, unit_energy=factor, unit_area=0.01 * factor)
        context[ACCELERATOR] = replace(accelerator.with_core(array=array), clock_mhz=100 * factor, leakage_mw=1)


class RepeatInPlace(Stage):
    needs = (WORKLOAD, ACCELERATOR)

    def run(self, context):
        repeat_first_layer(context[WORKLOAD], context[ACCELERATOR].array.multipliers)


@pytest.mark.parametrize("name", ["load", "shapes", "rewrite", "workload", "precision", "plan"])
def test_a_stage_may_need_the_accelerator_anywhere(name):
    models = {"layers": LAYERS, "onnx": network()}
    points, plain = (checked_points(each, models) for each in (before(name, Looks()), Pipeline.default()))
    assert [point | {"diagnostics": []} for point in points] == [point | {"diagnostics": []} for point in plain]


@pytest.mark.parametrize("name", ["load", "precision"])
def test_searches_are_not_shared_across_the_accelerators_that_a_stage_provides(name):
    points = checked_points(before(name, Overclock()))
    assert [point["clock_mhz"] for point in points] == [200, 400, 200, 400]
    assert points[0]["energy_pj"] < points[1]["energy_pj"]


def test_a_stage_may_provide_an_accelerator_without_needing_one():
    class Fixed(Stage):
        provides = (ACCELERATOR,)
        chip = load_accelerator("edge_npu")[0]

        def run(self, context):
            context[ACCELERATOR] = self.chip

    assert len({point["energy_pj"] for point in checked_points(before("precision", Fixed()))}) == 1


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_change_to_the_graph_in_place_reaches_no_other_point(jobs):
    points = checked_points(before("precision", RepeatInPlace()), jobs=jobs, fusion=True)
    assert [point["macs"] for point in points] == [1024 * times + 2048 for times in (4, 4, 16, 16)]


def test_a_stage_may_provide_a_workload_once_or_at_each_point():
    class Double(Stage):
        needs = provides = (WORKLOAD,)

        def run(self, context):
            context[WORKLOAD] = replace(context[WORKLOAD], graph=context[WORKLOAD].graph.copy())
            repeat_first_layer(context[WORKLOAD], 2)

    for stages in ([Double()], [Looks(), Double()]):
        assert {point["macs"] for point in checked_points(before("precision", *stages))} == {4096}


def test_a_value_of_the_front_end_still_refers_to_the_point_s_own_workload():
    alias = Key("alias")

    class Remember(Stage):
        needs, provides = (WORKLOAD,), (alias,)

        def run(self, context):
            context[alias] = context[WORKLOAD]

    class Change(Stage):
        needs = (alias, ACCELERATOR)

        def run(self, context):
            repeat_first_layer(context[alias], 2)

    assert {point["macs"] for point in checked_points(before("precision", Remember(), Change()))} == {4096}


def test_a_stage_may_stand_in_place_of_a_built_in_one():
    lower = STAGES[NAMES.index("workload")]

    class LowerForTheChip(type(lower)):
        needs = (*lower.needs, ACCELERATOR)

        def run(self, context):
            provided = {}
            super().run(Recording(context, provided))
            repeat_first_layer(provided[WORKLOAD], context[ACCELERATOR].array.multipliers)

    class Recording:
        def __init__(self, context, provided):
            self.context, self.provided, self.report = context, provided, context.report

        def __getitem__(self, key):
            return self.context[key]

        def __setitem__(self, key, value):
            self.context[key] = self.provided[key] = value

    points = checked_points(in_place_of("workload", LowerForTheChip()), {"onnx": network()})
    assert [point["macs"] for point in points] == [512 * times for times in (4, 4, 16, 16)]


def test_strict_leaves_it_to_the_points_if_a_stage_can_remove_what_is_not_costed():
    model = network()
    model.graph.node.append(onnx.helper.make_node("Mystery", ["x", "w"], ["y"], "mystery", domain="other"))
    model.graph.output.append(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [4, 8]))
    model.opset_import.append(onnx.helper.make_opsetid("other", 1))

    class Offload(Stage):
        needs = (WORKLOAD, ACCELERATOR)

        def run(self, context):
            context[WORKLOAD].graph.remove_node("mystery")
            del context[WORKLOAD].tensors["y"]

    sweep = small({SIZE: ["4 KiB"]}, models=[{"model": model}], strict=True)
    with pytest.raises(ZigzagPlusError, match="Remove `strict`"):
        points_of(sweep)
    assert [point["status"] for point in points_of(sweep, pipeline=before("precision", Offload()))] == ["ok"]


def test_a_front_end_that_runs_at_each_point_reuses_figures_until_the_model_is_edited(tmp_path):
    log = Log(tmp_path / "log")
    pipeline = before("load", Looks()).insert_after("total", log)
    for width, jobs_so_far in ((8, 4), (8, 4), (16, 8)):
        onnx.save(network(width), tmp_path / "net.onnx")
        points = points_of(small(PARAMETERS, models=[tmp_path / "net.onnx"]), tmp_path / "out", pipeline=pipeline)
        assert ([point["macs"] for point in points], len(log.lines())) == ([width * 32] * 4, jobs_so_far)


def test_a_front_end_that_runs_at_each_point_does_so_in_the_sweep_s_process_and_speaks_for_that_point():
    class Picky(Stage):
        needs = (ACCELERATOR,)

        def run(self, context):
            if context[ACCELERATOR].array.multipliers > 4:
                raise ZigzagPlusError("too wide")
            context.report(Diagnostic("MINE001", "info", "", str(os.getpid())))

    points = points_of(small({ARRAY: [[2, 2], [4, 4]]}), pipeline=before("shapes", Picky()), jobs=2)
    assert [point["reason"] for point in points] == [None, "too wide"]
    assert points[0]["diagnostics"][0]["message"] == str(os.getpid())


class Prune(Stage):
    needs = provides = (WORKLOAD,)

    def __init__(self, channels):
        self.channels = channels

    def run(self, context):
        workload = context[WORKLOAD]
        context[WORKLOAD] = workload.resize(workload.layers[0].name, {"K": self.channels})


class PruneToTheArray(Prune):
    needs = (WORKLOAD, ACCELERATOR)

    def run(self, context):
        Prune(self.channels * context[ACCELERATOR].array.multipliers // 4).run(context)


class Wires(Stage):
    """Adds costs that follow from the area, which no search sees."""

    needs, provides = (ACCELERATOR, COSTS), (COSTS,)

    def __init__(self, factor):
        self.factor = factor

    def run(self, context):
        length, costs = self.factor * round(context[ACCELERATOR].array.unit_area * 1000), context[COSTS]
        for name, cost in costs.items():
            costs[name] = cost.add("wires", energy_pj=100 * length, latency_cycles=length)


EDITS = {
    "prune": lambda amount: Pipeline.default().insert_before("precision", Prune(2 * amount)),
    "prune for each": lambda amount: Pipeline.default().insert_after("workload", PruneToTheArray(2 * amount)),
    "replace": lambda amount: Pipeline.default().replace("review", Wires(amount)),
    "remove": lambda amount: Pipeline.default().remove("rewrite").remove("review").insert_after("plan", Wires(amount)),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_pipeline_is_run_by_workers_resumed_and_run_again_when_it_changes(tmp_path, edit):
    log, models = Log(tmp_path / "log"), {"layers": LAYERS, "onnx": network()}
    parameters = PARAMETERS | {"leakage_mw": [3]}
    found = []
    for amount, jobs, computed in ((1, 2, 8), (1, 1, 0), (2, 1, 8)):
        pipeline, logged = EDITS[edit](amount).insert_after("total", log), len(log.lines())
        found.append(checked_points(pipeline, models, parameters, jobs, tmp_path / "out", fusion=True))
        # Each of the 8 points is also run on its own.
        assert len(log.lines()) - logged == computed + 8
    assert found[0] == found[1] != found[2]


def test_a_change_is_seen_in_a_stage_whose_class_is_made_at_run_time(tmp_path):
    for channels in (2, 4):
        body = {"needs": (WORKLOAD, ACCELERATOR), "provides": (WORKLOAD,), "run": staticmethod(Prune(channels).run)}
        checked_points(before("precision", type("Mine", (Stage,), body)()), out=tmp_path)


def test_a_stage_may_provide_a_result_that_was_stored():
    class Reload(Stage):
        needs = provides = (RESULT,)

        def run(self, context):
            context[RESULT] = Result.model_validate(context[RESULT].to_dict())

    checked_points(Pipeline.default().insert_after("total", Reload()), fusion=True)


def test_a_value_that_cannot_be_read_is_reported_by_a_front_end_that_runs_at_each_point():
    lock = Key("lock")

    class Opens(Stage):
        needs, provides = (ACCELERATOR,), (lock,)

        def run(self, context):
            context[lock] = threading.Lock()

    class Uses(Looks):
        needs = (ACCELERATOR, lock)

    pipeline = before("load", Opens()).insert_after("plan", Uses())
    assert "SWEEP007" in [each.code for each in run_sweep(small({}), pipeline=pipeline, jobs=1).diagnostics]
