"""Schedules whose best traffic or time can be worked out by hand."""

from itertools import pairwise

import numpy as np
import pytest
import yaml
from onnx import helper

import zigzag_plus
from tests.onnx_models import parse
from tests.oracles.fusable_graphs import HIDDEN, Net, chip
from zigzag_plus.report.run_files import mapping_yaml

BYTES = "W=8,I=8,O=8,O_final=8"
KIB = 1024


def two_levels(size_bytes, dram_bytes=2**30):
    """One multiplier, and only DRAM costs anything: one pJ a byte."""
    memory = {"operands": ["I1", "I2", "O"], "served_dimensions": ["D1"], "bandwidth": 8, "rw_port": 1}
    return {
        "operational_array": {"dimensions": ["D1"], "sizes": [1], "unit_energy": 0},
        "memories": {
            "buffer": memory | {"size": 8 * size_bytes, "r_cost": 0, "w_cost": 0},
            "dram": memory | {"size": 8 * dram_bytes, "r_cost": 1, "w_cost": 1},
        },
    }


def least_energy(model, accelerator, mapping=None, **options):
    return zigzag_plus.run(model, accelerator, mapping, objective="energy", precision=BYTES, jobs=1, **options)


def traffic(result):
    return result.memory_plan.dram_traffic_bytes


def products(rows, *widths):
    net = Net(0)
    x = net.input(rows, widths[0])
    for before, width in pairwise(widths):
        x = net.node("MatMul", x, net.weights(before, width))
    return net.model(x)


def attention(queries, width, *, heads=1, mask=None):
    net = Net(0)
    scores = net.node("MatMul", net.input(heads, queries, width), net.input(heads, width, queries))
    if mask is not None:
        scores = net.node("Add", scores, net.constant(np.where(mask, 0, HIDDEN).astype(np.float32)))
    return net.model(net.node("MatMul", net.node("Softmax", scores, axis=-1), net.input(heads, queries, width)))


@pytest.mark.parametrize(("size", "passes"), [(16 * KIB, 3), (64 * KIB, 1)])
def test_two_products_load_their_weights_once_for_each_tile_of_rows(size, passes):
    # With a nested hidden loop, a row takes 128 bytes, and 16 KiB hold a third of the 256 rows.
    result = least_energy(products(256, 64, 256, 64), two_levels(size))
    assert traffic(result) == 2 * 256 * 64 + passes * 2 * 64 * 256
    assert [segment.layers for segment in result.segments] == [("matmul0", "matmul1")]
    assert "matmul0_out" not in {tensor.name for tensor in result.memory_plan.tensors}


def test_four_products_share_the_room_of_tiles_that_are_not_needed_together():
    result = least_energy(products(1024, 128, 512, 128, 512, 128), two_levels(32 * KIB))
    assert traffic(result) == 2 * 1024 * 128 + 9 * 4 * 128 * 512
    assert [len(loop.spans) for loop in result.segments[0].loops] == [4, 2, 2]


def test_line_buffers_reach_the_compulsory_traffic():
    net = Net(0)
    hidden = net.node("Conv", net.input(1, 16, 68, 68), net.weights(32, 16, 3, 3))
    result = least_energy(net.model(net.node("Conv", hidden, net.weights(16, 32, 3, 3))), two_levels(32 * KIB))
    assert traffic(result) == result.floor.dram_traffic_bytes == 16 * 68 * 68 + 2 * 32 * 16 * 9 + 16 * 64 * 64
    assert result.totals.executed_macs == result.totals.macs


def test_an_online_softmax_keeps_the_scores_on_chip():
    result = least_energy(attention(1024, 64), two_levels(16 * KIB))
    # 16 KiB hold the queries and the sums of a ninth of the rows.
    assert traffic(result) == (2 + 2 * 9) * 1024 * 64
    assert result.segments[0].loops[-1].online_softmax
    assert result.layer("softmax1").ops > 5 * 1024 * 1024


def test_tiles_that_an_added_constant_hides_are_skipped():
    causal = attention(256, 16, mask=np.tri(256, dtype=bool))
    loops = [{"rank": "D", "tile": 32}, {"rank": "C", "tile": 32}]
    pin = [{"name": "default", "segments": [{"layers": ["matmul0", "matmul3"], "loops": loops}]}]
    result = zigzag_plus.run(causal, chip(8 * KIB), pin, jobs=1)
    assert result.totals.executed_macs * 64 == result.totals.macs * 36
    assert zigzag_plus.run(causal, chip(8 * KIB), jobs=1).totals.executed_macs <= 0.6 * result.totals.macs


