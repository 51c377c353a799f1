"""Finds a call that reads a file, by following the remedies that its errors name."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from headrace._cli.output import Report
from headrace._cli.remedies import flags_of, remedies_in, with_flags
from headrace._cli.views import view_named
from headrace._cli.views.view import View
from headrace._core.errors import ArgumentError, FormatError, HeadraceError

# The search is limited, since each candidate reads the file up to its first fault.
_MAX_CANDIDATES = 24
# A fault in these is seldom that of one row, so passing over it could lose much.
_NO_SKIPPING = (
    "arrow",
    "carbon",
    "parquet",
    "classes",
    "fixed",
    "literal",
    "text",
    "tokens",
    "images",
)


class Candidate(NamedTuple):
    view: View
    notes: tuple[str, ...] = ()
    """What was added to the user's flags, and why."""


Failed = list[tuple[Candidate, HeadraceError]]


def inspect_with_remedies(view: View) -> Report:
    """The report that needs the fewest remedies. The user's own flags are never changed."""
    given = {*view.options, *(() if view.detected else ["format"])}
    first, failed = Candidate(view), Failed()
    if report := _search([first], given | {"columns"}, failed):
        return report
    error = failed[0][1]
    call = _call_for_good_rows(failed)
    # A table with a fault is not shown as columns of text.
    if view.name == "csv" or (view.name == "table" and not call):
        other = {"csv": "table", "table": "csv"}[view.name]
        report = _search(_with_remedies(first, error, given, [("format", other)]), given, [*failed])
        if report and report["shape"][1] > 1:  # Any text can be read as one column.
            return report
    # Leaving columns out is the last resort. What has failed already is not read again.
    narrower = [new for candidate, why in failed for new in _with_remedies(candidate, why, given)]
    if "columns=" in str(error) and (report := _search(narrower, given, failed)):
        return report
    if call:
        error.add_note(f"This passes over bad rows: `{call}.ignore_errors()`")
    raise error


def _search(candidates: Iterable[Candidate], given: set[str], failed: Failed) -> Report | None:
    waiting, most = deque(candidates), len(failed) + _MAX_CANDIDATES
    while waiting and len(failed) < most:
        view, notes = candidate = waiting.popleft()
        if any((view.name, view.options) == (old.view.name, old.view.options) for old, _ in failed):
            continue
        try:
            report = {"format": view.name, **view.inspect()}
        except (FormatError, ArgumentError) as error:
            if view.is_pipe:
                raise
            failed.append((candidate, error))
            waiting.extend(_with_remedies(candidate, error, given))
        else:
            if not notes:
                return report
            if report["shape"][0]:
                return {**report, "notes": list(notes)}
    return None


def _call_for_good_rows(failed: Failed) -> str | None:
    for (view, _), _ in failed:
        with suppress(FormatError, ArgumentError):
            if view.name not in _NO_SKIPPING and view.head(1)["rows"]:
                return view.call()
    return None


def _with_remedies(
    candidate: Candidate,
    error: HeadraceError,
    given: set[str],
    remedies: Iterable[tuple[str, Any]] = (),
) -> Iterator[Candidate]:
    """A candidate for each of `remedies`, which by default are those that the error names."""
    view, remedies = candidate.view, remedies or remedies_in(str(error))
    # A header comes last, since a first row of data that is taken for one would be lost.
    for option, value in sorted(remedies, key=lambda remedy: remedy == ("header", True)):
        if option in given or _hides_a_cell(option, value):
            continue
        kind = view_named(value) if option == "format" else None
        added = {} if kind else {option: _joined(view.options.get(option), value)}
        other = (kind or type(view))(view.path, view.options | added, view.paths)
        if not other.unknown_options() and (other.name == "classes") == (view.name == "classes"):
            note = f"read with {flags_of(option, value)}, because of {with_flags(str(error))}"
            yield Candidate(other, (*candidate.notes, note))


def _hides_a_cell(option: str, value: Any) -> bool:
    """`?` marks a missing value, but `1.2.3` and `oops` are faults for the user to look at."""
    return option == "na_values" and any(map(str.isalnum, "".join(value)))


def _joined(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | new
    if isinstance(old, list) and isinstance(new, list):
        return list(dict.fromkeys(old + new))
    return new
