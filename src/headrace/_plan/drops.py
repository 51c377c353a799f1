"""Telling how many elements `ignore_errors` has dropped."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from headrace._plan.recorder import Drops
from headrace._plan.run import Run


@contextmanager
def reporting_drops(run: Run) -> Iterator[Run]:
    """Logs them as a pass ends or is broken off. An inner dataset's count toward the outer."""
    if run.drops:
        yield run
        return
    drops = Drops()
    try:
        yield replace(run, drops=drops)
    finally:
        for origin, (count, first) in list(drops.found.items()):
            elements = f"{count:,} element{'s' * (count > 1)}"
            message = "ignore_errors, added at %s, dropped %s. The first error: %s"
            log(message, origin, elements, first)


def log(message: str, *values: Any) -> None:
    import logging  # Its hooks upset a fork that waits for the first import.

    logging.getLogger("headrace").warning(message, *values)
