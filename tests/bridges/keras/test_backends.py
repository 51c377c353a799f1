import os
import subprocess
import sys
from pathlib import Path

import pytest
from tiers import first


@pytest.mark.parametrize("marks", first(1, ["not slow", "slow"]))
@pytest.mark.parametrize("backend", first(2, ["tensorflow", "torch", "jax"]))
def test_backend(backend, marks, tmp_path):
    cases = Path(__file__).with_name("on_backend.py")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", marks, cases],
        env=os.environ | {"KERAS_BACKEND": backend, "KERAS_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
