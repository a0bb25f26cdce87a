"""One arm of an `If`, as the graph, the workload and the result all know it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Branch:
    """`parent` is the branch that the `If` stands in: 0 at the top, and always lower than `id`."""

    id: int
    parent: int
    if_name: str
    arm: Literal["then", "else"]
