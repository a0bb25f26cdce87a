"""The search's best record, as a mapping that people can read."""

from itertools import groupby, pairwise
from math import prod

from zigzag_plus.cost.encoding import Encoding
from zigzag_plus.cost.kernels.records import Record
from zigzag_plus.cost.kernels.score import score
from zigzag_plus.hardware.accelerator import Unrolling
from zigzag_plus.mapping.constraints import Constraints
from zigzag_plus.mapping.mapping import FlatMapping
from zigzag_plus.search.space import even_groups


def best_mapping(encoding: Encoding, constraints: Constraints, search: Record) -> FlatMapping:
    best, names = search["best"], list(encoding.loops)
    count = int(best["temporal_count"])
    temporal = tuple((names[loop], int(factor)) for loop, factor in best["temporal"][:count].tolist())
    entries = best["entries"][:count].tolist() if constraints.ordering else [0] * count
    cuts = _cuts(encoding, constraints, temporal, best["cuts"].tolist(), entries)
    mapping = FlatMapping(
        spatial=_spatial(encoding, constraints, search),
        temporal=temporal,
        cuts=tuple((operand, tuple(cuts[level] for level in levels)) for operand, levels in encoding.levels.items()),
        links=constraints.links,
    )
    return _join_factors(mapping if constraints.ordering else _gather_loops(encoding, mapping), entries)


def _spatial(encoding: Encoding, constraints: Constraints, search: Record) -> Unrolling:
    given, unrolling = dict(constraints.spatial), []
    for axis, row in zip(encoding.axes, search["best_factors"].tolist(), strict=False):
        order = dict.fromkeys([*(loop for loop, _ in given.get(axis, ())), *encoding.loops])
        factors = [(loop, int(row[encoding.loops[loop]])) for loop in order]
        unrolling.append((axis, tuple((loop, factor) for loop, factor in factors if factor > 1)))
    return tuple(unrolling)


def _cuts(
    encoding: Encoding,
    constraints: Constraints,
    temporal: tuple[tuple[str, int], ...],
    cuts: list[int],
    entries: list[int],
) -> list[int]:
    """Each level's cut: as it was given, or else moved up past reusing loops as far as `even` lets it."""
    given, stays = dict(constraints.cuts), encoding.model["levels"]["stays"]
    for operand in encoding.layer.einsum.operands:
        for position, level in enumerate(encoding.levels[operand.name][:-1]):
            if operand.name in given:
                cuts[level] = sum(entry < given[operand.name][position] for entry in entries)
                continue
            if position:
                cuts[level] = max(cuts[level], cuts[level - 1])
            while not stays[level] and cuts[level] < len(temporal) and temporal[cuts[level]][0] not in operand.ranks:
                cuts[level] += 1
    groups = even_groups(encoding.hierarchy, constraints)
    for _ in groups:
        for group in groups:
            for level in group:
                cuts[level] = min(cuts[other] for other in group)
        for levels in encoding.levels.values():
            for level in reversed(levels[:-1]):
                cuts[level] = min(cuts[level], cuts[level + 1])
    return cuts


def _gather_loops(encoding: Encoding, mapping: FlatMapping) -> FlatMapping:
    """Between two cuts, bring each loop's factors together, wherever that changes no figure."""

    def figures(candidate: FlatMapping) -> tuple[float, float, bool]:
        encoding.set_mapping(candidate)
        score(encoding.model)
        return encoding.model["energy"], encoding.model["latency"], encoding.model["fits"]

    for start, end in pairwise(sorted({0, *(cut for _, cuts in mapping.cuts for cut in cuts)})):
        segment = mapping.temporal[start:end]
        names = [loop for loop, _ in segment]
        if len(list(groupby(names))) == len(set(names)):
            continue
        expected = figures(mapping)
        for order in (names, list(dict.fromkeys(reversed(names)))[::-1]):
            gathered = tuple(step for loop in dict.fromkeys(order) for step in segment if step[0] == loop)
            candidate = mapping._replace(temporal=mapping.temporal[:start] + gathered + mapping.temporal[end:])
            if figures(candidate) == expected:
                mapping = candidate
                break
    return mapping


def _join_factors(mapping: FlatMapping, entries: list[int]) -> FlatMapping:
    """Make one loop of neighbouring factors, unless a cut or the required order parts them."""
    places = {cut for _, cuts in mapping.cuts for cut in cuts}
    steps = list(zip((loop for loop, _ in mapping.temporal), entries, strict=True))
    starts = [at for at, step in enumerate(steps) if at == 0 or at in places or step != steps[at - 1]]
    return mapping._replace(
        temporal=tuple(
            (steps[start][0], prod(size for _, size in mapping.temporal[start:end]))
            for start, end in pairwise([*starts, len(steps)])
        ),
        cuts=tuple((operand, tuple(sum(at < cut for at in starts) for cut in cuts)) for operand, cuts in mapping.cuts),
    )
