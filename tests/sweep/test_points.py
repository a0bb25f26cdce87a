import random
from copy import deepcopy
from itertools import product

import pytest
import yaml
from onnx import TensorProto

import zigzag_plus
from tests.sweep.sweep_cases import ARRAY, SIZE, Log, gemm, points_of, small
from zigzag_plus import Diagnostic, Pipeline, Stage, ZigzagPlusError, keys
from zigzag_plus.core.examples import resolve
from zigzag_plus.graph.building.builder import GraphBuilder
from zigzag_plus.hardware.estimates import estimate_memory
from zigzag_plus.hardware.reader import load_accelerator
from zigzag_plus.search.mapper import PROCESS_CACHE
from zigzag_plus.sweep.design import build_design
from zigzag_plus.sweep.pareto import front
from zigzag_plus.sweep.reader import load_sweep
from zigzag_plus.sweep.result import read_sweep
from zigzag_plus.sweep_api import run_sweep

FIGURES = ("energy_pj", "latency_cycles", "area")
TPU = yaml.safe_load(resolve("tpu_like", "hardware").read_text())


def design_of(parameters, **others):
    sweep = load_sweep(small({path: [value] for path, value in parameters.items()}, **others))
    return build_design(sweep, [parameter.values.at(0) for parameter in sweep.parameters])


def unbeaten(rows):
    def beats(one, other):
        return one != other and all(a <= b for a, b in zip(one, other, strict=True))

    return [not any(beats(other, row) for other in rows) for row in rows]


def sized_model():
    g = GraphBuilder(name="sized")
    g.out(g.op.MatMul(g.inp("x", TensorProto.FLOAT, ["sequence", 16]), g.inp("w", TensorProto.FLOAT, [16, 8])))
    return g.to_onnx()


@pytest.mark.parametrize(
    ("accelerator", "parameters"),
    [
        ("tpu_like", {ARRAY: [[4, 8]], SIZE: ["256 KiB", "1 MiB"], "clock_mhz": [100, 200], "leakage_mw": [3]}),
        ("tpu_like", {"mapping": ["weight_stationary"], "objective": ["latency"], "precision.W": [2, 4]}),
        ("digital_imc", {f"{ARRAY}.D1": [8, 16], "memory_plan": [False]}),
    ],
)
def test_run_gives_the_figures_of_each_point(accelerator, parameters):
    layers = [gemm(), gemm(name="next") | {"id": 1, "loop_sizes": [8, 8, 32], "operand_source": {"I": 0}}]
    result = run_sweep(small(parameters, models=[{"model": layers}], accelerator=accelerator), jobs=1)
    points = list(result.points())
    assert len({(point["energy_pj"], point["latency_seconds"]) for point in points}) == len(points) > 1
    for point in points:
        totals = zigzag_plus.run(**result.run_arguments(point["point"]), model=layers, jobs=1).to_dict()["totals"]
        names = ("energy_pj", "latency_cycles", "latency_seconds", "total_energy_pj", "power_w")
        assert [point["area"], *map(point.get, names)] == [totals["area_mm2"], *map(totals.get, names)]


def test_costs_follow_size_and_width_by_the_ratio_of_the_estimates():
    design = design_of({SIZE: "8 MiB", "memories.sram_2MB.ports.*.bandwidth_max": 32})
    old, new = estimate_memory(2**24, 512, 28), estimate_memory(2**26, 32, 28)
    buffer = design.accelerator.memories[2]
    assert [buffer.r_cost, buffer.w_cost, buffer.area] == pytest.approx(
        [261 * new.r_cost / old.r_cost, 249 * new.w_cost / old.w_cost, 3.14 * new.area / old.area]
    )
    assert {(port.bandwidth_min, port.bandwidth_max) for port in buffer.ports} == {(32, 32)}
    assert design.accelerator.memories[:2] == load_accelerator("tpu_like")[0].memories[:2]


def test_what_the_user_states_is_not_rescaled():
    for rescale in (False, ["accumulators"]):
        buffer = design_of({SIZE: "8 MiB"}, rescale=rescale).accelerator.memories[2]
        assert (buffer.r_cost, buffer.area) == (261, 3.14)
    buffer = design_of({SIZE: "8 MiB", "memories.sram_2MB.r_cost": 1}).accelerator.memories[2]
    assert buffer.r_cost == 1
    assert buffer.w_cost > 249


