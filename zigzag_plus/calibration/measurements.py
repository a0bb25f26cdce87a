"""Reads a file of measured layers, in YAML or JSON Lines, and turns each into the problem that `run` would solve."""

import json
import re
from collections.abc import Hashable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from zigzag_plus.core.document import Document
from zigzag_plus.core.errors import Diagnostic, ZigzagPlusError, unreadable
from zigzag_plus.core.fields import ACCEPTED, MAX_AMOUNT, Section, Text, parse_bits
from zigzag_plus.core.keys import OtherKeys
from zigzag_plus.core.quantities import comma_hint, split_list
from zigzag_plus.core.text import nearest, suggest
from zigzag_plus.core.yaml_tree import Tree, copy_tree, read_limited, read_tree
from zigzag_plus.hardware.paths import Data, PathResolver, set_value
from zigzag_plus.hardware.relative import MeasuredCycles, as_typed, parse_cycles
from zigzag_plus.pipeline.inner_keys import SCHEDULE
from zigzag_plus.pipeline.pipeline import Pipeline
from zigzag_plus.pipeline.stage import Context, Stage
from zigzag_plus.search.problem import NoMappingError, Problem

_KEYS_OF_A_RESULT = {"spatial": "spatial_mapping", "temporal": "temporal_ordering", "cuts": "memory_cuts"}
_PARTS = {"workload": "layer", "mapping": "mapping", "accelerator": "accelerator"}
MAX_CASES = 2000
_OTHER_NAMES_OF_CYCLES = ("rtl_cycles", "measured_cycles", "latency_cycles")


class Measurement(Section):
    name: Text | None = Field(None, description="the case's name in the report")
    layer: dict[str, Any] = Field(
        description="the layer that was measured: an entry of a workload file without its `id`, or the `workload` of "
        "a layer in a result"
    )
    mapping: dict[str, Any] | None = Field(
        None,
        description="how the layer was run: an entry of a mapping file without its `name`, or the `mapping` of a "
        "layer in a result. What it leaves open is searched",
    )
    accelerator: dict[str, Any] | None = Field(
        None,
        description="the values in which this case's hardware differs from the file, by their paths in its current "
        "form, as `memories.dram.size: 1 GiB`. An item of a list goes by its `name` or its position from "
        "0. A timing key that a case sets is not fitted",
    )
    cycles: MeasuredCycles = Field(
        description="the measured clock cycles, or a time such as `18.2 us`, which is counted at the case's clock"
    )


def measurements_schema() -> dict[str, Any]:
    """The JSON Schema of a file of measurements. Further keys are allowed, as the reader ignores them."""
    from zigzag_plus.core.json_schema import block_of, json_schema

    other_names = OtherKeys(renamed=dict.fromkeys(_OTHER_NAMES_OF_CYCLES, "cycles"))
    schema = json_schema("zigzag-plus measurements", list[Measurement], {Measurement: other_names})
    case = block_of(schema, Measurement)
    case["allOf"] = [{"anyOf": [{"required": [key]} for key in ("cycles", *_OTHER_NAMES_OF_CYCLES)]}]
    size = {"description": "`MEMORY_bits` is short for that memory's `size`, as `scratchpad_bits: 1048576`"}
    case |= {"patternProperties": {"_bits$": ACCEPTED[parse_bits] | size}, "additionalProperties": True}
    return schema


@dataclass(frozen=True)
class Case:
    """A measured layer, as a search problem with the cycles that it took.

    `changed` has the paths of the accelerator's values that the case sets for itself.
    """

    name: str | None
    location: str
    problem: Problem
    cycles: float
    changed: frozenset[str]

    @property
    def shape(self) -> Hashable:
        """What identifies the layer in cross-validation: its loop sizes, strides and dilations."""
        einsum = self.problem.layer.einsum
        windows = [window for operand in einsum.operands for window in operand.windows]
        steps = {(each.outer, each.stride, each.dilation) for each in windows if each.stride * each.dilation > 1}
        return frozenset(loop for loop in einsum.ranks if loop[1] > 1), frozenset(steps)


