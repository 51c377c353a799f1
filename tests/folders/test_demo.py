import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

DEMO = Path(__file__).parents[2] / "examples/demo.py"


def demo(folder):
    return subprocess.run([sys.executable, DEMO, folder], capture_output=True, text=True)


def checksums_in(output):
    return {name: float(total) for name, total in re.findall(r"(\S+) +\d+ +\d+ +([\d.]+)", output)}


def test_generated_tables(tmp_path):
    runpy.run_path(str(DEMO))["write_spectra"](tmp_path, 70)
    done = demo(tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "float32(64, 500, 5)" in done.stdout
    assert "70 files in" in done.stdout
    expected = {c.name: sum(np.loadtxt(f).sum() for f in c.iterdir()) for c in tmp_path.iterdir()}
    assert checksums_in(done.stdout) == pytest.approx(expected, rel=1e-12)


def test_real_spectra(shared):
    stated = re.findall(r"`(\S+)` \| ([\d.]+)", (shared / "fixtures/spectra/README.md").read_text())
    done = demo(shared / "fixtures/spectra/train")
    assert (done.returncode, done.stderr, len(stated)) == (0, "", 5)
    assert checksums_in(done.stdout) == pytest.approx({c: float(s) for c, s in stated}, rel=1e-12)


def test_a_missing_folder_is_one_line(tmp_path):
    done = demo(tmp_path / "gone")
    assert (done.returncode, done.stderr) == (1, f"{tmp_path}/gone: no such file or folder\n")
