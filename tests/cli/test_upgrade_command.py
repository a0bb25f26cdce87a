from pathlib import Path

import pytest
import yaml

from zigzag_plus.core.examples import bundled

OLD = """\
type: compute
multipliers: {dimensions: [D1], sizes: [4], multiplier_energy: 1e-5}
memories:
  007: {size: 1 KiB, r_bw: 8, w_bw: 8, r_cost: 1, w_cost: 2, operands: [I1, I2, O], served_dimensions: [d1]}
"""


def test_an_accelerator_is_printed_and_left_alone(command):
    Path("chip.yml").write_text(OLD)
    status, out, err = command("upgrade", "chip.yml")
    data = yaml.safe_load(out)
    assert (status, data["name"], data["operational_array"]["unit_energy"]) == (0, "chip", 1e-5)
    assert data["memories"]["007"]["size"] == 8192
    assert data["memories"]["007"]["ports"][0]["allocation"] == ["I1, tl", "I2, tl", "O, tl", "O, th"]
    assert ("chip.yml:1: type: not modelled" in err, Path("chip.yml").read_text()) == (True, OLD)


def test_a_mapping_is_printed(command):
    Path("m.yaml").write_text("- {name: default, core_allocation: [1], temporal_ordering: ['k,2', '*']}")
    status, out, _ = command("upgrade", "m.yaml")
    assert (status, yaml.safe_load(out)) == (0, [{"name": "default", "temporal_ordering": [["K", 2], ["*", "*"]]}])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OLD.replace("r_bw: 8", "r_bw: 0"), "x.yaml:4: memories.007.r_bw"),
        (bundled("inputs")["small_cnn"].read_text(), "needs no upgrade"),
        ("", "not an accelerator"),
    ],
)
def test_a_refusal_prints_no_file(command, text, message):
    Path("x.yaml").write_text(text)
    status, out, err = command("upgrade", "x.yaml")
    assert (status, out, message in err) == (1, "", True)
