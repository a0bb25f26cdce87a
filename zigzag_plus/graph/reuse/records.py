"""What a `ComputeContext` reports."""

from dataclasses import asdict, dataclass
from typing import Literal

from zigzag_plus.core.buffers.summary import MemoryPlan

__all__ = ["ComputeEvent", "InPlaceReuse", "MemoryPlan"]

Kind = Literal["equal", "greater"]


@dataclass(frozen=True)
class InPlaceReuse:
    """An output of a node is written over one of its inputs, whose buffer is of `equal` or `greater` size."""

    output_index: int
    input_index: int
    kind: Kind


@dataclass(frozen=True)
class ComputeEvent:
    """One decision. `name` is the output that is made `inplace` or as a `view`, or the value that is released."""

    action: Literal["inplace", "view", "release", "release_shape_tag"]
    node_index: int
    name: str
    output_index: int = -1
    input_index: int = -1
    kind: Kind | None = None

    def as_dict(self) -> dict[str, int | str | None]:
        return asdict(self)
