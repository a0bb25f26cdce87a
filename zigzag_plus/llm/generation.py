"""The figures of a whole generation, from the costs of a few of its passes."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from math import ceil, fsum

from zigzag_plus.core.errors import Diagnostic
from zigzag_plus.core.text import format_bits
from zigzag_plus.hardware.accelerator import Accelerator
from zigzag_plus.llm.interpolation import costed_lengths, weights_of
from zigzag_plus.llm.models import LanguageModel
from zigzag_plus.llm.passes import Pass, PassCost, Request
from zigzag_plus.network.physical import physical_of
from zigzag_plus.results.llm import CostedPass, LlmFigures, LlmMemory, Phase

# The passes of a phase that were costed, by ascending length of the cache.
_Costs = Mapping[Pass, PassCost]


def generate(
    model: LanguageModel,
    request: Request,
    accelerator: Accelerator,
    cost_of: Callable[[Pass], PassCost],
    *,
    every_step: bool = False,
) -> LlmFigures:
    """Costs a request. `cost_of` is asked for each pass at most once, and only for those on a fixed ladder.

    The `accelerator` gives the clock, the leakage and the size of the top memories.
    """
    cost_of, prompt, batch = cache(cost_of), request.prompt_tokens, request.batch
    windows = [window for window in model.windows if window]
    # Once every window is full, all steps are alike.
    longest = max(windows) - 1 if None not in model.windows else request.context

    def steps(lengths: range) -> _Costs:
        def cost_at(length: int) -> PassCost:
            return cost_of(Pass(batch, 1, min(length, longest)))

        knees = lengths if every_step else [window - 1 for window in windows]
        return {Pass(batch, 1, length): cost for length, cost in costed_lengths(lengths, cost_at, knees).items()}

    whole_prompt = Pass(batch, prompt, 0)
    reading = steps(range(prompt)) if model.takes_one_token else {whole_prompt: cost_of(whole_prompt)}
    decoding = steps(range(prompt, prompt + max(request.new_tokens - 1, 1)))
    prefill, decode = _phase(reading, accelerator), _phase(decoding, accelerator)
    counted = (prefill, decode) if request.new_tokens > 1 else (prefill,)
    cycles = fsum(phase.latency_cycles for phase in counted)
    energy = fsum(phase.total_energy_pj for phase in counted)
    seconds = physical_of(accelerator, 0, energy, cycles, 0).latency_seconds
    costs, last = [*reading.values(), *decoding.values()], decoding[max(decoding)]
    memory = _memory(request, reading[max(reading)], last, accelerator)
    # Passes word the same finding with their own sizes.
    findings = {(each.code, each.location): each for cost in reversed(costs) for each in cost.diagnostics}
    return LlmFigures(
        first_token_seconds=prefill.latency_seconds,
        tokens_per_second=decode.tokens / decode.latency_seconds if decode.latency_seconds else None,
        energy_per_token_pj=decode.total_energy_pj / decode.tokens,
        first_token_cycles=prefill.latency_cycles,
        cycles_per_step=decode.latency_cycles / decode.passes,
        total_seconds=seconds,
        total_cycles=cycles,
        total_energy_pj=energy,
        power_w=energy * 1e-12 / seconds if seconds else None,
        clock_mhz=accelerator.clock_mhz,
        partial=any(cost.partial for cost in costs),
        weight_elements=last.weight_elements,
        precision=dict(last.precision),
        memory=memory,
        prefill=prefill,
        decode=decode,
        diagnostics=(*findings.values(), *_review(model, request, accelerator, memory)),
    )


def _phase(costs: _Costs, accelerator: Accelerator) -> Phase:
    weights = weights_of([one.cached for one in costs])

    def total(figure: Callable[[PassCost], float]) -> float:
        return fsum(weight * figure(cost) for weight, cost in zip(weights, costs.values(), strict=True))

    def with_leakage(cost: PassCost) -> float:
        return cost.energy_pj + accelerator.static_pj_per_cycle * cost.latency_cycles

    limited: dict[str, float] = {}
    for weight, cost in zip(weights, costs.values(), strict=True):
        for resource, cycles in cost.cycles_by_bottleneck.items():
            limited[resource] = limited.get(resource, 0.0) + weight * cycles
    ranked = sorted(limited, key=limited.__getitem__, reverse=True)
    first, passes = next(iter(costs)), round(fsum(weights))
    energy, latency = total(lambda cost: cost.energy_pj), total(lambda cost: cost.latency_cycles)
    physical = physical_of(accelerator, 0, energy, latency, latency)
    return Phase(
        passes=passes,
        tokens=passes * first.batch * first.tokens,
        macs=round(total(lambda cost: cost.macs)),
        energy_pj=energy,
        total_energy_pj=total(with_leakage),
        latency_cycles=latency,
        latency_seconds=physical.latency_seconds,
        power_w=physical.power_w,
        dram_traffic_bytes=total(lambda cost: cost.dram_traffic_bytes),
        bottleneck=ranked[0] if ranked else "array",
        bottleneck_shares={name: limited[name] / fsum(limited.values()) for name in ranked if limited[name]},
        costed=tuple(
            CostedPass(one.tokens, one.cached, with_leakage(cost), cost.latency_cycles, cost.gap)
            for one, cost in costs.items()
        ),
    )


def _memory(request: Request, prefill: PassCost, last: PassCost, accelerator: Accelerator) -> LlmMemory:
    def cache_bytes(positions: int) -> int:
        return ceil(fsum(each.bytes_per_position * min(positions, each.window or positions) for each in last.caches))

    weights, at_end = last.weight_bytes, cache_bytes(request.context)
    peak = weights + max(cache_bytes(request.prompt_tokens) + prefill.activation_bytes, at_end + last.activation_bytes)
    capacity = sum(top.size for top in accelerator.top_memories) // 8
    fits = peak <= capacity and 8 * weights <= accelerator.levels("I2")[-1].size
    return LlmMemory(weights, at_end, max(prefill.activation_bytes, last.activation_bytes), peak, capacity, fits)


def _review(
    model: LanguageModel, request: Request, accelerator: Accelerator, memory: LlmMemory
) -> Iterator[Diagnostic]:
    label = model.origin.label
    if not memory.fits:
        top = accelerator.levels("I2")[-1]
        peak, weights = (format_bits(8 * count) for count in (memory.peak_bytes, memory.weight_bytes))
        message = (
            f"the model needs {peak}, of which {weights} are weights, and `{top.name}` has {format_bits(top.size)}. "
            "The figures are those of a memory that is large enough. Enlarge it, or lower the precision."
        )
        yield Diagnostic("LLM001", "warning", accelerator.name, message)
    if model.positions and request.context > model.positions:
        message = (
            f"it is made for {model.positions:,} positions, and the prompt and the new tokens take "
            f"{request.context:,}. They are costed all the same."
        )
        yield Diagnostic("LLM002", "warning", label, message)
    if accelerator.clock_mhz is None:
        message = "it has no clock, so times are in cycles only. Give it `clock_mhz` for seconds and tokens a second."
        yield Diagnostic("LLM003", "info", accelerator.name, message)
    if request.new_tokens == 1:
        message = "the one new token comes from the prefill. The figures of decoding are those of the step after it."
        yield Diagnostic("LLM004", "info", label, message)
    if model.takes_one_token and request.prompt_tokens > 1:
        message = (
            "it takes one token at a time, so the prompt is read that way too. For a prefill in one pass, export it "
            "with an open length, or give its config.json."
        )
        yield Diagnostic("LLM005", "warning", label, message)
