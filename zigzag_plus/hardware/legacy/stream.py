"""Stream's hardware files that describe no array of multipliers."""

from zigzag_plus.core.document import Document

_PASSIVE_KINDS = ("memory", "offchip", "shim")


def refuse_other_stream_files(document: Document) -> None:
    """One message that says what the file is helps more than a list of the keys that it lacks."""
    data = document.data
    kind = data["type"].lower() if isinstance(data.get("type"), str) else ""
    array = data.get("operational_array", data.get("multipliers"))
    sizes = array.get("sizes") if isinstance(array, dict) else None
    if array is None and "cores" in data:
        document.error(
            ("cores",), "this is a Stream system of several cores, which is not modelled. Give the file of one core."
        )
    elif array is None and kind.startswith("aie2."):
        document.error(("type",), "an AIE tile's file has no array or hierarchy. Give a core with `operational_array`.")
    elif kind.rpartition(".")[2] in _PASSIVE_KINDS and (not isinstance(sizes, list) or 0 in sizes or "0" in sizes):
        document.error(
            ("type",),
            "this Stream core is only a memory: its array's `sizes` are zero or absent. "
            "Give a compute core, and add this memory at the end of its `memories`.",
        )
    else:
        return
    raise document.refusal()
