"""tf.data's readers of CSV, which take cells as they stand and know columns by position."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from headrace._core import specs, values
from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError
from headrace._dataset import Dataset
from headrace._dataset.base import dataset_of
from headrace._formats.csv import CsvFormat, ReadCsv
from headrace._formats.files import read_files
from headrace._ops.arrange import Arrange
from headrace._plan import checks
from headrace._plan.handle import Handle
from headrace._storage.paths import as_path
from headrace.compat.tfdata._readers import batches, mixed

_TYPES = (*map(np.dtype, (np.int32, np.int64, np.float32, np.float64)), specs.string)
"""Each holds more than the one before it."""


def _rows(files: Any, **options: Any) -> Dataset:
    format = CsvFormat(header=False, skip_empty_rows=False, verbatim=True, **options)
    inputs = [files] if isinstance(files, Handle) else []
    return dataset_of(read_files(files, format, None, None, None, ReadCsv), *inputs)


def _syntax(delimiter: str, quotes: bool, compression: Any) -> dict[str, Any]:
    quoting = "double" if checks.flag("use_quote_delim", quotes) else False
    return {"delimiter": delimiter, "quotes": quoting, "compression_type": compression}


def _typed(names: Sequence[str], defaults: Any, na_value: str) -> dict[str, Any]:
    """The options for these columns. A dtype or an empty list means that there is no default."""
    defaults = checks.each(lambda _, default: default)("the defaults", defaults)
    if len(defaults) != len(names):
        raise ArgumentError(f"there are {len(defaults)} defaults for {len(names)} columns")
    dtypes, fills = [], dict[str, Any]()
    for name, default in zip(names, defaults, strict=True):
        if isinstance(default, type | np.dtype) or hasattr(default, "as_numpy_dtype"):
            default = np.empty(0, specs.as_dtype(default))
        given = values.convert(list(default) if isinstance(default, tuple) else default)
        array = np.array(given, object if isinstance(given, bytes) else None)
        if array.size > 1 or array.dtype not in _TYPES:
            raise ArgumentTypeError(
                f"a default is one int32, int64, float32, float64 or string, or its dtype, and not "
                f"{default!r}"
            )
        dtypes.append(array.dtype)
        fills |= {name: array.item()} if array.size else {}
    markers = [checks.text("na_value", na_value)] if na_value else []
    return {"columns": names, "dtypes": dtypes, "fill_value": fills, "na_values": markers}


class CsvDataset(Dataset):
    """A tuple for each row, with a value of the type of each of `record_defaults`.

    A cell that is empty or `na_value` takes the default, and is an error where that is a dtype or
    an empty list. `buffer_size` has no effect.
    """

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: str | None = None,
        buffer_size: int | None = None,
        header: bool = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Sequence[int] | None = None,
        exclude_cols: Sequence[int] | None = None,
    ) -> None:
        indices = checks.optional(checks.each(checks.at_least(0)))
        chosen = indices("select_cols", select_cols) or ()
        excluded = indices("exclude_cols", exclude_cols) or ()
        if chosen and excluded:
            raise ArgumentError("give select_cols or exclude_cols, but not both")
        if list(chosen or excluded) != sorted(set(chosen or excluded)):
            raise ArgumentError("the indices of select_cols and exclude_cols must rise")
        every = range(len(record_defaults) + len(excluded))
        keys = [f"column_{at}" for at in chosen or every if at not in excluded]
        rows = _rows(
            filenames,
            names=None if chosen else [f"column_{at}" for at in every],
            skip_rows=int(checks.flag("header", header)),
            **_syntax(field_delim, use_quote_delim, compression_type),
            **_typed(keys, record_defaults, na_value),
        )
        self._node, self._inputs = Arrange(rows._node, tuple(keys)), rows._inputs


def make_csv_dataset(
    file_pattern: Any,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[int | str] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> Dataset:
    """Batches of rows as dicts, or with `label_name` as `(features, label)`. It repeats without end
    unless `num_epochs` is given.

    Without `column_defaults`, the first `num_rows_for_inference` rows give each column the first of
    int32, int64, float32, float64 and string that fits, and an empty cell is 0 or `b""`.
    """
    paths = list(files := Dataset.list_files(file_pattern, shuffle=False))
    options = _syntax(field_delim, use_quote_delim, compression_type) | {"encoding": encoding}
    if column_names is None and not header:
        raise ArgumentError("give column_names, or header=True")
    names = _header(paths, options) if column_names is None else list(column_names)
    chosen = names if select_columns is None else _selected(names, select_columns)
    if label_name is not None and label_name not in chosen:
        raise ArgumentError(f"label_name must be one of the columns {chosen}, not {label_name!r}")
    # The reader takes no line end in a name.
    key_of = {name: repr(name) if "\n" in name or "\r" in name else name for name in names}
    keys = [key_of[name] for name in chosen]
    skipped = int(checks.flag("header", header))
    options |= {"names": [key_of[name] for name in names], "skip_rows": skipped}
    if column_defaults is None:
        texts = _rows(paths, columns=keys, dtypes=bytes, **options)
        texts = texts.ignore_errors(on_error=id) if ignore_errors else texts
        count = -1 if num_rows_for_inference is None else num_rows_for_inference
        column_defaults = _inferred(texts.take(count), keys, na_value)
    read = partial(_rows, **options, **_typed(keys, column_defaults, na_value))
    files = files.shuffle(len(paths), shuffle_seed) if shuffle and len(paths) > 1 else files
    rows = mixed(files, read, num_parallel_reads, sloppy)
    rows = rows.ignore_errors() if ignore_errors else rows
    if label_name is not None or keys != chosen:
        features = {name: key_of[name] for name in chosen if name != label_name}
        nest = features if label_name is None else (features, key_of[label_name])
        rows = dataset_of(Arrange(rows._node, nest), rows)
    buffer = shuffle_buffer_size if shuffle else None
    return batches(rows, batch_size, num_epochs, buffer, shuffle_seed, False).prefetch(
        prefetch_buffer_size
    )


def _header(paths: Sequence[Any], options: dict[str, Any]) -> list[str]:
    first: list[str] = []
    for path in paths:
        row: dict[str, bytes] = next(iter(_rows(path, dtypes=bytes, **options).take(1)), {})
        names = [cell.decode(errors="replace") for cell in row.values()]
        if not names or names != (first := first or names):
            found = f"the header {names}, and the first file has {first}" if names else "no header"
            raise FormatError(f"{as_path(path)}: it has {found}")
    if len(first) == 1 and (other := max(";\t|,", key=first[0].count)) in first[0]:
        raise FormatError(
            f"{as_path(paths[0])}:1: {other!r} seems to separate the names. Pass it as "
            "field_delim, or column_names if there is only one column"
        )
    if len(set(first)) < len(first):
        raise FormatError(f"{as_path(paths[0])}:1: the header repeats a name: {first}")
    return first


def _selected(names: list[str], columns: Sequence[int | str]) -> list[str]:
    """In the order of the file."""
    known: dict[Any, str] = dict(enumerate(names)) | {name: name for name in names}
    if unknown := [column for column in columns if column not in known]:
        raise ArgumentError(f"select_columns has {unknown[0]!r}, and the columns are {names}")
    if len(chosen := {known[column] for column in columns}) < len(columns):
        raise ArgumentError("select_columns has a column twice")
    return [name for name in names if name in chosen]


def _inferred(texts: Dataset, keys: Sequence[str], na_value: str) -> list[Any]:
    widest, absent = dict.fromkeys(keys, -1), {b"", na_value.encode()}
    for batch in texts.batch(4096):
        for key, cells in batch.items():
            widest[key] = max([widest[key], *map(_narrowest, set(cells.tolist()) - absent)])
    return [b"" if _TYPES[at] == specs.string else _TYPES[at].type(0) for at in widest.values()]


def _narrowest(cell: bytes) -> int:
    """An index of `_TYPES`. As in tf.data, "nan" and "inf" are text."""
    with suppress(ValueError):
        if b"_" not in cell and -(2**63) <= (whole := int(cell)) < 2**63:
            return 0 if -(2**31) <= whole < 2**31 else 1
    with suppress(ValueError):
        if b"_" not in cell and (number := float(cell)) < math.inf:
            return 2 if number == -math.inf or abs(number) < float(np.finfo(np.float32).max) else 3
    return 4
