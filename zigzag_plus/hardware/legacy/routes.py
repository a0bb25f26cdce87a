"""Which port carries each flow of a memory, where its file does not list ports by name."""

import re
from typing import NamedTuple

from zigzag_plus.core.document import Document
from zigzag_plus.core.yaml_tree import Place
from zigzag_plus.hardware.legacy.keys import OperandPorts

PORT_TYPES = {"r": "read", "w": "write", "rw": "read_write"}
_READS = ("tl", "th")


class Route(NamedTuple):
    operand: str
    direction: str
    port: str

    @property
    def reads(self) -> bool:
        return self.direction in _READS


def port_kind(name: str) -> str:
    """`r`, `w` or `rw`."""
    return name.partition("_")[0]


def is_by_operand(ports: object) -> bool:
    return isinstance(ports, list) and any(
        isinstance(item, dict) and item.keys() & OperandPorts.model_fields.keys() for item in ports
    )


def default_routes(operands: list[str], *, shared: bool) -> list[Route]:
    """Every flow, on one read port and one write port, or on one port that does both."""
    return [
        Route(operand, direction, "rw_port_1" if shared else _first_port(direction))
        for operand in operands
        for direction in _needed(operand, is_top=False)
    ]


def listed_routes(document: Document, place: Place, items: list[object], is_top: dict[str, bool]) -> list[Route] | None:
    """The routes of `ports` at `place`, which has an item for each operand of `is_top`; None if it has mistakes."""
    if len(items) != len(is_top):
        document.error(
            place,
            f"{len(items)} items for the {len(is_top)} in `operands`. Give one for each, in the order of `operands`.",
        )
        return None
    routes: list[Route] = []
    is_sound = True
    for position, (operand, item) in enumerate(zip(is_top, items, strict=True)):
        at = (*place, position)
        if (section := document.parse(OperandPorts, item, at)) is None:
            is_sound = False
            continue
        ports = section.model_dump(exclude_none=True)
        for direction, name in ports.items():
            routes.append(Route(operand, direction, name.strip().lower()))
            is_sound &= _check_port(document, (*at, direction), routes[-1])
    return routes if is_sound else None


def unlisted_routes(
    document: Document, place: Place, routes: list[Route], is_top: dict[str, bool], *, all_ports_known: bool
) -> list[Route] | None:
    """ZigZag 3.7 took files that leave flows out. Such a flow is on the only port that can carry it; else None."""
    found: list[Route] = []
    is_sound = True
    for position, operand in enumerate(is_top):
        own = {route.direction: route.port for route in routes if route.operand == operand}
        for direction in _needed(operand, is_top=is_top[operand]):
            if direction in own:
                continue
            unable = "w" if direction in _READS else "r"
            able = {route.port for route in routes if port_kind(route.port) != unable}
            at, lack = (*place, position), f"no port has `{operand}, {direction}`"
            if len(able) == 1 and all_ports_known:
                found.append(Route(operand, direction, port := able.pop()))
                message = f"{lack}, so it is put on {port}, the only one that can carry it."
                document.warn("HW054", at, f"{message} Add `{direction}: {port}` to this item.")
            else:
                is_sound = False
                document.error(
                    at,
                    f"{lack}, so the time of that flow cannot be known. "
                    f"Add `{direction}: {_likely_port(direction, own)}`, or another port, to this item.",
                    "HW002",
                )
    return found if is_sound else None


def _check_port(document: Document, place: Place, route: Route) -> bool:
    if not re.fullmatch("(r|w|rw)_port_[0-9]{1,6}", route.port):
        document.error(place, f"`{route.port[:60]}` is not a port. Write one like r_port_1, w_port_2 or rw_port_1.")
        return False
    if port_kind(route.port) == ("w" if route.reads else "r"):
        document.error(
            place,
            f"this flow {'reads' if route.reads else 'writes'}, but {route.port} is a "
            f"{PORT_TYPES[port_kind(route.port)]} port. Use one like {_first_port(route.direction)} or rw_port_1.",
            "HW004",
        )
        return False
    return True


def _needed(operand: str, *, is_top: bool) -> list[str]:
    below, above = (["tl", "fl"], ["fh", "th"]) if operand == "O" else (["tl"], ["fh"])
    return below if is_top else below + above


def _first_port(direction: str) -> str:
    return "r_port_1" if direction in _READS else "w_port_1"


def _likely_port(direction: str, ports: dict[str, str]) -> str:
    alike = (name[:60] for other, name in ports.items() if (other in _READS) == (direction in _READS))
    return next(alike, "rw_port_1" if "rw_port_1" in ports.values() else _first_port(direction))
