"""Runs the fuzzers one after another, and fails if any finds something."""

import argparse
import sys
from importlib import import_module

from fuzz import ROOT, libfuzzer, running

KERNELS = sorted(path.parent.name for path in ROOT.glob("native/*/bind.cpp"))
READERS = ["arrays", "arrow", "carbondata", "json_lines", "pickles", "plans", "states"]


def main() -> int:
    known = KERNELS + READERS
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--runs", type=int, default=2**31 - 1, help="the most for each target")
    parser.add_argument("--first", type=int, default=1, help="the first run's number, or the seed")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(known):
        parser.error(f"there is no target {min(unknown)}. Choose from {', '.join(known)}")
    libfuzzer.build([name for name in options.targets if name in KERNELS])
    numbers, sound = range(options.first, options.first + options.runs), True
    for name in options.targets:
        if name in KERNELS:
            sound &= libfuzzer.run(name, numbers, options.seconds)
        else:
            sound &= running.run(
                name, import_module(f"fuzz.{name}").Fuzzer, numbers, options.seconds
            )
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
