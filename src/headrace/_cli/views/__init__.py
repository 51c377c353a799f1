"""The formats that the commands know, and the choice of one for a path."""

from __future__ import annotations

import inspect
import os
import pkgutil
import sys
from collections.abc import Callable
from contextlib import closing
from functools import cache
from typing import Any

from headrace._cli.views.array_files import Hdf5View, NpyView, TokenView
from headrace._cli.views.arrays import FixedLengthView, LiteralView
from headrace._cli.views.classes import ClassFoldersView
from headrace._cli.views.columnar import ArrowView, CarbonView, ParquetView
from headrace._cli.views.csv import CsvView
from headrace._cli.views.images import ImagesView, ShardView
from headrace._cli.views.json import JsonView
from headrace._cli.views.table import PREFIX_BYTES, TableView, TextView
from headrace._cli.views.tfrecord import TFRecordView
from headrace._cli.views.view import View, call, is_folder
from headrace._core.errors import ArgumentError
from headrace._dataset import Dataset
from headrace._storage.files import File
from headrace._storage.paths import expand, files_in, is_glob


def view_for(
    name: str, reader: Callable[..., Dataset], *suffixes: str, signature: bytes | None = None
) -> type[View]:
    """The view of a format that needs no code. Flags go to the reader's parameters of that name."""
    takes = inspect.signature(reader).parameters
    facts = {"name": name, "title": name, "reader": reader, "takes": takes}
    facts |= {"suffixes": suffixes, "signature": signature}
    return type(name, (View,), facts | {"applies": {"columns"} - set(takes)})


# The first that recognises a path is chosen. Only those before classes can recognise a folder.
VIEWS: list[type[View]] = [
    CarbonView,
    TokenView,
    ShardView,
    ImagesView,
    NpyView,
    ParquetView,
    Hdf5View,
    ArrowView,
    JsonView,
    ClassFoldersView,
    FixedLengthView,
    TFRecordView,
    LiteralView,
    CsvView,
    TextView,
    TableView,
]


def view_named(format: str | None) -> type[View] | None:
    return next((view for view in VIEWS if view.name == format), None)


def imported_view(name: str) -> type[View]:
    """For a user's `Format`, named as in `module:FORMAT`. Only `--format` may supply the name."""
    # The working folder comes last, so that a file among the data cannot replace a package.
    sys.path.append(os.getcwd())
    try:
        format = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ArgumentError(f"--format {name}: {error}") from None
    finally:
        sys.path.pop()
    if isinstance(format, type):
        raise ArgumentError(f"--format {name}: this is a class. Name an instance of it")

    class ImportedView(view_for(name, lambda files: Dataset.from_files(files, format))):  # type: ignore[misc]
        def call(self) -> str:
            return call("Dataset.from_files", self.path, {}, name.replace(":", "."))

    return ImportedView


def view_of(path: str, kind: type[View] | None, options: dict[str, Any]) -> View:
    paths = expand([path]) if is_glob(path) and not os.path.lexists(path) else [path]
    first, detected = paths[0], kind is None
    folder = is_folder(first)
    files = files_in(first) if folder else [first]

    @cache
    def prefix() -> bytes:
        file = None if folder else File(first, options.get("compression_type"), whole=False)
        if file is None or file.size is None:
            return b""
        with closing(file.stream(PREFIX_BYTES)) as pieces:
            return next(pieces, b"")

    if kind is None:
        kind = next(view for view in VIEWS if view(first, options).recognises(files, prefix))
    view = kind(path, options, paths) if paths[1:] else kind(first, options, files)
    view.detected = detected
    return view
