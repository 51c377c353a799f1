"""Runs benchmarks, and prints their results as Markdown."""

import argparse
import os
import platform
import sys
from importlib import import_module
from pkgutil import iter_modules

from benchmarks import cases
from benchmarks.harness import Memory, Speed
from headrace._core.pool import thread_count


def main() -> None:
    known = [module.name for module in iter_modules(cases.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}; by default all")
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]!r}. Choose from {', '.join(known)}")

    os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", CUDA_VISIBLE_DEVICES="", NO_GCE_CHECK="true")
    results: list[Speed | Memory] = []
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        results.extend(import_module(f"{cases.__name__}.{name}").measure())

    print(f"\n{thread_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for kind in (Speed, Memory):
        if rows := [result.cells() for result in results if isinstance(result, kind)]:
            print()
            for row in (kind.HEADINGS, ["---"] * len(kind.HEADINGS), *rows):
                print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
