"""Best mappings, energy and latency of a neural network on an accelerator."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zigzag_plus.core.diagnostics import Diagnostic
    from zigzag_plus.core.errors import ZigzagPlusError
    from zigzag_plus.hardware.description import describe
    from zigzag_plus.network.result import Result
    from zigzag_plus.pipeline import keys
    from zigzag_plus.pipeline.pipeline import Pipeline, run
    from zigzag_plus.pipeline.stage import Context, Key, Stage
    from zigzag_plus.report.sweep_folder import run_sweep
    from zigzag_plus.sweep.result import SweepResult, read_sweep

__all__ = [
    "Context",
    "Diagnostic",
    "Key",
    "Pipeline",
    "Result",
    "Stage",
    "SweepResult",
    "ZigzagPlusError",
    "describe",
    "keys",
    "read_sweep",
    "run",
    "run_sweep",
]

# Imported on first use, so that `zigzag-plus --help` pays for none of them.
_HOMES = {
    "Context": "pipeline.stage",
    "Diagnostic": "core.diagnostics",
    "Key": "pipeline.stage",
    "Pipeline": "pipeline.pipeline",
    "Result": "network.result",
    "Stage": "pipeline.stage",
    "SweepResult": "sweep.result",
    "ZigzagPlusError": "core.errors",
    "describe": "hardware.description",
    "read_sweep": "sweep.result",
    "run": "pipeline.pipeline",
    "run_sweep": "report.sweep_folder",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "keys":
            return import_module(f"{__name__}.pipeline.keys")
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
