"""The answer to a sweep's limits in words, for the terminal and the page."""

from collections.abc import Iterator
from typing import NamedTuple

from zigzag_plus.core.text import format_energy, format_power, format_time, some_names
from zigzag_plus.report import text
from zigzag_plus.report.sweep_view import SweepView
from zigzag_plus.results.sweep import SweepAnswer, SweepDocument, SweepPoint
from zigzag_plus.sweep.limits import described, frugality, have_rates
from zigzag_plus.sweep.values import label_of

# The limits that another objective may meet on the same design.
_OBJECTIVE_FOR = {
    **dict.fromkeys(("latency", "rate", "first_token", "tokens_per_second"), "latency"),
    **dict.fromkeys(("energy", "energy_per_token"), "energy"),
}


class Choice(NamedTuple):
    """A design that answers the limits. `headline` is the figure for which it was chosen."""

    title: str
    headline: str
    name: str
    figures: list[str]
    settings: tuple[tuple[str, str], ...]
    reasons: list[str]


class Answer(NamedTuple):
    """The answer for one front, whose `label` is that of its scope."""

    label: str
    limits: list[str]
    verdict: str
    is_met: bool
    choices: list[Choice]
    remarks: list[str]


def answers_in_words(sweep: SweepView) -> Iterator[Answer]:
    """The view must hold all the points of each design that an answer names."""
    document = sweep.document
    points = {point.point: point for point in document.points}
    for answer in document.answers:
        count = len(document.models) if answer.model is None else 1
        designs = {title: [points[first + at] for at in range(count)] for title, first in answer.titled.items()}
        if answer.meeting and answer.smallest == answer.most_frugal:
            designs = {"Smallest and most frugal": designs["Smallest"]}
        sizes = (f"{name} = {label_of(value)}" for name, value in answer.sizes.items())
        yield Answer(
            ", ".join([answer.model or "All models together", *sizes]),
            list(_limits(document, answer.model)),
            _verdict(document, answer),
            bool(answer.meeting),
            [_choice(sweep, title, design) for title, design in designs.items()],
            list(_remarks(document, answer, designs.get("Nearest miss", []))),
        )


def _limits(document: SweepDocument, model: str | None) -> Iterator[str]:
    if not (inputs := document.inputs):
        return
    by_model = {
        name: list(described(own.get("limits", inputs.limits), own.get("rate", inputs.rate)))
        for name, own in inputs.models.items()
        if model in (name, None)
    }
    for words in dict.fromkeys(words for each in by_model.values() for words in each):
        models = [name for name, each in by_model.items() if words in each]
        yield words if len(models) == len(by_model) else f"{words} for {', '.join(models)}"


def _verdict(document: SweepDocument, answer: SweepAnswer) -> str:
    inputs = document.inputs
    among = " that the search ran" if inputs and inputs.search else " in the sample" if inputs and inputs.sample else ""
    so_far = "" if document.complete else " so far"
    if answer.meeting > 1:
        return f"{answer.meeting:,} designs{among} meet the limits{so_far}."
    return f"{'One' if answer.meeting else 'No'} design{among} meets the limits{so_far}."


def _choice(sweep: SweepView, title: str, design: list[SweepPoint]) -> Choice:
    first, has_several = design[0], len(design) > 1
    name = f"Points {first.point}-{design[-1].point}" if has_several else f"Point {first.point}"
    area = [] if first.area is None else [sweep.area.written(first.area)]
    figures = [f"{point.model}: " * has_several + words for point in design if (words := _figures(point))]
    if title.startswith("Smallest"):
        headline = area[0]
    elif title == "Nearest miss":
        headline = ", ".join(dict.fromkeys(each.limit for point in design for each in point.broken_limits))
        headline = f"Misses {headline.replace('_', ' ')}"
    else:
        headline = (format_power if have_rates(design) else format_energy)(frugality(design))
    reasons = [f"{point.model}: " * has_several + point.reason for point in design if point.reason]
    is_unsearched = first.energy_pj is None and first.reason
    settings = tuple((path, label_of(value)) for path, value in first.parameters.items())
    return Choice(title, headline, name, area + figures, settings, [first.reason or ""] if is_unsearched else reasons)


def _figures(point: SweepPoint) -> str:
    if point.energy_pj is None:
        return ""
    seconds, rate = point.latency_seconds, point.tokens_per_second
    figures = [
        f"{text.cycles(point.latency_cycles or 0)} cycles" if seconds is None else format_time(seconds),
        format_energy(point.total_energy_pj or point.energy_pj),
    ]
    if point.first_token_seconds is not None:
        figures = [f"first token in {format_time(point.first_token_seconds)}"]
        figures += [f"{text.number(rate)} tokens/s"] if rate else []
        figures += [f"{format_energy(point.energy_per_token_pj)} a token"] if point.energy_per_token_pj else []
    if point.power_w is not None:
        figures.append(format_power(point.power_w) + " on average" * (point.running_power_w is not None))
    return ", ".join(figures) + " (partial)" * bool(point.partial)


def _remarks(document: SweepDocument, answer: SweepAnswer, missing: list[SweepPoint]) -> Iterator[str]:
    if answer.model and len(document.models) > 1 and document.inputs and document.inputs.search:
        yield "The search aimed at all models together. A search of this one alone may find a better design."
    helping = {_OBJECTIVE_FOR.get(each.limit) for point in missing for each in point.broken_limits}
    if len(helping) == 1 and (objective := helping.pop()) and document.objective not in (objective, None):
        yield f"With `objective: {objective}`, the schedules would aim at that limit alone, and may come nearer."
    if free := free_remark(document):
        yield free


def free_remark(document: SweepDocument) -> str:
    """What to say of the free parameters, if there are any."""
    if not (free := [parameter.name for parameter in document.parameters if parameter.is_free]):
        return ""
    verb = "is free: its best value costs" if len(free) == 1 else "are free: their best values cost"
    return f"{some_names(free)} {verb} no area or energy here, which a real chip would pay."
