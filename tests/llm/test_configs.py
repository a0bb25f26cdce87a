"""A `config.json` is read as `transformers` reads it, and becomes a model like any other."""

import json
import re
from pathlib import Path

import pytest

import zigzag_plus
from tests.llm.decoders import ATTENTION, HEAD_SIZE, HEADS, INNER, KV_HEADS, VOCABULARY, WIDTH, tiny
from zigzag_plus import ZigzagPlusError
from zigzag_plus.graph.decoders.building import build_decoder
from zigzag_plus.graph.decoders.config import read_config
from zigzag_plus.graph.decoders.families import FAMILIES
from zigzag_plus.lint import lint
from zigzag_plus.pipeline.inspection import inspect_model

# The counts are those of `transformers`, as `benchmarks/language_models.py` shows.
CASES = [
    json.loads(line) for line in (Path(__file__).parents[1] / "data/language_models.jsonl").read_text().splitlines()
]
LONG_CONTEXT = 2**20


def one_pass(config, batch=1, tokens=1, cached=0, **options):
    dims = {"batch": batch, "sequence": tokens, "past_sequence": cached}
    return zigzag_plus.run(config, "tpu_like", dims=dims, memory_plan=False, **options)


def weights_read(result, part):
    flows = (flow for layer in result.mapped if part in layer.name for flow in layer.traffic)
    return sum(flow.elements for flow in flows if (flow.memory, flow.operand) == ("dram", "W"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_weights_and_windows_are_those_of_transformers(case):
    decoder = read_config(case["config"], "config")
    # Building one block of each kind keeps this quick.
    kinds = {block.has_experts: number for number, block in enumerate(decoder.blocks)}
    total = 0
    for weight in build_decoder(decoder, "model", (1, 1, 1), kinds.values()).graph.initializer:
        count, block = 1, re.match(r"layer(\d+)\.", weight.name)
        for size in weight.dims:
            count *= size
        has_experts = block and decoder.blocks[int(block[1])].has_experts
        copies = sum(each.has_experts == has_experts for each in decoder.blocks) if block else 1
        total += count * copies * bool(weight.external_data)
    assert total == case["parameters"]
    assert sum(block.window or LONG_CONTEXT for block in decoder.blocks) == case["cached_positions"]


def test_every_family_has_a_published_model_among_the_cases():
    assert {case["config"]["model_type"] for case in CASES if " " not in case["name"]} >= set(FAMILIES)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_valid_and_wholly_costed(family):
    experts = 8 if "num_experts" in FAMILIES[family].defaults else None
    config = tiny(family, sliding_window=4, dtype="bfloat16", num_experts=experts)
    assert lint(config).findings == ()
    totals = inspect_model(config, {"batch": 2, "sequence": 3, "past_sequence": 9})["totals"]
    assert totals["macs"] > 0
    assert not totals["partial"]


@pytest.mark.parametrize(("family", "window"), [("llama", None), ("phi3", None), ("mistral", 4)])
def test_the_macs_are_those_of_the_formula(family, window):
    dims = {"batch": 2, "sequence": 3, "past_sequence": 9}
    keys = 3 + (window - 1 if window else 9)
    per_token = 2 * (ATTENTION + 3 * WIDTH * INNER + 2 * HEADS * HEAD_SIZE * keys)
    assert inspect_model(tiny(family, 2, sliding_window=window), dims)["totals"]["macs"] == 2 * (
        3 * per_token + WIDTH * VOCABULARY
    )


def test_the_macs_are_those_of_an_export_from_transformers(shared_data):
    config = tiny(
        blocks=4, vocab_size=32000, hidden_size=512, intermediate_size=1376, num_attention_heads=8, head_dim=64
    )
    dims = {"batch": 2, "sequence": 1, "past_sequence": 57}
    exported = inspect_model(shared_data / "models/llama_kv_dynamo.onnx", dims | {"total_sequence": 58})
    assert inspect_model(config, dims)["totals"]["macs"] == exported["totals"]["macs"]


def test_a_window_bounds_the_cache_that_is_read():
    result = one_pass(tiny("gemma2", 2, sliding_window=16), cached=63)
    read = [weights_read(result, f"layer{number}.attention/") for number in (0, 1)]
    assert read == [2 * KV_HEADS * HEAD_SIZE * positions for positions in (16, 64)]


def test_flash_attention_skips_what_a_window_hides():
    dims = {"sequence": 2048, "past_sequence": 0}
    result = zigzag_plus.run(tiny("mistral", sliding_window=512), "edge_npu", dims=dims, objective="energy")
    parts = [f"layer0.attention/{part}" for part in ("scores", "softmax", "context")]
    assert any(set(parts) <= set(segment.layers) for segment in result.segments)
    seen = 2048 * 512 - 512 * 511 // 2
    assert seen <= result.layer(parts[0]).executed_macs / (HEADS * HEAD_SIZE) < 2048**2 / 2


@pytest.mark.parametrize(("batch", "expected"), [(1, 2), (2, 3.5), (64, 8)])
def test_a_pass_fetches_the_expected_number_of_experts(batch, expected):
    result = one_pass(tiny("mixtral", 2), batch)
    assert weights_read(result, ".experts") == 2 * expected * 3 * WIDTH * INNER
    assert sum(layer.macs for layer in result.mapped if ".experts" in layer.name) == 2 * batch * 2 * 3 * WIDTH * INNER
    assert "OP004" not in [each.code for each in result.diagnostics]


def test_a_soft_cap_costs_three_operations_a_score():
    capped, plain = (one_pass(tiny("gemma2", attn_logit_softcapping=cap), cached=15) for cap in (50, None))
    name = "layer0.attention/softmax"
    assert capped.layer(name).ops - plain.layer(name).ops == 3 * HEADS * 16


@pytest.mark.parametrize(
    ("keys", "precision", "bits"),
    [
        ({"torch_dtype": "bfloat16"}, None, (8, 8, 8)),
        ({"torch_dtype": "bfloat16"}, "model", (16, 16, 16)),
        ({}, "W=4,KV=2", (4, 4, 2)),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 16}}, None, (4, 8, 8)),
        ({"quantization_config": {"load_in_4bit": True}, "dtype": "float16"}, "model", (4, 16, 16)),
        ({"quantization_config": {"config_groups": {"a": {"weights": {"num_bits": 4}}}}}, "W=8", (8, 8, 8)),
    ],
)
def test_the_widths_of_projections_logits_and_cache(keys, precision, bits):
    result = one_pass(tiny(**keys), cached=15, precision=precision)
    names = ("layer0.query", "logits", "layer0.attention/scores")
    assert tuple(result.layer(name).workload.operand_precision["W"] for name in names) == bits


