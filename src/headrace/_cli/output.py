"""Reports as text or JSON, and progress. Whatever came from a file is shown only as text."""

from __future__ import annotations

import json
import math
import sys
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from rich.cells import cell_len

T = TypeVar("T")

Report: TypeAlias = dict[str, Any]
"""Plain values by name. A list of dicts is a table."""

_QUIET_SECONDS = 0.5
_SHOWN_COLUMNS = 32
_SHOWN_CHARACTERS = 64


def printable(text: str) -> str:
    """`text` on one line, with escapes for all that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def print_json(report: Report) -> None:
    print(json.dumps(_strict_json(report), allow_nan=False))


def _strict_json(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _strict_json(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict_json, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def print_report(report: Report) -> None:
    """The single values, and then each table."""
    tables = {
        name: value
        for name, value in report.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    }
    facts = [(name, value) for name, value in report.items() if name not in {*tables, "notes"}]
    facts += [("note", note) for note in report.get("notes", ())]
    width = max(len(name) for name, _ in facts)
    for name, value in facts:
        print(f"{name:{width}}  {printable(_fact(value))}")
    for records in tables.values():
        print()
        _print_rows([list(map(_cell, record.values())) for record in records], list(records[0]))


def _fact(value: Any) -> str:
    if value is None or value == []:
        return "none"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.7g}"
    return str(value)


def print_table(head: Report) -> None:
    names = head["columns"]
    rows = [list(map(_short_cell, row[:_SHOWN_COLUMNS])) for row in head["rows"]]
    _print_rows(rows, names[:_SHOWN_COLUMNS])
    if len(names) > _SHOWN_COLUMNS:
        print(f"The first {_SHOWN_COLUMNS} of {len(names):,} columns: see --columns and --json")


def _short_cell(value: Any) -> str:
    return "-" if value is None else shortened(str(value), _SHOWN_CHARACTERS)


def _print_rows(rows: Iterable[Iterable[Any]], headings: Sequence[str]) -> None:
    """Prints right-aligned columns. rich's table would cut numbers short to fit the screen."""
    columns = zip(headings, *rows, strict=True)
    for row in zip(*map(_aligned, columns), strict=True):
        sys.stdout.write("  ".join(row) + "\n")


def _aligned(column: Iterable[Any]) -> list[str]:
    cells = list(map(printable, map(str, column)))
    sizes = list(map(len if all(map(str.isascii, cells)) else cell_len, cells))
    width = max(sizes)
    return [" " * (width - size) + cell for cell, size in zip(cells, sizes, strict=True)]


def with_progress(
    steps: Iterable[T],
    total: int | None,
    unit: str,
    size: Callable[[T], int],
    doing: str = "Reading",
) -> Generator[T, None, None]:
    """`steps`, with a bar on standard error if that is a terminal and the work is long."""
    if not sys.stderr.isatty():
        yield from steps
        return

    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(
        *Progress.get_default_columns(),
        f"{{task.completed:,}} {unit}",
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(doing, total=total)
    appears = time.monotonic() + _QUIET_SECONDS
    try:
        for step in steps:
            bar.advance(task, size(step))
            if time.monotonic() >= appears:
                bar.start()
            yield step
    finally:
        bar.live.stop()
