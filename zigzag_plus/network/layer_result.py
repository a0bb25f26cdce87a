"""What became of each node of the model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from zigzag_plus.cost.breakdown import LayerCost
from zigzag_plus.search.problem import Solution
from zigzag_plus.workload.entry import layer_to_entry
from zigzag_plus.workload.layer import Layer


@dataclass(frozen=True)
class MappedLayer:
    """A node on the array. `precision_source` has, for each width, where it came from.

    `layer` is one run, and `solution` has the cost of all `repeats` runs.
    """

    name: str
    op_type: str
    layer: Layer
    precision_source: Mapping[str, str]
    solution: Solution
    branch: int = 0
    repeats: int = 1

    @property
    def macs(self) -> int:
        return self.layer.nest.macs * self.repeats

    @property
    def cost(self) -> LayerCost:
        return self.solution.cost

    def to_dict(self) -> dict[str, Any]:
        cost = self.cost
        return {
            **_common_fields(self, "mapped", self.macs, cost.energy_pj, cost.latency_cycles),
            "workload": layer_to_entry(self.layer, self.op_type),
            "precision_source": dict(self.precision_source),
            "mapping": self.solution.mapping.to_dict(),
            "search": {"lower_bound": self.solution.lower_bound, "gap": self.solution.gap},
            "energy": {"mac_pj": cost.mac_energy_pj, "memory_pj": _energy_by_memory(cost)},
            "latency": asdict(cost.latency),
            "bottleneck": cost.bottleneck,
            "array": {"spatial_utilization": cost.spatial_utilization, "utilization": cost.utilization},
            "traffic": [asdict(flow) for flow in cost.traffic],
            "tiles": [asdict(tile) for tile in cost.tiles],
            "memory_fill": [asdict(fill) for fill in cost.memory_fill],
        }


@dataclass(frozen=True)
class UnsupportedNode:
    """A node that is left out of the totals."""

    name: str
    op_type: str
    reason: str
    may_hold_macs: bool
    branch: int = 0
    repeats: int = 1

    def to_dict(self) -> dict[str, Any]:
        return {
            **_common_fields(self, "unsupported"),
            "reason": self.reason,
            "may_hold_macs": self.may_hold_macs,
        }


@dataclass(frozen=True)
class FreeNode:
    """A node that does no work."""

    name: str
    op_type: str
    branch: int = 0
    repeats: int = 1

    def to_dict(self) -> dict[str, Any]:
        return _common_fields(self, "free")


LayerResult = MappedLayer | UnsupportedNode | FreeNode


def _common_fields(
    layer: LayerResult, kind: str, macs: int = 0, energy_pj: float = 0.0, latency_cycles: float = 0.0
) -> dict[str, Any]:
    return {
        "name": layer.name,
        "op_type": layer.op_type,
        "kind": kind,
        "branch": layer.branch,
        "repeats": layer.repeats,
        "macs": macs,
        "energy_pj": energy_pj,
        "latency_cycles": latency_cycles,
    }


def _energy_by_memory(cost: LayerCost) -> dict[str, dict[str, dict[str, float]]]:
    """Keyed by memory, then operand, then direction."""
    energy: dict[str, dict[str, dict[str, float]]] = {}
    for flow in cost.traffic:
        directions = energy.setdefault(flow.memory, {}).setdefault(flow.operand, {})
        directions[flow.direction] = directions.get(flow.direction, 0.0) + flow.energy_pj
    return energy