def test_scores_that_exceed_the_top_memory_are_never_stored():
    model, small = attention(512, 16, heads=4), two_levels(16 * KIB, dram_bytes=512 * KIB)
    result = least_energy(model, small)
    assert max(result.memory_plan.fill[-1].used_bytes) == 4 * 4 * 512 * 16
    assert not result.diagnostics
    for options in ({"fusion": False}, {"mapping": [{"name": "default", "fuse": False}]}):
        with pytest.raises(zigzag_plus.ZigzagPlusError, match=r"matmul0.*nothing fits: memory dram"):
            least_energy(model, small, **options)


def lstm():
    net = Net(0)
    return net.model(
        net.node("LSTM", net.input(50, 1, 32), net.weights(1, 128, 32), net.weights(1, 128, 32), hidden_size=32)
    )


def test_a_recurrent_cell_loads_its_weights_once():
    result = least_energy(lstm(), two_levels(32 * KIB))
    assert traffic(result) == pytest.approx(2 * 50 * 32 + 2 * 128 * 32)
    (held,) = (tensor for tensor in result.memory_plan.tensors if tensor.role == "weight")
    assert (held.name, held.memory, held.first_step, held.last_step) == ("w1", "buffer", 1, 2)
    forbidden = least_energy(lstm(), two_levels(32 * KIB), [{"name": "default", "loop_residency": {"w1": "dram"}}])
    assert traffic(forbidden) == 2 * 50 * 32 + 51 * 128 * 32


def test_a_recurrent_cell_spreads_its_weights_over_the_copies_of_a_memory():
    # The 4 KiB fit the 1,024 registers of 128 bytes together, but none alone.
    on, off = (zigzag_plus.run(lstm(), "tpu_like", objective="energy", fusion=fusion) for fusion in (True, False))
    assert traffic(off) - traffic(on) == pytest.approx(49 * 128 * 32)


LOOP = """
    g (float[4, 16] x) => (float[4, 16] y) <float[16, 16] w = {{{one}}}, float[6, 16, 16] stack = {{{six}}}> {{
        y = Scan<num_scan_inputs = 1, body = b (float[4, 16] state, float[16, 16] slice) => (float[4, 16] next) {{
            next = MatMul(state, {weights})
        }}>(x, stack)
    }}
"""


@pytest.mark.parametrize(("weights", "loads"), [("w", 1), ("slice", 6)])
def test_a_loop_holds_only_the_weights_that_all_iterations_share(weights, loads):
    model = parse(LOOP.format(one=",".join(["1"] * 256), six=",".join(map(str, range(6 * 256))), weights=weights))
    (layer,) = least_energy(model, two_levels(4 * KIB)).mapped
    moved = sum(flow.elements for flow in layer.traffic if (flow.memory, flow.operand) == ("dram", "W"))
    assert moved == pytest.approx(loads * 256)


@pytest.mark.parametrize(("batch", "is_free"), [(1, True), (2, False)])
def test_a_concat_is_free_where_its_parts_are_contiguous(batch, is_free):
    net = Net(0)
    x = net.input(batch, 4, 8, 8)
    parts = [net.node("Conv", x, net.weights(4, 4, 1, 1)) for _ in range(2)]
    model = net.model(net.node("Conv", net.node("Concat", *parts, axis=1), net.weights(2, 8, 1, 1)))
    result = zigzag_plus.run(model, chip(16 * KIB), [{"name": "default", "fuse": False}], objective="energy")
    concat = result.layer("concat2")
    assert (concat.energy_pj == concat.latency_cycles == 0) is is_free


def test_a_split_is_free_but_a_model_input_is_copied_into_a_concat():
    model = parse("""
        g (float[1, 8, 16] x) => (float[1, 12, 16] y) {
            r = Softmax(x)
            [split] a, b = Split<axis = 1, num_outputs = 2>(r)
            c = Add(a, b)
            [concat] d = Concat<axis = 1>(x, c)
            y = Softmax(d)
        }
    """)
    result = zigzag_plus.run(model, chip(16 * KIB), [{"name": "default", "fuse": False}], objective="energy")
    assert result.layer("split").energy_pj == 0
    assert {flow.elements for flow in result.layer("concat").traffic} == {8 * 16}