def test_dram_keeps_its_energy_a_bit_though_the_file_does_not_say_what_it_is():
    file = deepcopy(TPU)
    del file["memories"]["dram"]["mem_type"]
    changes = {"memories.dram.size": "16 GiB", "memories.dram.ports.0.bandwidth_max": 256}
    assert design_of(changes, accelerator=file).accelerator.memories[3].r_cost == pytest.approx(2560)


def test_a_warning_tells_of_a_port_that_widens_alone():
    design = design_of({"memories.accumulators.ports.rw_port_1.bandwidth_max": 64})
    assert "SWEEP006" in [each.code for each in design.diagnostics]
    assert design.accelerator.memories[1].r_cost > 0.331


def test_a_key_of_an_older_form_acts_as_an_edit_of_the_file():
    file = deepcopy(TPU)
    file["memories"]["weight_registers"] |= {"r_bw": 8, "w_bw": 8, "ports": [{"fh": "w_port_1", "tl": "r_port_1"}]}
    edited = deepcopy(file)
    edited["memories"]["weight_registers"]["r_bw"] = 32
    changes = {"memories.weight_registers.r_bw": 32}
    assert design_of(changes, accelerator=file, rescale=False).accelerator == load_accelerator(edited)[0]
    registers = design_of(changes, accelerator=file).accelerator.memories[0]
    assert registers.r_cost > registers.w_cost == 0.145
    file["memories"]["dram"]["r_bw"] = 128
    with pytest.raises(ZigzagPlusError, match="no effect"):
        load_sweep(small({"memories.dram.r_bw": [64, 256]}, accelerator=file))


def test_limits_and_faulty_designs_make_rows_without_a_search(searches):
    parameters = {ARRAY: [[2, 2], [64, 64]], "memories.dram.ports.0.bandwidth_min": [8, 256]}
    points = points_of(small(parameters, limits={"area": 5, "multipliers": {"min": 16}, "on_chip_memory": "2200 KiB"}))
    assert [point["status"] for point in points] == ["infeasible"] * 4
    assert points[0]["reason"] == "`multipliers` is 4, below the limit of 16."
    assert "bandwidth_min" in points[1]["reason"]
    assert points[2]["area"] == pytest.approx(4096 * (0.0005 + 0.000217) + 64 * 0.000733 + 3.14)
    assert "`on_chip_memory` is 2592 KiB, above" in points[2]["reason"]
    assert not searches


def test_a_point_where_nothing_fits_is_a_row():
    points = points_of(small({SIZE: [8, "1 KiB"]}))
    assert [(point["status"], point["pareto"]) for point in points] == [("infeasible", False), ("ok", True)]
    assert "nothing fits" in points[0]["reason"]


def test_the_front_against_all_pairs():
    chance = random.Random(1)
    for count, spread in product((1, 5, 60), (2, 4, 50)):
        rows = sorted(tuple(chance.randrange(spread) for _ in range(3)) for _ in range(count))
        found = set(front((row, number) for number, row in enumerate(rows)))
        assert [number in found for number in range(count)] == unbeaten(rows)


def test_the_fronts_of_each_model_and_of_all():
    models = [{"model": [gemm() | {"loop_sizes": sizes}], "name": str(sizes)} for sizes in ([1, 2, 2], [32, 16, 8])]
    parameters = {ARRAY: [[2, 2], [8, 16], [32, 32]], SIZE: ["16 B", "4 KiB", "32 KiB"]}
    document = run_sweep(small(parameters, models=models), jobs=1).to_dict()
    own = [[tuple(point[name] for name in FIGURES) for point in document["points"][at::2]] for at in (0, 1)]
    sums = [(one[0] + other[0], one[1] + other[1], one[2]) for one, other in zip(*own, strict=True)]
    for at in (0, 1):
        assert [point["pareto"] for point in document["points"][at::2]] == unbeaten(own[at])
        assert [point["pareto_overall"] for point in document["points"][at::2]] == unbeaten(sums)
    assert [design["pareto"] for design in document["designs"]] == unbeaten(sums)
    assert unbeaten(own[0]) != unbeaten(own[1])


