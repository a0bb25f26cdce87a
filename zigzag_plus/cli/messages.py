"""Notes, warnings and errors, on standard error."""

import sys


def tell(kind: str, message: str) -> None:
    from zigzag_plus.report.text import printable

    print(f"{kind}: " + "\n".join(printable(line) for line in message.split("\n")), file=sys.stderr)
