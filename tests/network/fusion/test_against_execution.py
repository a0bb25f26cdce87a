"""A reported schedule, executed tile by tile out of its buffers, gives ONNX Runtime's outputs and its own traffic."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.oracles.fused_cases import QUICK_PINS, features, pinned, searched, seeds
from tests.oracles.tiled_execution import execute

onnxruntime = pytest.importorskip("onnxruntime")
FEATURES = {
    *("kept halos", "recomputed halos", "2D tiles", "lines further out", "stride or dilation"),
    *("sums", "sums in some layers", "sums outside", "online softmax", "skipped tiles"),
    *("weights once", "weights per tile", "streamed", "stored inner tensor", "epilogue", "forced double buffers"),
    *("overlap", "no overlap", "stages"),
    *("Conv", "ConvTranspose", "MatMul", "MaxPool", "AveragePool", "Concat", "Transpose", "Add", "Mul"),
    *("Softmax", "LayerNormalization", "RMSNormalization"),
}
# An epilogue's buffers, a halo behind a tile that is nearly the whole axis, and lines that come back more than once.
HARD_PINS = (18, 81, 84)


def check(case):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session, rng = onnxruntime.InferenceSession(case.model.SerializeToString(), options), np.random.default_rng(0)
    feeds = {each.name: rng.normal(size=each.shape).astype(np.float32) for each in session.get_inputs()}
    for ours, theirs in zip(execute(case, feeds), session.run(None, feeds), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("seed", seeds([1, 5, 9, 17]))
def test_a_searched_schedule_computes_the_model(seed):
    check(searched(seed))


@pytest.mark.parametrize("seed", seeds([*QUICK_PINS, *HARD_PINS]))
def test_a_pinned_schedule_computes_the_model(seed):
    check(pinned(seed))


def test_the_pins_have_every_feature():
    assert not FEATURES.difference(*(features(pinned(seed)) for seed in QUICK_PINS))


@pytest.mark.parametrize(
    ("content", "field", "factor", "complaint"),
    [
        ("tiles", "size_bytes", 0.7, "room"),
        ("halo", "size_bytes", 0.1, "room"),
        ("tiles", "size_bytes", 1.3, "fill"),
        ("tiles", "moved_bytes", 0.7, "moved"),
        ("tiles", "moved_bytes", 1.3, "moved"),
    ],
)
def test_a_wrong_report_is_noticed(content, field, factor, complaint):
    def falsified(buffer):
        return replace(buffer, **{field: getattr(buffer, field) * factor}) if buffer.content == content else buffer

    case = pinned(84)
    segments = [replace(each, buffers=tuple(map(falsified, each.buffers))) for each in case.result.segments]
    kept = {name: getattr(case.result, name) for name in ("layers", "costed", "memory_plan")}
    with pytest.raises(AssertionError, match=f"^{complaint}:"):
        check(case._replace(result=SimpleNamespace(segments=segments, **kept)))
