"""One way to run a layer on an accelerator."""

from dataclasses import dataclass
from typing import Any

from zigzag_plus.hardware.accelerator import Unrolling

# Each operand of the layer with the memory operand that holds it.
Links = tuple[tuple[str, str], ...]
DEFAULT_LINKS: Links = (("O", "O"), ("W", "I2"), ("I", "I1"))
# Per operand and level, innermost first: how many temporal loops lie at or below that level.
Cuts = tuple[tuple[str, tuple[int, ...]], ...]


@dataclass(frozen=True)
class Mapping:
    """`temporal` is innermost first. An operand with fewer cuts than levels stays below the other levels."""

    spatial: Unrolling
    temporal: tuple[tuple[str, int], ...]
    cuts: Cuts
    links: Links = DEFAULT_LINKS

    def to_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = {
            "spatial": {axis: dict(loops) for axis, loops in self.spatial},
            "temporal": [list(loop) for loop in self.temporal],
            "cuts": {operand: list(cuts) for operand, cuts in self.cuts},
        }
        if dict(self.links) != dict(DEFAULT_LINKS):
            plain["memory_operand_links"] = dict(self.links)
        return plain

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> "Mapping":
        return cls(
            spatial=tuple((axis, tuple(loops.items())) for axis, loops in plain["spatial"].items()),
            temporal=tuple((loop, size) for loop, size in plain["temporal"]),
            cuts=tuple((operand, tuple(cuts)) for operand, cuts in plain["cuts"].items()),
            links=tuple(plain.get("memory_operand_links", dict(DEFAULT_LINKS)).items()),
        )
