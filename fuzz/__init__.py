"""Fuzzers for headrace's own parsers. docs/contributing.md says how to run them."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The tests already build a pipeline for every operator, and CarbonData pages of every form.
sys.path.append(str(ROOT / "tests"))
