"""Checks language models that are built from their configurations against `transformers`, and times `llm`.

python benchmarks/language_models.py [weights] [macs] [shortcuts] [time]

`weights` and `macs` need `transformers`, `torch` and `onnxscript` beside zigzag-plus. They download nothing.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from copy import deepcopy
from pathlib import Path

import yaml

import zigzag_plus
from zigzag_plus.core.examples import resolve
from zigzag_plus.graph.decoders.config import read_config
from zigzag_plus.pipeline.inspection import inspect_model

DATA = Path(__file__).resolve().parents[1] / "tests" / "data" / "language_models.jsonl"
# Longer than any window, so that the caches show which blocks have one.
LONG_CONTEXT = 2**20
TINY = {"vocab_size": 256, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
TINY |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}


def cases() -> dict[str, dict]:
    return {case["name"]: case for case in map(json.loads, DATA.read_text().splitlines())}


def in_transformers(config: dict) -> tuple[int, int]:
    """The parameters of the text decoder, and the positions that all its blocks' caches keep of a long context."""
    import torch
    import transformers

    built = transformers.AutoConfig.for_model(**deepcopy(config)).get_text_config()
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(built)
    layers = transformers.DynamicCache(config=built).layers
    return model.num_parameters(), sum(getattr(layer, "sliding_window", LONG_CONTEXT) for layer in layers)


def weights() -> bool:
    print(f"{'Model':32}{'transformers':>16}{'zigzag-plus':>16}  Windows")
    agree = True
    for name, case in cases().items():
        theirs, their_positions = in_transformers(case["config"])
        ours = inspect_model(case["config"], {"batch": 1, "sequence": 1, "past_sequence": 1})["totals"]
        positions = sum(block.window or LONG_CONTEXT for block in read_config(case["config"], name).blocks)
        same = positions == their_positions == case["cached_positions"]
        print(f"{name:32}{theirs:16,}{ours['weight_elements']:16,}  {'equal' if same else 'DIFFER'}")
        agree &= same and theirs == ours["weight_elements"] == case["parameters"]
    return agree