@pytest.mark.parametrize("folder", ["tiny-1.5B", "models--owner--tiny-1.5B/snapshots/0a1b"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_is_named_after_its_folder_however_it_is_saved(tmp_path, monkeypatch, folder, encoding):
    (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / folder)
    Path("config.json").write_text(json.dumps(tiny(), indent=2), encoding=encoding, newline="\r\n")
    expected = inspect_model(tiny()) | {"model": "tiny-1.5B"}
    assert inspect_model("config.json") == inspect_model(tmp_path / folder) == expected


@pytest.mark.parametrize(
    ("config", "plain"),
    [
        ({"model_type": "mistral3", "text_config": tiny("mistral")}, tiny("mistral")),
        ({"model_type": "mistral", "text_config": tiny(None)}, tiny("mistral")),
        (tiny("gemma3"), tiny("gemma3_text")),
        (tiny(None, architectures=["Qwen2MoeForCausalLM"]), tiny("qwen2_moe")),
        (tiny(quantization={"bits": 4}), tiny(quantization_config={"bits": 4})),
        (
            tiny(compression_config={"config_groups": {"a": {"weights": {"num_bits": 4}}}}),
            tiny(quantization={"bits": 4}),
        ),
        ({"model_type": "llava", "text_config": tiny(quantization={"bits": 4})}, tiny(quantization={"bits": 4})),
        (tiny(compression_config={"sparsity_config": {}}, num_experts=1, multi_query=False, n_embd=8), tiny()),
    ],
)
def test_other_ways_to_state_the_same_model(config, plain):
    assert read_config(config, "config") == read_config(plain, "config")


def test_open_sizes_get_the_error_of_any_model():
    with pytest.raises(ZigzagPlusError, match="Give --dim sequence=N --dim past_sequence=N"):
        zigzag_plus.run(tiny("mistral"), "tpu_like")


def test_a_sweep_takes_a_configuration_as_any_model(tmp_path):
    (path := tmp_path / "own.json").write_text(json.dumps(tiny()))
    sweep = {"models": [{"model": str(path), "dims": {"sequence": 1}}], "accelerator": "tpu_like", "memory_plan": False}
    result = zigzag_plus.run_sweep(sweep | {"parameters": {"dims.past_sequence": [15]}}, jobs=1)
    (point,) = result.points()
    assert (point.model, point.energy_pj) == ("own", one_pass(path, cached=15).totals.energy_pj)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "lama"}, "`model_type`: `lama` is not a family that can be built. Did you mean `llama`?"),
        ({"hidden_size": 8}, "`model_type`: it is missing"),
        (
            tiny(hidden_size="32"),
            '`hidden_size`: `"32"` is not allowed. Give a whole number from 1 to 1,048,576, without quotes',
        ),
        (tiny(hidden_size=None), "`hidden_size`: `null` is not allowed"),
        (tiny(vocab_size=True), "`vocab_size`: `true` is not allowed"),
        (tiny(vocab_size=float("nan")), "`vocab_size`: `nan` is not allowed"),
        (
            tiny(blocks=10**400),
            "`num_hidden_layers`: a huge number is not allowed. Give a whole number from 1 to 1,024",
        ),
        (tiny(num_key_value_heads=3), "`num_key_value_heads`: 3 does not divide the 4 query heads"),
        (tiny(hidden_size=30, head_dim=None), "`num_attention_heads`: 4 does not divide the width of 30"),
        ({"model_type": "gpt2", "n_head": 7}, "`n_head`: 7 does not divide the width of 768"),
        (tiny(head_dim=7), "`head_dim`: heads of 7 cannot be rotated"),
        (
            {"model_type": "llama", "hiden_size": 64},
            "`hiden_size`: this key is not known, and `hidden_size` is missing",
        ),
        ({"model_type": "phi", "n_embd": 2560}, "`n_embd`: this key is not known, and `hidden_size` is missing"),
        (tiny("mistral", num_local_experts=8), "`num_local_experts`: the family `mistral` has no such part"),
        (tiny("qwen3_next", architectures=["Qwen3NextForCausalLM"]), "can be built. Give one of"),
        ({"model_type": "llama", "text_config": tiny("llama4_text")}, "`text_config.model_type`: `llama4_text` is not"),
        (tiny(tie_word_embeddings="no"), "Give true or false"),
        (tiny(hidden_act="silo"), "`hidden_act`: `silo` is not a known activation. Did you mean `silu`?"),
        (tiny(torch_dtype="int8"), "For integers, use --precision"),
        (
            tiny("mixtral", num_experts_per_tok=9),
            "`num_experts_per_tok`: `9` is not allowed. Give a whole number from 1 to 8",
        ),
        (tiny("gemma2", 2, layer_types=["full_attention"]), "it has 1 entries for 2 layers"),
        (tiny("gemma2", layer_types=["linear_attention"]), "only full_attention and sliding_attention"),
        ({"model_type": "gemma3", "text_config": {"vocab_size": 0}}, "`text_config.vocab_size`: `0` is not allowed"),
        (tiny(quantization_config={"bits": 3}), "`quantization_config.bits`: `3` is not allowed"),
        (tiny(quantization_config={"quant_method": "aqlm"}), "it does not state one width"),
        (tiny("gpt2", add_cross_attention=True), "only a plain causal decoder"),
        ('{"model_type":\nllama}', "config.json:2: not valid JSON at column 1"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "it holds no keys"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(tmp_path, config, message):
    (path := tmp_path / "config.json").write_text(config if isinstance(config, str) else json.dumps(config))
    with pytest.raises(ZigzagPlusError, match=re.escape(message)) as raised:
        inspect_model(path)
    assert str(raised.value).startswith(str(path))
