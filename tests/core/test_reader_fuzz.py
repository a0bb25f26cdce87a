"""Whatever is wrong with an input, a reader either reads it or raises our own error."""

import random

import pytest
import yaml

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.examples import resolve
from zigzag_plus.hardware.reader import load_accelerator
from zigzag_plus.mapping.reader import load_mapping_file
from zigzag_plus.workload.reader import load_workload_entries

ROUNDS = 400
ODD_VALUES = [
    *(None, True, 0, -1, 3, 0.5, 10**400, float("nan"), float("inf"), b"x", {1, 2}, [], {}, [[]], [None], {1: None}),
    *("", "*", "K", "D1", "D9", "O", "K, 2", "O, tl", "1e999999999", "sNaN", "9" * 5000, "\ud800", ["K", 2], [1, 2, 3]),
]
ODD_TEXT = [*"[]{}:,-*&!#'\"\t\n 0%\\é\0", "<<: ", "*a", "&a ", "? ", "---\n", "!!int ", '"\\UFFFFFFFF"']
ACCELERATOR = load_accelerator("tpu_like")[0]
NEST = load_workload_entries("small_cnn")[0][0].nest


def use_mapping(source):
    file, _ = load_mapping_file(source, ACCELERATOR)
    file.review([("stem", ["Conv"], NEST)])
    file.constraints_for("stem", ["Conv"], NEST, mixed=False, even=False)


readers = pytest.mark.parametrize(
    ("read", "example"),
    [
        (load_accelerator, resolve("gemm_core", "hardware")),
        (use_mapping, resolve("row_stationary", "mappings")),
        (load_workload_entries, resolve("small_cnn", "inputs")),
    ],
)


def mutated(value, rng):
    if not isinstance(value, list | dict) or not value or rng.random() < 0.15:
        return rng.choice(ODD_VALUES)
    changed = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del changed[key]
    else:
        changed[key] = mutated(value[key], rng)
    return changed


def is_refused(read, source):
    try:
        read(source)
    except ZigzagPlusError:
        return True
    return False


@readers
def test_odd_values(read, example):
    rng = random.Random(1)
    data = yaml.safe_load(example.read_text())
    assert {is_refused(read, mutated(data, rng)) for _ in range(ROUNDS)} == {True, False}


@readers
def test_odd_text(read, example, tmp_path):
    rng = random.Random(2)
    text, path, outcomes = example.read_text(), tmp_path / "odd.yaml", set()
    for _ in range(ROUNDS):
        at = rng.randrange(len(text))
        path.write_bytes((text[:at] + rng.choice(ODD_TEXT) + text[at + rng.randrange(4) :]).encode())
        outcomes.add(is_refused(read, path))
    assert outcomes == {True, False}