class _CaptureProblem(Stage):
    """Keeps the search problem that the pipeline makes of a case's one layer."""

    name = "capture"
    needs = (SCHEDULE,)
    problem: Problem | None = None

    def run(self, context: Context) -> None:
        self.problem = next(step.problem for step in context[SCHEDULE].steps if step.problem)


def load_cases(path: Path, accelerator: dict[str, Any], objective: str) -> tuple[list[Case], list[Diagnostic]]:
    """Read the cases for this accelerator file. Each kind of warning is given once, for the first case with it."""
    document, measurements = read_measurements(path, accelerator["memories"])
    capture, cases, warned = _CaptureProblem(), [], set()
    pipeline = Pipeline.default().insert_after("reuse", capture)
    for position, case in measurements.items():
        own, changed = _own_accelerator(document, position, case, accelerator)
        layer = {key: value for key, value in case.layer.items() if key != "operand_source"} | {"id": 0}
        try:
            result = pipeline.run(
                [layer], own, _mapping_file(case), objective, memory_plan=False, fusion=False, prefetch=False, jobs=1
            )
        except ZigzagPlusError as error:
            _record(document, position, error)
            continue
        try:
            cycles = _cycles(case, result.totals.clock_mhz)
        except ValueError as error:
            document.error((position, "cycles"), str(error))
            continue
        for finding in result.diagnostics:
            if _is_about_the_case(finding) and finding.code not in warned:
                warned.add(finding.code)
                (document.warn if finding.severity == "warning" else document.note)(
                    finding.code, (position,), finding.message
                )
        assert capture.problem is not None
        location = document.location((position,))
        cases.append(Case(case.name, location, capture.problem, cycles, changed))
    return cases, document.finish()


def _cycles(case: Measurement, clock_mhz: float | None) -> float:
    """The measured cycles. A time is counted at the case's own clock."""
    cycles = float(parse_cycles(as_typed(case.cycles), clock_mhz, MAX_AMOUNT))
    if cycles < 1:
        raise ValueError(f"`{cycles:g}` is less than a cycle. Give clock cycles, or a time with its unit, as `18 us`.")
    return cycles


def _is_about_the_case(finding: Diagnostic) -> bool:
    """False for a finding on the accelerator, which is reviewed once, or for advice on a measured mapping."""
    is_elsewhere = finding.location.startswith("accelerator") or finding.code.startswith(("HW", "MAP013"))
    return not is_elsewhere and (finding.severity == "warning" or finding.code.startswith("FILE"))


def _own_accelerator(document: Document, position: int, case: Measurement, data: Data) -> tuple[Data, frozenset[str]]:
    """A copy of the accelerator file with the case's changes, and the usual paths of the values that they set."""
    data, changed = deepcopy(data), set()
    for path, value in (case.accelerator or {}).items():
        place, paths = (position, "accelerator", path), PathResolver(data)
        if not (targets := paths.resolve(path)):
            document.error(place, paths.explain_unknown(path))
        elif value is None or targets[0].is_block:
            document.error(place, "give one value, with the whole path to it, such as `memories.dram.size: 1 GiB`.")
        else:
            for target in targets:
                set_value(data, target.place, value)
                changed.add(target.path)
    return data, frozenset(changed)


def _mapping_file(case: Measurement) -> list[dict[str, Any]] | None:
    if not case.mapping:
        return None
    entry = {_KEYS_OF_A_RESULT.get(key, key): value for key, value in case.mapping.items()}
    return [entry | {"name": "default"}]


def _record(document: Document, position: int, error: ZigzagPlusError) -> None:
    """Record a run's error at the case's line. The run saw Python data, and named `workload[0]['loop_sizes']`."""
    findings = [finding for finding in error.diagnostics if finding.severity == "error"]
    for finding in findings:
        part = _PARTS.get(finding.location.partition("[")[0], "layer")
        document.error((position, part, *re.findall(r"\['([^']*)'\]", finding.location)), finding.message, finding.code)
    if not findings:
        # The search's own text, without the place in Python data that the stage puts before it.
        document.error((position,), error.answer.reason if isinstance(error, NoMappingError) else str(error))


