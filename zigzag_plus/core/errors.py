"""The errors that users see."""

from collections.abc import Iterable

from zigzag_plus.core.diagnostics import Diagnostic


class ZigzagPlusError(Exception):
    """A refusal. Its text names the file, the place, the cause and the mend.

    A reader's refusal also has `diagnostics`: each mistake by itself, and the warnings and notes found with them.
    """

    diagnostics: tuple[Diagnostic, ...] = ()


def refusal(diagnostics: Iterable[Diagnostic]) -> ZigzagPlusError:
    """The refusal whose text lists the errors among `diagnostics`."""
    found = tuple(diagnostics)
    error = ZigzagPlusError("\n".join(str(each) for each in found if each.severity == "error"))
    error.diagnostics = found
    return error


def unreadable(location: object, message: str) -> ZigzagPlusError:
    """The refusal of an input that cannot be taken apart at all."""
    return refusal([Diagnostic("FILE001", "error", str(location), message)])
