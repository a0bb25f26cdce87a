"""The most that an array can do."""

from dataclasses import dataclass

from zigzag_plus.hardware.accelerator import Accelerator
from zigzag_plus.hardware.area import area_of


@dataclass(frozen=True)
class Peak:
    """Of the array alone, wholly in use and with its weights at rest. None where the file gives too little."""

    macs_per_cycle: float
    energy_per_mac_pj: float
    tops: float | None
    tops_per_w: float | None
    tops_per_mm2: float | None


def peak_of(accelerator: Accelerator) -> Peak:
    array, macro, clock_mhz = accelerator.array, accelerator.array.macro, accelerator.clock_mhz
    macs = array.multipliers / (macro.cycles_per_mac() if macro else 1)
    energy = sum(macro.peak_energy.values()) / macs if macro else array.unit_energy
    tops = 2 * macs * clock_mhz / 1e6 if clock_mhz else None
    area = area_of(accelerator).of_group("array")
    tops_per_mm2 = tops / area.total_mm2 if tops and area.total_mm2 and not area.unstated else None
    return Peak(macs, energy, tops, 2 / energy if energy else None, tops_per_mm2)
