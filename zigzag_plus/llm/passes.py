"""What is asked of a language model, the passes that this takes, and what one pass costs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from zigzag_plus.core.errors import Diagnostic
from zigzag_plus.workload.arguments import whole_number

MOST_TOKENS = 2**24
MOST_BATCH = 2**16


@dataclass(frozen=True)
class Request:
    """`batch` sequences, each of which reads `prompt_tokens` and then generates `new_tokens`."""

    prompt_tokens: int
    new_tokens: int
    batch: int = 1

    def __post_init__(self) -> None:
        for name, most in (("prompt_tokens", MOST_TOKENS), ("new_tokens", MOST_TOKENS), ("batch", MOST_BATCH)):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), 1, most))

    @property
    def context(self) -> int:
        return self.prompt_tokens + self.new_tokens


class Pass(NamedTuple):
    """One run of the model: each of `batch` sequences takes in `tokens`, after those that are `cached`."""

    batch: int
    tokens: int
    cached: int

    def __str__(self) -> str:
        return f"{self.tokens:,} new and {self.cached:,} cached tokens, in a batch of {self.batch:,}"


class CacheSize(NamedTuple):
    """What a cache takes for each position of the whole batch, and the most positions that it keeps."""

    bytes_per_position: float
    window: int | None


@dataclass(frozen=True)
class PassCost:
    """The figures of one pass of the whole model. None of them depends on the clock."""

    macs: float
    energy_pj: float
    """Without leakage."""
    latency_cycles: float
    dram_traffic_bytes: float
    cycles_by_bottleneck: Mapping[str, float]
    attention_share: float
    """How much of the energy or the time, whichever is more, is spent outside the layers that have weights."""
    gap: float
    partial: bool
    weight_elements: int
    weight_bytes: int
    caches: tuple[CacheSize, ...]
    activation_bytes: int
    """The most that the activations take of the top memories at one step, without the caches."""
    precision: Mapping[str, tuple[int, ...]]
    """The widths in use, for `W`, `I` and `KV`."""
    diagnostics: tuple[Diagnostic, ...]
