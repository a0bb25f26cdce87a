"""The workload graph of a workload file."""

from dataclasses import asdict

from zigzag_plus.workload.graph import Workload, WorkloadNode
from zigzag_plus.workload.reader import WorkloadEntry


def workload_of(entries: list[WorkloadEntry]) -> Workload:
    positions = {entry.id: position for position, entry in enumerate(entries)}
    nodes = [
        WorkloadNode(entry.name, entry.operator_type, entry.nest, tuple(asdict(entry.precision).items()))
        for entry in entries
    ]
    edges = [(positions[source], positions[entry.id]) for entry in entries for source in entry.sources.values()]
    return Workload.build(nodes, edges)
