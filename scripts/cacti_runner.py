"""Runs CACTI 7 on one single-port SRAM."""

import csv
import json
import subprocess
import tempfile
from pathlib import Path

Figures = tuple[float, float, float]  # pJ a read, pJ a write, mm²

# Low-standby-power cells and no error correction, as in an accelerator's buffers. CACTI chooses the organisation
# with the least energy times delay squared.
SRAM = """\
-size (bytes) {size_bytes}
-block size (bytes) {width_bytes}
-output/input bus width {width_bits}
-technology (u) {technology_um}
-cache type "ram"
-associativity 1
-tag size (b) 0
-UCA bank count 1
-read-write port 1
-exclusive read port 0
-exclusive write port 0
-single ended read ports 0
-Data array cell type - "itrs-lstp"
-Data array peripheral type - "itrs-lstp"
-Tag array cell type - "itrs-lstp"
-Tag array peripheral type - "itrs-lstp"
-operating temperature (K) 300
-Add ECC - "false"
-access mode (normal, sequential, fast) - "fast"
-Optimize ED or ED^2 (ED, ED^2, NONE): "ED^2"
-design objective (weight delay, dynamic power, leakage power, cycle time, area) 0:100:0:0:0
-deviate (delay, dynamic power, leakage power, cycle time, area) 1000:1000:1000:1000:1000
-Cache model (NUCA, UCA)  - "UCA"
-Wire signaling (fullswing, lowswing, default) - "Global_30"
-Wire inside mat - "semi-global"
-Wire outside mat - "semi-global"
-Interconnect projection - "conservative"
-Force cache config - "false"
-Print level (DETAILED, CONCISE) - "CONCISE"
"""

# CACTI also designs a DRAM channel on every run, and stops without one. These do not touch the SRAM's figures.
CHANNEL = """\
-page size (bits) 0
-burst length 8
-internal prefetch width 8
-dram_type "DDR3"
-io state "WRITE"
-addr_timing 1.0
-mem_density 4 Gb
-bus_freq 800 MHz
-duty_cycle 1.0
-activity_dq 1.0
-activity_ca 0.5
-num_dq 72
-num_dqs 18
-num_ca 25
-num_clk 2
-num_mem_dq 2
-mem_data_width 8
-num_bobs 1
-capacity 8
-num_channels_per_bob 1
"""


class Cacti:
    """A built CACTI. Its answers are kept in any `journal`, so that an interrupted run goes on where it stopped."""

    def __init__(self, program: Path, journal: Path | None = None) -> None:
        self._program = program.resolve()
        self._journal = journal
        lines = journal.read_text().splitlines() if journal and journal.exists() else []
        self._known: dict[tuple[int, ...], Figures] = {
            tuple(point): tuple(figures) for point, figures in map(json.loads, lines)
        }

    def figures(self, size_bits: int, width_bits: int, technology_nm: int) -> Figures:
        point = (size_bits, width_bits, technology_nm)
        if point not in self._known:
            self._known[point] = self._run(*point)
            if self._journal:
                with self._journal.open("a") as journal:
                    print(json.dumps([point, self._known[point]]), file=journal)
        return self._known[point]

    def _run(self, size_bits: int, width_bits: int, technology_nm: int) -> Figures:
        sram = SRAM.format(
            size_bytes=size_bits // 8,
            width_bytes=width_bits // 8,
            width_bits=width_bits,
            technology_um=technology_nm / 1000,
        )
        with tempfile.TemporaryDirectory() as folder:
            settings, answer = Path(folder, "sram.cfg"), Path(folder, "sram.cfg.out")
            settings.write_text(sram + CHANNEL)
            # It looks for tech_params/ in the working folder, and exits with 0 on most failures.
            command = [self._program, "-infile", settings]
            run = subprocess.run(command, cwd=self._program.parent, capture_output=True, text=True, check=False)
            if not answer.exists():
                raise RuntimeError(f"CACTI gave no answer for\n{sram}\n{run.stdout[-500:]}{run.stderr}")
            (row,) = csv.DictReader(answer.read_text().splitlines(), skipinitialspace=True)
        read, write = (1000 * float(row[f"Dynamic {access} energy (nJ)"]) for access in ("read", "write"))
        return read, write, float(row["Area (mm2)"])
