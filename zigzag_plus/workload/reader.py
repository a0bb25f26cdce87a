"""Reads a workload file, which is a list of einsums, and makes its workload graph."""

from dataclasses import asdict, dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from math import prod

from zigzag_plus.core.document import Document
from zigzag_plus.core.errors import Diagnostic
from zigzag_plus.core.examples import is_accelerator
from zigzag_plus.core.fields import parse_whole
from zigzag_plus.core.keys import KeySorter
from zigzag_plus.workload.einsum import Einsum, Operand
from zigzag_plus.workload.entry import build_layer
from zigzag_plus.workload.graph import Workload, with_unique_names
from zigzag_plus.workload.layer import Precision
from zigzag_plus.workload.node import WorkloadNode
from zigzag_plus.workload.schema import MAX_ID, VOCABULARY, EntrySection
from zigzag_plus.workload.tensors import IRREGULAR, Access, Role, Tensor, View, ViewAxis, operand_view, view_of

_LAYER_KEYS = frozenset(EntrySection.model_fields) - {"name", "operand_precision"}
# With these in place of values at fault, the rest of an entry is still checked.
_PLACEHOLDERS = {
    "name": None,
    "operator_type": "Conv",
    "operand_precision": {"W": 8, "I": 8, "O": 16, "O_final": 8},
    "operand_source": None,
}


@dataclass(frozen=True)
class WorkloadEntry:
    """One layer of a workload file. `sources` has the id of the entry that produces `W` or `I`, if another does."""

    id: int
    name: str
    operator_type: str
    einsum: Einsum
    precision: Precision
    sources: dict[str, int] = field(hash=False)
    location: str


def load_workload_entries(source: object) -> tuple[list[WorkloadEntry], list[Diagnostic]]:
    """The entries of a file, a bundled example or a list, in their order there, and the warnings about them."""
    document = Document.open(source, "inputs", "workload")
    if is_accelerator(document.data):
        message = (
            "this is an accelerator, not a model. Give it as the accelerator; "
            "`zigzag-plus describe` checks it by itself, and gives its peak figures."
        )
        document.error((), message)
        raise document.as_error()
    if not isinstance(document.data, list) or not document.data:
        document.error((), "not a workload. Give a list of layers, each starting with `- id:`.")
        raise document.as_error()
    if all(isinstance(value, dict) and "name" in value and not value.keys() & _LAYER_KEYS for value in document.data):
        document.error((), "no entry has an `id` or an `equation`. If this is a mapping file, give it as the mapping.")
        raise document.as_error()
    sorter = KeySorter(document, EntrySection, VOCABULARY)
    for position, value in enumerate(document.data):
        sorter.sort(value, (position,))
        _split_loops(document, position, value)
    entries = {
        position: entry for position, value in enumerate(document.data) if (entry := _entry(document, position, value))
    }
    _check_distinct(document, entries)
    _check_sources(document, entries)
    return list(entries.values()), document.finish()


def _split_loops(document: Document, position: int, value: object) -> None:
    """An older form has each loop with its size."""
    if not isinstance(value, dict) or "loop_dim_size" not in value:
        return
    sizes, place = value.pop("loop_dim_size"), (position, "loop_dim_size")
    if value.keys() & {"loop_dims", "loop_sizes"}:
        document.error(place, "`loop_dims` and `loop_sizes` say this too. Keep one of the two forms.")
        return
    is_block = isinstance(sizes, dict)
    value.update(loop_dims=list(sizes) if is_block else None, loop_sizes=list(sizes.values()) if is_block else None)
    document.moved({(position, "loop_dims"): place, (position, "loop_sizes"): place})
    if not is_block:
        document.error(place, "not a block of keys. Write each loop with its size, such as {K: 64, C: 3}.")
        document.settle(place)


def _entry(document: Document, position: int, value: object) -> WorkloadEntry | None:
    document.salvage(EntrySection, value, (position,), _PLACEHOLDERS)
    section = document.parse(EntrySection, value, (position,))
    if section is None or (layer := build_layer(document, (position,), section)) is None:
        return None
    sources = section.operand_source.model_dump(exclude_none=True) if section.operand_source else {}
    return WorkloadEntry(
        id=section.id,
        name=section.name or f"Layer{section.id}",
        operator_type=section.operator_type,
        einsum=layer.einsum,
        precision=layer.precision,
        sources={operand: producer for operand, producer in sources.items() if producer != section.id},
        location=document.location((position,)),
    )


def _check_distinct(document: Document, entries: dict[int, WorkloadEntry]) -> None:
    owners: dict[int, WorkloadEntry] = {}
    for position, entry in entries.items():
        if (first := owners.setdefault(entry.id, entry)) is not entry:
            document.error((position, "id"), f"`{entry.id}` is also the id at {first.location}. Change one of them.")


def _id_of(value: object) -> int | None:
    """Also of an entry that has other mistakes."""
    try:
        return parse_whole(value.get("id") if isinstance(value, dict) else None, -MAX_ID, MAX_ID)
    except ValueError:
        return None