def test_a_transposed_convolution_reads_its_input_once():
    net = Net(0)
    model = net.model(net.node("ConvTranspose", net.input(1, 8, 40, 40), net.weights(8, 1, 3, 3), strides=[2, 2]))
    result = least_energy(model, two_levels(4 * KIB))
    read = sum(
        flow.elements for each in result.costed for flow in each.traffic if (flow.memory, flow.operand) == ("dram", "I")
    )
    assert len(result.mapped) > 1
    assert read == pytest.approx(8 * 40 * 40)


def test_an_addition_on_the_way_out_saves_a_write_and_a_read():
    net = Net(0)
    x = net.node("Softmax", net.input(1, 8, 8, 8))
    added = net.node("Add", net.node("Conv", x, net.weights(8, 8, 1, 1)), x)
    model = net.model(net.node("Conv", added, net.weights(8, 8, 1, 1)))
    on, off = (zigzag_plus.run(model, chip(16 * KIB), objective="energy", fusion=fusion) for fusion in (True, False))
    assert "add2" in {name for segment in on.segments for name in segment.epilogues}
    assert off.totals.energy_pj - on.totals.energy_pj == pytest.approx(2 * 512 * 8 / 256 * 4)
    assert [(flow.direction, flow.elements) for flow in on.layer("add2").traffic] == [("tl", 512)]


def test_a_constant_first_operand_takes_the_memories_of_the_weights_unless_the_file_links_it():
    net = Net(0)
    hidden = net.node("Softmax", net.input(32, 8))
    model, accelerator = net.model(net.node("MatMul", net.weights(32, 32), hidden)), chip(KIB, weight_bytes=2 * KIB)
    free = zigzag_plus.run(model, accelerator, objective="energy")
    assert free.mapped[0].mapping.links == {"O": "O", "I": "I2", "W": "I1"}
    assert traffic(free) == free.floor.dram_traffic_bytes == 2 * 32 * 8 + 32 * 32
    links = [{"name": "default", "memory_operand_links": {"I": "I1", "W": "I2"}}]
    assert traffic(zigzag_plus.run(model, accelerator, links, objective="energy")) == 4 * 32 * 8 + 32 * 32


def compute_then_weights():
    """A convolution that leaves the port idle for far longer than the 4 KiB of the product behind it need."""
    net = Net(0)
    x = net.node("Conv", net.input(1, 16, 8, 8), net.weights(16, 16, 5, 5), pads=[2] * 4)
    x = net.node("Flatten", net.node("GlobalAveragePool", x))
    return net.model(net.node("MatMul", x, net.weights(16, 256)))


def test_weights_are_prefetched_into_free_room():
    options = {"objective": "latency", "mapping": [{"name": "default", "fuse": False}]}
    on, off = (
        zigzag_plus.run(compute_then_weights(), chip(32 * KIB), prefetch=each, **options) for each in (True, False)
    )
    assert off.mapped[1].latency_cycles >= 4096 / 2
    assert on.mapped[1].latency_cycles < 2 * 4096 / 16
    (loaded,) = on.segments[-1].prefetched
    assert sum(segment.prefetching_bytes for segment in on.segments) == pytest.approx(loaded.size_bytes)
    assert on.memory_plan.fill[0].used_bytes[1] >= loaded.size_bytes


@pytest.mark.parametrize("change", ["compiler", "overlap", "plan"])
def test_a_chip_that_cannot_prefetch_gains_nothing(change):
    accelerator = chip(32 * KIB, compiler={"prefetch": change != "compiler"})
    accelerator["memories"]["dram"]["overlap"] = 0 if change == "overlap" else 1
    result = zigzag_plus.run(
        compute_then_weights(),
        accelerator,
        [{"name": "default", "fuse": False}],
        "latency",
        memory_plan=change != "plan",
    )
    assert not any(segment.prefetched for segment in result.segments)
    assert result.mapped[1].latency_cycles >= 4096 / 2


def test_a_compiler_that_does_not_fuse_gives_the_figures_of_fusion_off():
    model, accelerator = products(256, 64, 256, 64), two_levels(16 * KIB)
    stated = least_energy(model, accelerator | {"compiler": {"fusion": False}})
    assert stated.totals == least_energy(model, accelerator, fusion=False).totals
    assert traffic(stated) > traffic(least_energy(model, accelerator))


