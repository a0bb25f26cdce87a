"""Models that run out of the one arena, at the planned offsets, give what ONNX Runtime gives."""

import itertools

import numpy as np
import pytest

from tests.graph.reuse.random_graphs import RandomGraph, runtime_session, with_random_weights
from zigzag_plus.core.buffers.planning import BufferPlan
from zigzag_plus.core.examples import resolve
from zigzag_plus.graph.reuse.context import ComputeContext
from zigzag_plus.graph.running.evaluator import Evaluator
from zigzag_plus.pipeline.inspection import inspect_model


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def check(model, all_feeds):
    session, evaluator = runtime_session(model), Evaluator(model, arena=True, events_enabled=True)
    for feeds in all_feeds:
        for found, expected in zip(evaluator.run(None, feeds), session.run(None, feeds), strict=True):
            assert np.isfinite(expected).all()
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max() + 1e-6)
    return evaluator


def every_path():
    for conditions in itertools.product((True, False), repeat=3):
        yield {"x": noise(4, 6), "u": noise(4, 6, seed=1)} | {f"c{n}": np.array(c) for n, c in enumerate(conditions)}


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs_on_every_path(seed):
    model = RandomGraph(seed).model
    evaluator, context = check(model, every_path()), ComputeContext()
    context.compute_inplace_reuse_graph(model)
    plan = context.plan
    placed = {event.name: event.offset_bytes for event in evaluator.events() if event.offset_bytes is not None}
    assert placed == {name: plan.tensors[name].offset_bytes for name in placed}
    assert evaluator.peak_bytes <= plan.peak_activation_bytes <= plan.arena_bytes
    # `inspect` plans the unrolled model.
    assert inspect_model(model)["memory_plan"]["peak_activation_bytes"] == plan.peak_activation_bytes


def test_a_wrong_plan_would_be_seen(monkeypatch):
    monkeypatch.setattr(BufferPlan, "offsets", property(lambda plan: dict.fromkeys(plan.buffer_of, 0)))
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check(RandomGraph(0).model, every_path())


@pytest.mark.parametrize(("name", "shape"), [("early_exit", (1, 3, 32, 32)), ("resnet18", (1, 3, 224, 224))])
def test_the_bundled_models(name, shape):
    model = with_random_weights(resolve(name, "inputs"))
    evaluator = check(model, [{model.graph.input[0].name: noise(*shape)}])
    plan = inspect_model(name, input_shapes={model.graph.input[0].name: shape})["memory_plan"]
    assert evaluator.peak_bytes == plan["peak_activation_bytes"]


@pytest.mark.parametrize(
    ("file", "all_inputs"),
    [
        ("mobilenetv2_ts", [[noise(1, 3, 224, 224)]]),
        ("unet_ts", [[noise(1, 3, 8, 8)]]),
        ("early_exit_ts", [[noise(1, 3, 64, 64), np.float32(limits)] for limits in ((0, 0), (2, 0), (2, 2))]),
        ("bilstm_einsum_ts", [[np.arange(10).reshape(2, 5)]]),
        (
            "silero_vad",
            [[noise(1, size), noise(2, 1, 128), np.array(rate)] for size, rate in ((576, 16000), (288, 8000))],
        ),
    ],
)
def test_real_exports(shared_data, file, all_inputs):
    model = with_random_weights(shared_data / "models" / f"{file}.onnx")
    names = [value.name for value in model.graph.input]
    check(model, [dict(zip(names, inputs, strict=True)) for inputs in all_inputs])