def read_measurements(path: Path, memories: Iterable[str]) -> tuple[Document, dict[int, Measurement]]:
    """The well-formed cases by position. The errors of the others are recorded in the document."""
    document = Document(
        _json_lines(path) if path.suffix.lower() in (".jsonl", ".ndjson") else read_tree(path), str(path)
    )
    if not isinstance(document.data, list) or not document.data:
        document.error((), "no measurements. Give a list of cases, each with `layer` and `cycles`.")
    elif len(document.data) > MAX_CASES:
        document.error((), f"more than {MAX_CASES:,} cases. A sample of them is enough for these few keys.")
    document.finish()
    sizes, ignored = {f"{memory}_bits": f"memories.{memory}.size" for memory in memories}, set[str]()
    cases = {}
    for position, case in enumerate(document.data):
        if isinstance(case, dict):
            _normalise_keys(document, position, case, sizes, ignored)
        if parsed := document.parse(Measurement, case, (position,)):
            cases[position] = parsed
    return document, cases


def _normalise_keys(
    document: Document, position: int, case: dict[str, Any], sizes: dict[str, str], ignored: set[str]
) -> None:
    """Rewrite the short forms, and drop the other columns that a log of measurements may have."""
    for key in [key for key in case if key not in Measurement.model_fields]:
        value, place = case.pop(key), (position, key)
        if key in _OTHER_NAMES_OF_CYCLES:
            if "cycles" in case:
                document.error(place, "the measured cycles are given twice. Keep one.")
            case["cycles"] = value
            document.moved({(position, "cycles"): place})
        elif key in sizes:
            changes = case["accelerator"] = case.get("accelerator") or {}
            if isinstance(changes, dict) and changes.setdefault(sizes[key], value) != value:
                document.error(place, "`accelerator` gives this size too. Keep one.")
        elif key.endswith("_bits") or key.startswith(("memories", "operational_array")):
            document.error(place, f"unknown key. {suggest(key, [*sizes, 'accelerator'])}")
        elif nearest(key, Measurement.model_fields.keys() - case.keys()):
            case[key] = value  # refused as a misspelling
        elif key not in ignored:
            ignored.add(key)
            document.note("FILE004", place, "unknown key, ignored in every case.")


def _json_hint(line: str, position: int) -> str:
    if line.lstrip().startswith(("```", "#", "//")):
        return "Remove this line: JSON Lines has no comments, and no Markdown fence."
    if line.lstrip().startswith("["):
        return "Write one whole case a line, or give a file that is one JSON list a name that ends in .json."
    if re.search(r",\s*[]}]?$", line[max(0, position - 12) : position + 1]):
        return "Remove the comma after the last item."
    return comma_hint(line[max(0, position - 12) : position + 12]) or "Write one whole case a line."


def _json_lines(path: Path) -> Tree:
    content = read_limited(path, "Give a sample of the measurements.")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise unreadable(path, f"not text ({error.reason}). Save it as plain UTF-8.") from None
    tree = Tree([])
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if line.strip():
            # JSON, too, reads `[8, 1,280]` as three numbers.
            bare = re.sub(r'"[^"\\]*(\\.[^"\\]*)*"', '""', line)
            items = (item for listed in re.findall(r"\[([^][{}]*)]", bare) for item in split_list(listed))
            if hint := next(filter(None, map(comma_hint, items)), ""):
                raise unreadable(f"{path}:{number}", f"a comma is ambiguous here. {hint} If not, put a space after it.")
            try:
                case = json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "too large or too deep")
                hint = _json_hint(line, getattr(error, "pos", 0))
                raise unreadable(f"{path}:{number}", f"not JSON ({cause}). {hint}") from None
            tree.lines[len(tree.data),] = number
            tree.data.append(copy_tree(case, f"{path}:{number}").data)
    return tree