def test_small_tiles_lose_no_fraction_of_a_word():
    loops = [{"rank": "D", "tile": 1}, {"rank": "C", "tile": 1}]
    holds = {"w0": "streamed", "w1": "streamed", "x0": "once", "matmul1_out": "once"}
    pin = [{"name": "default", "segments": [{"layers": ["matmul0", "matmul1"], "loops": loops, "holds": holds}]}]
    result = zigzag_plus.run(products(3, 3, 6, 2), chip(64, dram_bits=64), pin, objective="energy")
    assert traffic(result) == pytest.approx(3 * 3 + 3 * (3 * 6 + 6 * 2) + 3 * 2)


def test_experts_are_not_prefetched_before_their_router_has_run():
    def prefetched(is_routed):
        net = Net(0)
        x = net.node("Conv", net.input(1, 16, 8, 8), net.weights(16, 16, 5, 5), pads=[2] * 4)
        x = net.node("Flatten", net.node("GlobalAveragePool", x))
        scores = net.node("MatMul", x, net.weights(16, 4)) if is_routed else net.weights(1, 4)
        experts = net.weights(4, 16, 64), "", net.weights(4, 64, 16)
        model = net.model(net.node("Identity", x))
        model.graph.node[-1].CopyFrom(
            helper.make_node(
                "MoE", [x, scores, *experts], model.graph.node[-1].output, "moe", domain="com.microsoft", k=1
            )
        )
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        result = zigzag_plus.run(model, chip(32 * KIB), [{"name": "default", "fuse": False}], "latency")
        return sum(each.size_bytes for own in result.segments if "/fc" in own.layers[0] for each in own.prefetched)

    assert prefetched(is_routed=True) == 0
    assert prefetched(is_routed=False) > 16 * 64


def test_a_cell_too_large_for_the_weights_memory_stays_in_that_of_the_activations():
    net, width = Net(0), 32
    weights = net.weights(1, 4 * width, 8), net.weights(1, 4 * width, width)
    model = net.model(net.node("LSTM", net.input(50, 1, 8), *weights, hidden_size=width))
    accelerator = chip(16 * KIB, weight_bytes=KIB)
    result = zigzag_plus.run(model, accelerator, objective="energy")
    flows = (flow for each in result.mapped for flow in each.traffic if (flow.memory, flow.operand) == ("dram", "W"))
    assert sum(flow.elements for flow in flows) == pytest.approx(4 * width * (8 + width))
    assert result.search.gap < 0.01
    again = zigzag_plus.run(model, accelerator, yaml.safe_load(mapping_yaml(result)), "energy")
    assert again.totals.energy_pj == pytest.approx(result.totals.energy_pj)


def test_the_floor_has_the_older_part_of_a_cache_that_grows_in_place():
    model = parse(
        """
        g (float[1, 2, 1, 16] q, float[1, 2, 1, 16] k, float[1, 2, 1, 16] v,
           float[1, 2, 255, 16] past_k, float[1, 2, 255, 16] past_v)
          => (float[1, 2, 1, 16] y, float[1, 2, 256, 16] all_k, float[1, 2, 256, 16] all_v) {
            y, all_k, all_v = Attention(q, k, v, , past_k, past_v)
        }
    """,
        opset=23,
    )
    result = least_energy(model, two_levels(4 * KIB))
    caches, tokens = 2 * 2 * 256 * 16, 4 * 2 * 16
    assert result.floor.dram_traffic_bytes == caches + tokens <= traffic(result)


def test_a_double_buffered_weight_memory_with_copies_is_not_shown_overfull():
    net = Net(0)
    x = net.input(1, 32, 112, 112)
    for width in (200, 32, 200, 32, 200):
        x = net.node("Conv", x, net.weights(width, net.shapes[x][1], 1, 1))
    result = zigzag_plus.run(net.model(x), "edge_npu", jobs=1)
    (fill,) = (each for each in result.memory_plan.fill if each.memory == "weight_buffer")
    assert fill.size_bytes / 2 < max(fill.used_bytes) <= fill.size_bytes
    assert "PLAN001" not in {each.code for each in result.diagnostics}