def export(config: dict, path: Path) -> None:
    """Exports the model with a cache and random weights. Like ours, it computes the logits of the last token."""
    import torch
    import transformers

    built = transformers.AutoConfig.for_model(**config)
    model = transformers.AutoModelForCausalLM.from_config(built, attn_implementation="eager").eval()

    class WithCache(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, input_ids, attention_mask, position_ids, past):
            cache = transformers.DynamicCache()
            for number in range(len(past) // 2):
                cache.update(past[2 * number], past[2 * number + 1], number)
            result = self.model(
                input_ids,
                attention_mask=attention_mask,
                position_ids=position_ids,
                past_key_values=cache,
                logits_to_keep=1,
            )
            return result.logits, *(kept for layer in cache.layers for kept in (layer.keys, layer.values))

    decoder = read_config(config, "config")
    past = [torch.zeros(2, decoder.kv_heads, 5, decoder.head_size) for _ in range(2 * len(decoder.blocks))]
    tokens, mask, positions = (torch.ones(2, length, dtype=torch.int64) for length in (3, 8, 3))
    rows = {0: "batch", 1: "sequence"}
    torch.onnx.export(
        WithCache().eval(),
        (tokens, mask, positions, past),
        path,
        dynamic_shapes=(rows, {0: "batch", 1: "total"}, rows, [{0: "batch", 2: "past_sequence"}] * len(past)),
        external_data=True,
        verbose=False,
    )


def macs() -> bool:
    print(f"{'Model':16}{'Pass':10}{'Export':>18}{'config.json':>18}")
    agree = True
    for name in ("GPT-2", "SmolLM2-135M"):
        config = cases()[name]["config"]
        with tempfile.TemporaryDirectory() as folder:
            export(config, path := Path(folder, "export.onnx"))
            theirs, ours = (
                zigzag_plus.run_llm(model, "tpu_like", 128, 2, memory_plan=False) for model in (path, config)
            )
        for phase in ("prefill", "decode"):
            exported, built = getattr(theirs, phase), getattr(ours, phase)
            print(f"{name:16}{phase:10}{exported.macs:18,}{built.macs:18,}")
            agree &= exported.macs == built.macs
    return agree


def with_weight_buffer(size: str) -> dict:
    """`edge_npu` with one large weight buffer, into which it can prefetch across blocks."""
    chip = yaml.safe_load(resolve("edge_npu", "hardware").read_text())
    chip["memories"]["weight_buffer"] |= {"size": size, "served_dimensions": ["D1", "D2", "D3"]}
    return chip | {"name": "large_buffer", "leakage_mw": 50}


def shortcuts() -> bool:
    """The real models test the folding of blocks. The tiny ones spend most on attention, and test the interpolation."""
    llama, gemma = TINY | {"model_type": "llama"}, TINY | {"model_type": "gemma2", "sliding_window": 48}
    real = {name: case["config"] for name, case in cases().items()}
    trials = [
        *(
            (name, real[name], *others)
            for name, *others in (
                ("Gemma-3-1B", with_weight_buffer("16 MiB"), 600, 2, 1),
                ("SmolLM2-135M", "edge_npu", 1000, 2, 8),
                ("GPT-2", "eyeriss_like", 128, 2, 1),
                ("Qwen3-30B-A3B", "tpu_like", 64, 2, 4),
                ("Llama-3-70B", "tpu_like", 32768, 2, 1),
            )
        ),
        ("tiny llama", llama, "edge_npu", 8, 150, 4),
        ("tiny gemma2", gemma, "gemm_core", 20, 80, 4),
        ("tiny llama", llama, with_weight_buffer("32 KiB"), 2000, 100, 8),
        ("tiny llama", llama, "tpu_like", 200, 80, 4),
        ("tiny mixtral", llama | {"model_type": "mixtral"}, "digital_imc", 100, 50, 2),
    ]
    figures = ("first_token_cycles", "cycles_per_step", "energy_per_token_pj", "total_energy_pj")
    print(f"{'Model':15}{'Chip':14}{'Request':>14}{'Costed':>10}  {'  '.join(figures)}")
    worst = 0.0
    for name, config, chip, *request in trials:
        quick, exact = (zigzag_plus.run_llm(config, chip, *request, exact=exact) for exact in (False, True))
        errors = {figure: getattr(quick, figure) / getattr(exact, figure) - 1 for figure in figures}
        asked, costed = "{}+{} x{}".format(*request), f"{len(quick.decode.costed)} of {quick.decode.passes}"
        cells = "".join(f"{error:+{len(figure) + 2}.2%}" for figure, error in errors.items())
        print(f"{name:15}{quick.accelerator:14}{asked:>14}{costed:>10}{cells}", flush=True)
        worst = max(worst, *map(abs, errors.values()))
    print(f"The largest error is {worst:.2%}.")
    return worst < 0.01


def timing() -> bool:
    slowest = 0.0
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(cases()["Llama-3-70B"]["config"]))
        # Compiles the search, if this is its first run.
        zigzag_plus.run("small_cnn", "tpu_like")
        for chip in ("tpu_like", "edge_npu"):
            for prompt, new in ((32768, 1024), (1, 32768)):
                request = ["--accelerator", chip, "--prompt-tokens", str(prompt), "--new-tokens", str(new)]
                start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
                subprocess.run(
                    [sys.executable, "-m", "zigzag_plus", "llm", folder, *request], capture_output=True, check=True
                )
                seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
                cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
                print(f"Llama-3-70B on {chip}, {prompt:,} + {new:,} tokens: {seconds:.1f} s, and {cpu:.1f} s of CPU")
                slowest = max(slowest, seconds)
    return slowest < 10


PARTS = {"weights": weights, "macs": macs, "shortcuts": shortcuts, "time": timing}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"{', '.join(unknown)}: no such part. Give any of: {', '.join(PARTS)}")
    failed = [part for part in sys.argv[1:] or PARTS if not PARTS[part]()]
    sys.exit(f"Missed: {', '.join(failed)}" if failed else 0)
