"""The formats that `convert` writes. Each is a function that refuses what it cannot hold."""

from __future__ import annotations

from contextlib import nullcontext
from pkgutil import resolve_name

from headrace._cli.fields import CannotHold
from headrace._cli.targets.conversion import Conversion
from headrace._cli.views.tfrecord import TFRecordView
from headrace._cli.views.view import View, suffix_of
from headrace._core.errors import ArgumentError
from headrace._storage.atomic import AtomicWrite

# Each has a module with `write_NAME`, imported on use since pyarrow is slow, and its suffixes.
TARGETS = {
    "csv": ("delimited", (".csv",)),
    "tsv": ("delimited", (".tsv",)),
    "table": ("delimited", (".txt", ".dat")),
    "literal": ("arrays", (".literal",)),
    "tfrecord": ("records", TFRecordView.suffixes),
    "fixed": ("records", (".bin",)),
    "npy": ("arrays", (".npy",)),
    "npz": ("arrays", (".npz",)),
    "parquet": ("columnar", (".parquet",)),
    "carbon": ("columnar", (".carbon",)),
}


def convert(view: View, path: str, format: str | None, float32: bool) -> list[str]:
    """Returns what the user should know about the result."""
    suffix = suffix_of(path)
    format = format or next((name for name, (_, own) in TARGETS.items() if suffix in own), None)
    if format is None:
        raise ArgumentError(f"{path}: its suffix names no format. Pass --to {'|'.join(TARGETS)}")
    try:
        with nullcontext() if format == "carbon" else AtomicWrite(path, compression=None) as out:
            conversion = Conversion(view, path, out, float32)
            resolve_name(f"{__name__}.{TARGETS[format][0]}:write_{format}")(conversion)
    except CannotHold as error:
        raise ArgumentError(f"{path}: {format} cannot hold {error}") from None
    return conversion.notes
