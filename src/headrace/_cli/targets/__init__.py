"""The formats that `convert` writes. Each is a function that refuses what it cannot hold."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from headrace._cli.fields import CannotHold
from headrace._cli.targets import arrays, carbon, delimited, parquet, records
from headrace._cli.targets.job import Job
from headrace._cli.views import tfrecord
from headrace._cli.views.view import View, suffix_of
from headrace._core.errors import ArgumentError

TARGETS: dict[str, tuple[Callable[[Job], None], tuple[str, ...]]] = {
    "csv": (partial(delimited.write, delimiter=","), (".csv",)),
    "tsv": (partial(delimited.write, delimiter="\t"), (".tsv",)),
    "table": (delimited.write_table, (".txt", ".dat")),
    "literal": (arrays.write_literal, (".literal",)),
    "tfrecord": (records.write_tfrecord, tfrecord.SUFFIXES),
    "fixed": (records.write_fixed, (".bin",)),
    "npy": (arrays.write_npy, (".npy",)),
    "npz": (arrays.write_npz, (".npz",)),
    "parquet": (parquet.write, (".parquet",)),
    "carbon": (carbon.write, (".carbon",)),
}


def convert(view: View, path: str, format: str | None, float32: bool) -> list[str]:
    """Returns what the user should know about the result."""
    suffix = suffix_of(path)
    format = format or next((name for name, (_, own) in TARGETS.items() if suffix in own), None)
    if format is None:
        raise ArgumentError(f"{path}: its suffix names no format. Pass --to {'|'.join(TARGETS)}")
    try:
        with ExitStack() as closing:
            job = Job(view, path, closing, float32)
            if format != "carbon":
                job.write(b"")  # A bad target is refused at once, and one with no rows is made.
            TARGETS[format][0](job)
    except CannotHold as error:
        raise ArgumentError(f"{path}: {format} cannot hold {error}") from None
    return job.notes
