"""Runs benchmarks, and writes the performance page with their table and chart."""

import argparse
import sys
from pkgutil import iter_modules

from benchmarks import cases, data, page
from benchmarks.runner import run


def main() -> None:
    known = page.in_order(module.name for module in iter_modules(cases.__path__))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}; by default all")
    parser.add_argument("--docs", action="store_true", help="write in docs/, not under build/")
    parser.add_argument("--redraw", action="store_true", help="run nothing; use the last results")
    asked = parser.parse_intermixed_args()
    if unknown := [name for name in asked.names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]!r}. Choose from {', '.join(known)}")

    folder = page.PAGE.parent if asked.docs else data.FOLDER.with_name("benchmark-results")
    page.save(folder, {})  # First, so that a page that cannot be written wastes no run.
    failed = [] if asked.redraw else run(asked.names or known, folder)
    print(f"The table and the chart are in {folder / page.PAGE.name}", file=sys.stderr)
    if failed:
        sys.exit(f"Failed, and left as they were: {' '.join(failed)}")


if __name__ == "__main__":
    main()
