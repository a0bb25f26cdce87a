"""Cases with known answers, on the accelerators that zigzag-dse ships."""

import json
from functools import cache

from zigzag_plus.hardware.reader import load_accelerator


def read_cases(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@cache
def shipped_accelerator(zigzag_inputs, name):
    return load_accelerator(zigzag_inputs / "hardware" / f"{name}.yaml")[0]
