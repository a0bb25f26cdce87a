"""How long a network's plan is improved, and how near to the best it must be. Work is counted in search steps."""

from dataclasses import dataclass
from typing import NamedTuple

from zigzag_plus.network.deepening import PLACED, RELAXED, THOROUGH, Depth
from zigzag_plus.network.fusion.shortlist import Breadth
from zigzag_plus.network.schedule import Schedule

SMALL_NETWORK = 12


class FusionEffort(NamedTuple):
    """How hard the fused segments are searched."""

    gap: float
    """The gap in a weighted sum that will do."""
    breadth: Breadth
    tile_steps: int
    """The budget for one search of one tile."""
    wide_gap: float = 0.015
    steps_if_wide: int = 30_000_000
    """A weighted sum gets at least so many while its gap is above the `wide_gap`."""


@dataclass(frozen=True)
class Effort:
    """The budgets and tolerances for one size of network."""

    steps: int
    """The least budget of search steps for improving a plan. It is raised to what the layers took alone."""
    layer_steps: int
    """The least budget for one search of one layer."""
    placement_gap: float
    """The gap in a weighted sum that will do."""
    product_gap: float
    """The gap in the energy-delay product that will do."""
    depths: tuple[Depth, Depth]
    """When searches are repeated: those of relaxed problems, and those of options."""
    fusion: FusionEffort


EXACT = Effort(
    steps=8_000_000,
    layer_steps=1_000_000,
    placement_gap=1e-12,
    product_gap=1e-9,
    depths=(THOROUGH, THOROUGH),
    fusion=FusionEffort(gap=1e-3, breadth=Breadth(most=6, margin=0.05, climbs=2), tile_steps=200_000),
)
USUAL = Effort(
    steps=3_000_000,
    layer_steps=400_000,
    placement_gap=0.001,
    product_gap=0.01,
    depths=(RELAXED, PLACED),
    fusion=FusionEffort(gap=0.005, breadth=Breadth(most=2, margin=0.01), tile_steps=100_000),
)


def effort_for(schedule: Schedule) -> Effort:
    return EXACT if len(schedule.steps) <= SMALL_NETWORK else USUAL
