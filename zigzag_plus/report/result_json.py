"""A result as JSON."""

import json

from zigzag_plus.network.result import Result


def result_json(result: Result) -> str:
    """ASCII only, so that it survives any terminal, and never with the NaN that JSON lacks."""
    return json.dumps(result.to_dict(), indent=2, allow_nan=False) + "\n"
