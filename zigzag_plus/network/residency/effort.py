"""How long a plan is improved, and how near to the best it must be."""

from dataclasses import dataclass

from zigzag_plus.network.schedule import Schedule


@dataclass(frozen=True)
class Effort:
    """The search steps for improving a plan, and for one layer, if the layers alone took few; the gaps that will do."""

    steps: int
    layer_steps: int
    placement_gap: float
    product_gap: float


SMALL_NETWORK = 12
EXACT = Effort(8_000_000, 1_000_000, 1e-12, 1e-9)
USUAL = Effort(3_000_000, 400_000, 0.001, 0.01)


def effort_for(schedule: Schedule) -> Effort:
    return EXACT if len(schedule.steps) <= SMALL_NETWORK else USUAL
