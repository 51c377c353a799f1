import subprocess
import sys

SCRIPT = """
import sys

import headrace as hr

FRAMEWORKS = ["tensorflow", "keras", "torch", "jax"]
ds = hr.Dataset.range(4).batch(2)
assert len(list(ds)) == 2
assert not sys.modules.keys() & FRAMEWORKS

sys.modules.update(dict.fromkeys(FRAMEWORKS))  # Importing one now fails, as if it were absent.
for name in FRAMEWORKS:
    try:
        getattr(ds, f"to_{name}")()
    except hr.MissingPackageError as error:
        print(error)
"""


def test_headrace_imports_none_and_says_what_to_install():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    advice = [line.partition("pip install ")[2] for line in done.stdout.splitlines()]
    assert advice == ["tensorflow", "keras", "torch", "jax"]