def _check_sources(document: Document, entries: dict[int, WorkloadEntry]) -> None:
    positions = {entry.id: position for position, entry in entries.items()}
    ids = {_id_of(value) for value in document.data}
    for position, entry in entries.items():
        for operand, producer in entry.sources.items():
            if producer not in ids and None not in ids:
                document.error(
                    (position, "operand_source", operand),
                    f"no entry has the id {producer}. Give the id of the layer that produces {operand}, "
                    f"or this entry's own, {entry.id}, if none does.",
                )
    try:
        TopologicalSorter({entry.id: entry.sources.values() for entry in entries.values()}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        document.error(
            (positions[cycle[0]], "operand_source"),
            f"the entries {' -> '.join(map(str, cycle))} feed one another in a circle. Remove one of these sources.",
        )


def workload_of(entries: list[WorkloadEntry]) -> Workload:
    """The workload graph of a file's entries.

    Each writes the tensor `name.O`. An operand with no source is `name.I`, an input, or `name.W`, a weight.
    An entry whose name an earlier one has too names its tensors after its layer, as `name#2.O`.
    """
    layers = by_layer(entries)
    entries = list(layers.values())
    firsts = {entry.name: entry for entry in reversed(entries)}
    stems = {entry.id: entry.name if firsts[entry.name] is entry else name for name, entry in layers.items()}
    read = {source for entry in entries for source in entry.sources.values()}
    tensors: dict[str, Tensor] = {}
    nodes = []
    for entry in entries:
        bits = asdict(entry.precision)
        accesses = {}
        for operand in entry.einsum.operands:
            key, elements = operand.name, entry.einsum.elements(operand)
            name, shape = f"{stems[entry.id]}.{key}", entry.einsum.extents(operand)
            if key == "O":
                role: Role = "activation" if entry.id in read else "output"
                tensors[name] = Tensor(name, shape, role, bits["O_final"], keeps_type=True)
            elif key in entry.sources:
                name = f"{stems[entry.sources[key]]}.O"
                if _elements_without_border(entry.einsum, operand) > tensors[name].elements:
                    tensors[name] = replace(tensors[name], stays_on_top=True)
            elif bits[key]:
                tensors[name] = Tensor(name, shape, "input" if key == "I" else "weight", bits[key], keeps_type=True)
            else:
                continue  # an operand of no width, as the weights of a pooling, is no tensor
            accesses[key] = Access.of(name, elements, _view(entry.einsum, operand, tensors[name]), key)
        reads = tuple(accesses[key] for key in "IW" if key in accesses)
        nodes.append(
            WorkloadNode(
                entry.name,
                entry.operator_type,
                entry.einsum,
                stated_bits=tuple(bits.items()),
                input_kinds=("I" if "W" in entry.sources else "W", "I"),
                reads=reads,
                writes=(accesses["O"],),
                origins=(entry.name,),
            )
        )
    return Workload.build(with_unique_names(nodes), _edges(entries), tensors=tensors)


def _view(einsum: Einsum, operand: Operand, tensor: Tensor) -> View | None:
    """The order of an operand's indices is taken as the layout of its tensor, and its padding as centred.

    A file may count padding among a layer's inputs, or leave out a pooling. Then only the axes before the image match.
    """
    sizes = einsum.sizes
    padding = {each.name: (each.padding(sizes[each.outer], sizes[each.inner]) + 1) // 2 for each in operand.windows}
    if (view := view_of(tensor, operand_view(einsum, operand.projection, padding))) is not None:
        return view
    count = len(operand.windows)
    if not count or operand.projection[-count:] != operand.windows:
        return None
    image = tuple(ViewAxis(IRREGULAR, size, size) for size in tensor.shape[-count:] if size > 1)
    return view_of(tensor, operand_view(einsum, operand.direct_ranks) + image)


def by_layer(entries: list[WorkloadEntry]) -> dict[str, WorkloadEntry]:
    """Each entry by the name of its layer in the graph, in the file's order as far as that can run."""
    import networkx as nx

    graph: nx.DiGraph[int] = nx.empty_graph(len(entries), nx.DiGraph)
    graph.add_edges_from(_edges(entries))
    entries = [entries[position] for position in nx.lexicographical_topological_sort(graph)]
    nodes = with_unique_names([WorkloadNode(entry.name, entry.operator_type) for entry in entries])
    return {node.name: entry for node, entry in zip(nodes, entries, strict=True)}


def _edges(entries: list[WorkloadEntry]) -> list[tuple[int, int]]:
    """The positions of each producer and its consumer."""
    positions = {entry.id: position for position, entry in enumerate(entries)}
    return [(positions[source], positions[entry.id]) for entry in entries for source in entry.sources.values()]


def _elements_without_border(einsum: Einsum, operand: Operand) -> int:
    """The fewest that its source must have: many files count a convolution's padding among its inputs."""
    sizes = einsum.sizes
    along = (min(window.size, sizes[window.outer]) for window in operand.windows)
    return prod(sizes[loop] for loop in operand.direct_ranks) * prod(along)
