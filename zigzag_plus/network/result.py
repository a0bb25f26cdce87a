"""The result of a run, and its plain form."""

from dataclasses import asdict, dataclass, field
from math import fsum
from typing import Any

from zigzag_plus.core.diagnostics import Diagnostic
from zigzag_plus.hardware.accelerator import Accelerator
from zigzag_plus.network.layer_result import LayerResult, MappedLayer, UnsupportedNode
from zigzag_plus.search.problem import Objective

SCHEMA_VERSION = 1


@dataclass(frozen=True)
class Totals:
    """`partial` tells that some nodes are not costed, so that the true figures are higher."""

    macs: int
    energy_pj: float
    latency_cycles: float
    partial: bool


@dataclass(frozen=True)
class Result:
    """Users may rely on `to_dict()`, `totals` and `diagnostics`. Equal inputs give an equal result."""

    model: str
    hardware: Accelerator = field(repr=False)
    objective: Objective
    layers: tuple[LayerResult, ...] = field(repr=False)
    diagnostics: tuple[Diagnostic, ...]

    @property
    def mapped(self) -> list[MappedLayer]:
        return [layer for layer in self.layers if isinstance(layer, MappedLayer)]

    @property
    def unsupported(self) -> list[UnsupportedNode]:
        return [layer for layer in self.layers if isinstance(layer, UnsupportedNode)]

    @property
    def totals(self) -> Totals:
        """Layers run one after another, so their figures add."""
        mapped = self.mapped
        return Totals(
            macs=sum(layer.macs for layer in mapped),
            energy_pj=fsum(layer.cost.energy_pj for layer in mapped),
            latency_cycles=fsum(layer.cost.latency_cycles for layer in mapped),
            partial=len(mapped) < len(self.layers),
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        totals = asdict(self.totals)
        only_path = {key: totals[key] for key in ("macs", "energy_pj", "latency_cycles")}
        return {
            "schema_version": SCHEMA_VERSION,
            "model": self.model,
            "accelerator": self.hardware.name,
            "objective": self.objective,
            "totals": totals,
            "layers": [layer.to_dict() for layer in self.layers],
            "branches": [],
            "paths": {"best": dict(only_path), "worst": dict(only_path)},
            "memory_plan": None,
            "diagnostics": [asdict(diagnostic) for diagnostic in self.diagnostics],
        }
