import json
import os
import subprocess
import sys
from pathlib import Path


def test_the_installed_wheel_runs_from_another_folder(tmp_path):
    site, work = tmp_path / "site", tmp_path / "work"
    work.mkdir()
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, Path(__file__).parents[1]], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl")], check=True)

    def output_of(*command):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(command, cwd=work, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout

    assert output_of(sys.executable, "-c", "import zigzag_plus; print(zigzag_plus.__file__)").startswith(str(site))
    arguments = "run --model resnet18 --accelerator tpu_like --mapping weight_stationary --json --out out"
    result = json.loads(output_of(site / "bin" / "zigzag-plus", *arguments.split()))
    assert result["totals"]["macs"] == 1_814_073_344
    assert "conv1" in (work / "out" / "report.html").read_text()
