"""Figures and users' names as text."""

from zigzag_plus.network.result import Result

OBJECTIVE_NAMES = {"edp": "energy-delay product", "energy": "energy", "latency": "latency"}


def printable(text: str) -> str:
    """With control characters written out, so that a name can neither steer a terminal nor break a line."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def cycles(value: float) -> str:
    return f"{value:,.0f}"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def gap(value: float) -> str:
    """Only a proved optimum is 0."""
    if value <= 0:
        return "0"
    return "<0.01%" if value < 1e-4 else f"{value:.2%}"


def precision_summary(result: Result) -> str:
    """Each precision in use, and where it came from."""
    summaries: dict[str, None] = {}
    for layer in result.mapped:
        bits = layer.layer.precision
        sources = ", ".join(dict.fromkeys(layer.precision_source.values()))
        summaries[f"W={bits.W}, I={bits.I}, O={bits.O}, O_final={bits.O_final} bits ({sources})"] = None
    return "; ".join(summaries)
