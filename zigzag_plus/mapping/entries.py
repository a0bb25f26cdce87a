"""The entries of a mapping file of any generation, before they meet an accelerator."""

from zigzag_plus.core.document import Document
from zigzag_plus.core.fields import optional_keys
from zigzag_plus.core.file_kinds import is_accelerator, is_workload
from zigzag_plus.core.keys import KeySorter, OtherKeys, Vocabulary
from zigzag_plus.mapping.schema import CutsSection, EntrySection, LinksSection, PrecisionSection

_ONE_CORE = "Every layer runs on the one core."
_OPERANDS_ONLY = OtherKeys(closed=True)
VOCABULARY: Vocabulary = {
    EntrySection: OtherKeys(
        unmodelled={
            "core_allocation": _ONE_CORE,
            "core_allocation_is_fixed": _ONE_CORE,
            "inter_core_tiling": _ONE_CORE,
            "intra_core_tiling": "Tiles are searched; `temporal_ordering` can fix them.",
            "layer_dimension_names": "Loops keep their usual names.",
            "kernel": "A layer's cost follows from its mapping.",
        }
    ),
    CutsSection: _OPERANDS_ONLY,
    LinksSection: _OPERANDS_ONLY,
    PrecisionSection: _OPERANDS_ONLY,
}
# Without the keys at fault, an entry's other keys can still be checked.
_DISPENSABLE = optional_keys(EntrySection)


def read_entries(document: Document) -> dict[int, EntrySection]:
    """The entries by position. Mistakes are recorded in `document`."""
    if is_accelerator(document.data):
        document.error((), "this is an accelerator, not a mapping file. Give it as the accelerator.")
        raise document.refusal()
    _unwrap(document)
    if not isinstance(document.data, list):
        document.error((), "not a mapping file. Give a list of entries, each starting with `- name:`.")
        raise document.refusal()
    if is_workload(document.data):
        document.error((), "this is a workload, not a mapping file. Give it as the model.")
        raise document.refusal()
    sorter = KeySorter(document, EntrySection, VOCABULARY)
    sections: dict[int, EntrySection] = {}
    positions: dict[str, int] = {}
    for position, value in enumerate(document.data):
        sorter.sort(value, (position,))
        has_ordering = isinstance(value, dict) and "temporal_ordering" in value
        document.salvage(EntrySection, value, (position,), _DISPENSABLE)
        if has_ordering and "temporal_ordering" not in value:
            value.pop("memory_cuts", None)
        if section := document.parse(EntrySection, value, (position,)):
            sections[position] = section
            if (first := positions.setdefault(section.name, position)) != position:
                message = f"`{section.name}` has an entry at {document.location((first,))} too. Keep one."
                document.error((position, "name"), message, "MAP002")
    defaults = [position for name, position in positions.items() if name.lower() == "default"]
    if defaults and "default" not in positions:
        sections[defaults[0]] = sections[defaults[0]].model_copy(update={"name": "default"})
    return sections


def _unwrap(document: Document) -> None:
    """Stream keeps the list under `layers`, and people leave out the dash of a single entry."""
    data = document.data
    if not isinstance(data, dict):
        return
    if isinstance(data.get("layers"), list):
        for key in [key for key in data if key != "layers"]:
            document.note("FILE003", (key,), "not modelled, so it is ignored. Only the entries of `layers` are read.")
        document.data = data["layers"]
        document.moved({(): ("layers",)})
    elif "name" in data and data.keys() & _DISPENSABLE.keys() and not is_workload([data]):
        if any(place == ("name",) for place, _ in document.repeats):
            return
        document.data = [data]
        document.moved({(0,): ()})
