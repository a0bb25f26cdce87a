"""The files of `run --out`."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.files import Content, write_files
from zigzag_plus.hardware.accelerator import Accelerator
from zigzag_plus.mapping.mapping import FlatMapping
from zigzag_plus.mapping.writer import mapping_file_text
from zigzag_plus.report.breakdown import Breakdown, cycles_of, energy_in
from zigzag_plus.report.text import csv_line
from zigzag_plus.report.trace import trace_json
from zigzag_plus.results import CostedLayer, FusedNode, LayerResult, MappedLayer, Result, UnsupportedNode
from zigzag_plus.results.result import RESULT_FILE, run_state

TRACE_FILE = "trace.json"
_FILES = (RESULT_FILE, "layers.csv", "mapping.yaml", TRACE_FILE, "report.html")
_NAMING = ("name", "op_type", "kind", "branch", "repeats")
_MAPPING = ("lower_bound", "gap", "network_gap", "bottleneck", "spatial_utilization", "utilization")


def check_folder(folder: Path, inputs: Collection[Path], names: Sequence[str] = _FILES) -> None:
    """Refuse a folder that cannot take these files, or in which one would replace an input. Nothing is made yet."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise ZigzagPlusError(f"--out {folder}: {nearest} is not a folder. Choose another path.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise ZigzagPlusError(f"--out {folder}: {nearest} is read-only. Choose a folder that you can write to.")
        # Resolved, as `new/../mapping.yaml` does not exist until `new` is made.
        for target in (folder.resolve() / name for name in names):
            if target.is_dir():
                raise ZigzagPlusError(f"--out {folder}: {target} is a folder. Remove it, or choose another path.")
            if target.exists() and any(target.samefile(path) for path in inputs):
                raise ZigzagPlusError(
                    f"--out {folder}: this would overwrite {folder / target.name}, an input of this run. "
                    "Choose another folder."
                )
    except (OSError, RuntimeError) as error:
        raise ZigzagPlusError(f"--out {folder}: cannot be used ({error}). Choose another path.") from None


def write_folder(result: Result, folder: Path, others: Mapping[Path, Content] | None = None) -> None:
    """Replace all of the files, and the `others` that belong to the same run, or none."""
    # Imported here, as `--json` needs no templates.
    from zigzag_plus.report.run_page import run_page

    texts = result_json(result), layers_csv(result), mapping_yaml(result), trace_json(result), run_page(result)
    write_files({**(others or {}), **{folder / name: text for name, text in zip(_FILES, texts, strict=True)}})


def result_json(result: Result) -> str:
    """ASCII only, so that it survives any terminal, and never with the NaN that JSON lacks."""
    return json.dumps(result.to_dict(), indent=2, allow_nan=False) + "\n"


def layers_csv(result: Result) -> str:
    """A row for each node, for spreadsheets."""
    run = Breakdown(result)
    columns = [*_NAMING, "macs", "ops"]
    columns += ["energy_pj"] if run.static_pj is None else ["total_energy_pj", "energy_pj", "static_energy_pj"]
    columns += ["latency_cycles", *_MAPPING, *run.causes, "mac_energy_pj", "op_energy_pj"]
    columns += [f"memory_{memory.name}_energy_pj" for memory in run.memories]
    columns += [f"added_{name}_energy_pj" for name in run.added_energy]
    columns += ["fused_into", "origins", "reason", "executed_macs", "segment"]
    rows = (_csv_row(run, layer) for layer in result.layers)
    return "".join([csv_line(columns), *(csv_line(row.get(column, "") for column in columns) for row in rows)])


def _csv_row(run: Breakdown, layer: LayerResult) -> dict[str, object]:
    """A layer's cells by column. An unsupported node has no figures, as 0 would be wrong."""
    row = {column: getattr(layer, column) for column in _NAMING} | {"origins": "; ".join(layer.origins)}
    if isinstance(layer, UnsupportedNode):
        return row | {"reason": layer.reason}
    cost = run.cost_of(layer)
    row |= {**cost._asdict(), "total_energy_pj": cost.total_energy_pj}
    row |= {"ops": layer.ops, "executed_macs": layer.executed_macs}
    if isinstance(layer, FusedNode):
        row["fused_into"] = layer.fused_into
    row["segment"] = run.segment_numbers.get(layer.fused_into if isinstance(layer, FusedNode) else layer.name, "")
    if isinstance(layer, CostedLayer):
        row |= dict.fromkeys(run.causes, 0.0) | cycles_of(layer)
        row |= {"bottleneck": layer.bottleneck, "mac_energy_pj": 0.0, "op_energy_pj": layer.energy.op_pj}
        row |= {f"memory_{each.name}_energy_pj": energy_in(each.name, layer) for each in run.memories}
        row |= {f"added_{name}_energy_pj": layer.energy.added_pj.get(name, 0.0) for name in run.added_energy}
    if isinstance(layer, MappedLayer):
        row |= {**vars(layer.search), **vars(layer.array), "mac_energy_pj": layer.energy.mac_pj}
    return row


def mapping_yaml(result: Result) -> str:
    """The mapping file that reproduces a result."""
    state = run_state(result)
    widths = {
        layer.name: {
            operand: bits
            for operand, bits in layer.workload.operand_precision.items()
            if layer.precision_source[operand] == "mapping"
        }
        for layer in result.mapped
    }
    return mapping_file_text(
        [(layer.name, _with_all_cuts(layer.mapping.to_mapping(), state.accelerator)) for layer in result.mapped],
        {**widths, "default": dict(state.default_bits)},
        state.pins,
    )


def _with_all_cuts(mapping: FlatMapping, accelerator: Accelerator) -> FlatMapping:
    """A file has a cut for every level, also for those above the memory in which the tensor stays."""
    counts = {operand: len(accelerator.levels(held)) for operand, held in mapping.links}
    cuts = tuple((operand, cuts + cuts[-1:] * (counts[operand] - len(cuts))) for operand, cuts in mapping.cuts)
    return mapping._replace(cuts=cuts)
