"""Chooses the prices of a cycle at which to plan, so as to find the least energy times latency."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, isclose

from zigzag_plus.network.residency.effort import EXACT
from zigzag_plus.network.residency.options import Placement
from zigzag_plus.network.residency.pricing import Price
from zigzag_plus.network.residency.probing import Probe, Prober
from zigzag_plus.network.residency.product_bound import least_product

MOST_PRICES = 24


def search_product(prober: Prober, alone: Placement, known: float) -> float:
    """Raises the bound `known`. The least product lies on the convex hull of all plans, where a blend is least too."""
    least_energy = prober.probe(Price(1.0, 0.0, rough=True)).limit.bound
    least_latency = prober.probe(Price(0.0, 1.0, rough=True)).limit.bound
    if least_energy == inf:
        return known
    price: Price | None = _balanced(least_energy or alone.energy_pj, least_latency or alone.latency_cycles)
    spent = prober.workshop.steps
    while price:
        before = prober.workshop.steps
        prober.probe(price)
        bound, corner = least_product([probe.limit for probe in prober.probes])
        known, best = max(known, bound), prober.best
        closes = best is not None and best.energy_pj * best.latency_cycles <= known * (1 + prober.effort.product_gap)
        is_affordable = 2 * prober.workshop.steps - before - spent <= prober.allowance
        if closes or not is_affordable or len(prober.probes) >= MOST_PRICES:
            break
        price = _next_price(prober, [prober.probes[number] for number in corner])
    return known


def _next_price(prober: Prober, corner: Sequence[Probe]) -> Price | None:
    """That at which the best plan is balanced; else what can cut off the corner that sets the bound."""
    prices = [_balanced(prober.best.energy_pj, prober.best.latency_cycles)] if prober.best else []
    ends = [probe.placement for probe in corner if probe.placement]
    if prober.effort is EXACT and len(ends) == 2:
        prices += [replace(probe.pricing.price, rough=False) for probe in corner]
        energy, latency = ends[0].energy_pj - ends[1].energy_pj, ends[1].latency_cycles - ends[0].latency_cycles
        prices += [Price(1.0, energy / latency)] if energy * latency > 0 else []
    tried = [probe.pricing.price for probe in prober.probes if not probe.pricing.price.rough]
    alike = 10 * prober.effort.product_gap
    for price in prices:
        if not any(price.energy == old.energy and isclose(price.latency, old.latency, rel_tol=alike) for old in tried):
            return price
    return None


def _balanced(energy: float, latency: float) -> Price:
    """At these totals, the blend falls and rises as the product does."""
    return Price(1.0, energy / latency)
