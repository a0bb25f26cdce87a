"""The structure of a decoder-only language model, whatever family its configuration comes from."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Activation = Literal["silu", "gelu", "gelu_tanh", "relu"]


class Block(NamedTuple):
    """What can differ between the blocks of one model."""

    window: int | None
    """How many positions a token attends to, its own included. None is all of them."""
    has_experts: bool


@dataclass(frozen=True)
class Experts:
    """A mixture of `count` feed-forward networks of width `inner`, of which each token takes `chosen`."""

    count: int
    chosen: int
    inner: int
    shared_inner: int = 0
    """The width of an expert that every token takes, if there is one."""


class Quantization(NamedTuple):
    """How the weights of the blocks' projections are stored."""

    element_type: str
    group: int | None
    """How many weights of a column share a scale. None is the whole column."""


@dataclass(frozen=True)
class Decoder:
    """The sizes and the form of a decoder: an embedding, blocks of attention and feed-forward, and the logits."""

    vocabulary: int
    width: int
    inner: int
    heads: int
    kv_heads: int
    head_size: int
    blocks: tuple[Block, ...]
    positions: int
    """The longest context that it was made for."""
    rotary_size: int
    """How much of a head is rotated. With 0, a learned embedding of the position is added instead."""
    activation: Activation
    element_type: str
    biases: frozenset[str]
    """The projections that have one: `qkv`, `output`, `feed_forward` and `logits`."""
    experts: Experts | None
    quantization: Quantization | None
    ties_embeddings: bool
    scales_embeddings: bool
    has_layer_norm: bool
    """Whether its norms subtract the mean and add a bias, which an RMS norm does not."""
    norms_heads: bool
    """Whether each head of the queries and keys is normalised."""
    norms_results: bool
    """Whether attention and feed-forward are each followed by a norm too."""
    is_gated: bool
    is_parallel: bool
    """Whether attention and feed-forward read the same input, side by side."""
    fuses_projections: bool
    """Whether one product makes queries, keys and values, and one the gate and what it gates."""
    score_cap: float | None
    logit_cap: float | None