def test_a_faster_clock_wins_and_an_excerpt_keeps_the_front():
    result = run_sweep(small({"clock_mhz": {"from": 1, "to": 30}}), jobs=1)
    document = result.to_dict(most_points=5)
    assert document["pareto_figures"][1] == "latency_seconds"
    assert [point["parameters"] for point in document["points"] if point["pareto"]] == [{"clock_mhz": 30}]
    assert (len(document["points"]), document["counts"]["finished"]) == (5, 30)


@pytest.mark.parametrize("has_stage", [False, True])
def test_each_problem_is_searched_once(searches, tmp_path, has_stage):
    # A user's stage sees the layers' own gaps, which take searches of their own.
    points_of(small({ARRAY: [[2, 2], [4, 4]]}), pipeline=Log(tmp_path / "first").pipeline() if has_stage else None)
    needed, log = len(searches), Log(tmp_path / "log")
    PROCESS_CACHE.clear()
    models = [{"model": [gemm(name=name)], "name": name} for name in "ab"]
    parameters = {"memories.dram.area": [1, 2], "operational_array.unit_area": [1, 2], ARRAY: [[2, 2], [4, 4]]}
    points_of(small(parameters, models=models), pipeline=log.pipeline() if has_stage else None)
    assert len(searches) == 2 * needed > 0
    assert len(log.lines()) == 16 * has_stage


def test_the_models_half_runs_once_for_each_size_and_each_size_has_a_front():
    seen = []

    class Early(Stage):
        needs = (keys.SHAPED_MODEL,)

        def run(self, context):
            model = context[keys.SHAPED_MODEL]
            seen.append(model and model.graph.inputs[0].shape[0])
            if seen[-1] == 6:
                raise ZigzagPlusError("not six")

    class Late(Stage):
        needs = (keys.SHAPED_MODEL, keys.RESULT)

        def run(self, context):
            if model := context[keys.SHAPED_MODEL]:
                context.report(Diagnostic("MINE001", "info", "", str(model.graph.inputs[0].shape[0])))

    pipeline = Pipeline.default().insert_after("shapes", Early()).insert_after("total", Late())
    models = [{"model": sized_model()}, {"model": [gemm()]}]
    points = points_of(small({"dims.sequence": [2, 4, 6], SIZE: [4096, 8192]}, models=models), pipeline=pipeline)
    assert seen == [2, 4, 6, None]
    assert [point["macs"] for point in points[::4]] == [256, 512, None]
    assert [point["pareto"] for point in points[::2]] == [True, False, True, False, False, False]
    assert (points[4]["diagnostics"][-1]["message"], points[8]["reason"]) == ("4", "not six")
    with pytest.raises(ZigzagPlusError, match=r"Did you mean `dims\.sequence`"):
        points_of(small({"dims.sequnce": [2]}, models=models))


def test_several_accelerators():
    parameters = {"accelerator": ["tpu_like", "edge_npu"], f"{ARRAY}.0": [2]}
    points = points_of({"model": {"model": [gemm()]}, "parameters": parameters})
    for point, name in zip(points, ("tpu_like", "edge_npu"), strict=True):
        file = yaml.safe_load(resolve(name, "hardware").read_text())
        file["operational_array"]["sizes"][0] = 2
        assert point["energy_pj"] == zigzag_plus.run([gemm()], file, jobs=1).totals.energy_pj


def test_a_fault_in_a_stage_is_no_infeasible_row_and_the_other_points_finish(tmp_path):
    class Faulty(Stage):
        needs = (keys.RESULT,)

        def run(self, context):
            return 1 / (context[keys.RESULT].to_dict()["totals"]["clock_mhz"] - 1)

    with pytest.raises(ZigzagPlusError, match=r"point 0 .*ZeroDivisionError.*test_points\.py"):
        points_of(small({"clock_mhz": [1, 2]}), tmp_path, pipeline=Pipeline.default().insert_after("total", Faulty()))
    assert [point["point"] for point in read_sweep(tmp_path).points()] == [1]
