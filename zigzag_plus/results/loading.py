"""Reads the stored JSON of a run or a sweep, of this release or an earlier one, and says where it is damaged."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.results.base import SCHEMA_VERSION

_Document = TypeVar("_Document")
# A stored run that does not record these options was made without them.
UNRECORDED_OPTIONS = {"fusion": False, "prefetch": False}


def read_document(path: Path, command: str, validate: Callable[[dict[str, Any]], _Document]) -> _Document:
    """Read the JSON that `zigzag-plus COMMAND --out` wrote. `validate` turns it into typed objects, with Pydantic."""

    def reject(word: str) -> None:
        raise damaged(path, command, f"it holds {word}")

    try:
        document = json.loads(path.read_bytes(), parse_constant=reject)
    except OSError as error:
        raise ZigzagPlusError(
            f"{path}: cannot be read ({error.strerror}). Check its path and rights; `zigzag-plus {command} --out` "
            "writes it."
        ) from None
    except json.JSONDecodeError as error:
        raise damaged(path, command, f"it is no JSON at line {error.lineno}") from None
    except (ValueError, RecursionError):
        raise damaged(path, command, "it is no JSON") from None
    version = document.get("schema_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise damaged(path, command, "it has no valid `schema_version`")
    if version > SCHEMA_VERSION:
        raise ZigzagPlusError(
            f"{path}: has schema version {version}, and this zigzag-plus reads version {SCHEMA_VERSION}. "
            "Upgrade zigzag-plus."
        )
    if command == "run" and "points" in document:
        raise ZigzagPlusError(f"{path}: is a sweep, and no run. Open its folder with `zigzag_plus.read_sweep`.")
    if command == "run" and "tokens_per_second" in document:
        raise ZigzagPlusError(
            f"{path}: is from `zigzag-plus llm`, and no run. Cost one length of the model with `zigzag-plus run --out`."
        )
    try:
        return validate(document)
    except ValidationError as error:
        raise damaged(path, command, _first_mistake(error, document)) from None


def damaged(path: Path, command: str, cause: str) -> ZigzagPlusError:
    return ZigzagPlusError(
        f"{path}: is damaged or not from zigzag-plus: {cause}. Make it again with `zigzag-plus {command} --out`."
    )


def _first_mistake(error: ValidationError, document: Any) -> str:
    mistake, place = error.errors()[0], ""
    # Pydantic's location also names the member of a union, which is no key of the file.
    for key in mistake["loc"]:
        if isinstance(document, list) and isinstance(key, int) and key < len(document):
            place, document = f"{place}[{key}]", document[key]
        elif isinstance(document, dict) and key in document:
            place, document = f"{place}.{key}", document[key]
    if mistake["type"] == "missing":
        place += f".{mistake['loc'][-1]}"
        return f"it lacks `{place.lstrip('.')}`"
    return f"`{place.lstrip('.')}` has a wrong value ({mistake['msg']})"


def with_current_fields(result: dict[str, Any]) -> dict[str, Any]:
    """Add the fields that 0.1.0 did not write to the JSON of a result."""
    if "inputs" in result:
        if isinstance(result["inputs"], dict):
            result["inputs"] = UNRECORDED_OPTIONS | result["inputs"]
        return result
    result["inputs"] = None
    # What is misshapen is left for the validation to find.
    with suppress(AttributeError, KeyError, TypeError):
        result["hardware"].setdefault("static_pj_per_cycle", None)
    rows: Any
    for rows in (result.get("layers"), result.get("branches"), result.get("paths"), [result.get("totals")]):
        with suppress(AttributeError, TypeError):
            for row in rows.values() if isinstance(rows, dict) else rows:
                # The array did all the MACs of the model.
                row.setdefault("executed_macs", row.get("macs"))
                row.get("energy", {}).setdefault("op_pj", 0.0)
    return result
