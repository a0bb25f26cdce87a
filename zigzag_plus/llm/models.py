"""A language model in a form that is small, can be pickled, needs no file, and gives the ONNX model of any pass."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from zigzag_plus.core.deferred import import_deferring
from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.graph.decoders.architecture import Decoder
from zigzag_plus.graph.decoders.config import read_config
from zigzag_plus.graph.decoders.routing import experts_used, rounding_of
from zigzag_plus.llm.passes import Pass
from zigzag_plus.workload.sources import Origin, find_model, is_config, is_workload, open_model

if TYPE_CHECKING:
    from zigzag_plus.graph.decoders.exports import ExportInputs
    from zigzag_plus.graph.portable import PortableModel

# Leaving out fewer blocks than this saves no time worth having.
_LEAST_FOLDED = 2


class CacheTensor(NamedTuple):
    """The keys or the values of some blocks: the `elements` of one position, and the most positions that are kept."""

    elements: int
    window: int | None


@dataclass(frozen=True)
class BoundPass:
    """The model and the bindings with which `run` costs one pass."""

    source: object
    caches: Mapping[str, CacheTensor]
    """By the name of a tensor that has the cache's width."""
    input_shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    input_values: Mapping[str, object] = field(default_factory=dict)
    copies: Mapping[str, int] = field(default_factory=dict)
    """For a block that also stands for equal ones, how many there are in all, by its name before the first dot."""


@dataclass(frozen=True)
class ConfiguredModel:
    """A model that is built from its `config.json`, anew for each pass."""

    origin: Origin
    decoder: Decoder
    takes_one_token = False

    @property
    def positions(self) -> int | None:
        """The longest context that it was made for."""
        return self.decoder.positions

    @property
    def windows(self) -> set[int | None]:
        return {block.window for block in self.decoder.blocks}

    def bind(self, one: Pass, *, every_block: bool = False) -> BoundPass:
        """Unless it has `every_block`, one block of each kind stands for those between the first and the last."""
        _import_onnx()
        from zigzag_plus.graph.decoders.building import build_decoder

        decoder = self.decoder
        copies = self._folded(one)
        if every_block or len(decoder.blocks) - len(copies) < _LEAST_FOLDED:
            copies = dict.fromkeys(range(len(decoder.blocks)), 1)
        elements = one.batch * decoder.kv_heads * decoder.head_size
        caches = {
            f"layer{number}.present_{kind}": CacheTensor(count * elements, decoder.blocks[number].window)
            for number, count in copies.items()
            for kind in ("key", "value")
        }
        repeated = {f"layer{number}": count for number, count in copies.items() if count > 1}
        return BoundPass(build_decoder(decoder, self.origin.name, one, copies), caches, copies=repeated)

    def _folded(self, one: Pass) -> dict[int, int]:
        """By the number of each block that is costed, how many it stands for.

        The first and the last stand for themselves, as what runs beside them can change their plans.
        """
        blocks, experts = self.decoder.blocks, self.decoder.experts
        first_of_kind: dict[object, int] = {}
        copies = Counter({0: 1})
        for number, block in enumerate(blocks[1:-1], start=1):
            used = None
            if experts and block.has_experts:
                rounding = rounding_of(number, len(blocks))
                used = experts_used(experts.count, experts.chosen, one.batch * one.tokens, rounding)
            window = block.window if block.window and block.window <= one.cached + one.tokens else None
            copies[first_of_kind.setdefault((window, used), number)] += 1
        return dict(copies) | {len(blocks) - 1: 1}


@dataclass(frozen=True)
class ExportedModel:
    """An ONNX export with a cache, without the data of its weights."""

    origin: Origin
    model: "PortableModel"
    inputs: "ExportInputs"
    positions = None

    @property
    def takes_one_token(self) -> bool:
        return self.inputs.takes_one_token

    @property
    def windows(self) -> set[int | None]:
        """Its cache keeps every position, whatever its attention reads."""
        return {None}

    def bind(self, one: Pass, *, every_block: bool = False) -> BoundPass:
        """An export is always costed with every block."""
        if (fixed := self.inputs.fixed_batch) not in (None, one.batch):
            raise ZigzagPlusError(
                f"{self.origin.label}: it was exported for a batch of {fixed}. Give --batch {fixed}, or export it "
                "with an open batch size."
            )
        inputs = self.inputs
        caches = {name: CacheTensor(inputs.elements_per_position(name, one.batch), None) for name in inputs.caches}
        return BoundPass(self.model.open(), caches, *inputs.bound(*one))


LanguageModel = ConfiguredModel | ExportedModel


def open_language_model(model: object, dims: Mapping[str, int] | None = None, label: str = "") -> LanguageModel:
    """Reads a model that is given as to `run`. `dims` binds what an export leaves open besides its lengths."""
    source, origin = find_model(model)
    origin = Origin(origin.name, label or origin.label)
    if is_workload(source):
        raise ZigzagPlusError(
            f"{origin.label}: a workload file has no cache that grows. Give a config.json, or an ONNX export."
        )
    if is_config(source):
        if dims:
            raise ZigzagPlusError(
                f"{origin.label}: its sizes follow from --prompt-tokens, --new-tokens and --batch. Leave --dim out."
            )
        return ConfiguredModel(origin, read_config(source, origin.label))
    _import_onnx()
    from zigzag_plus.graph.decoders.exports import drop_weights, find_inputs
    from zigzag_plus.graph.portable import PortableModel

    opened = open_model(source, origin.label)
    inputs = find_inputs(opened, dims or {}, origin.label)
    drop_weights(opened)
    portable = PortableModel.of(opened)
    assert portable is not None
    return ExportedModel(origin, PortableModel(portable.content, {}), inputs)


def _import_onnx() -> None:
    """Without SymPy, which a model of fixed sizes does not need."""
    import_deferring("onnx_ir", "sympy", "onnx_ir._symbolic_shapes")
