"""tf.data's readers of CSV, of Examples and of SQLite."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from headrace._core import nests, specs, values
from headrace._core.errors import ArgumentError, FormatError
from headrace._dataset import Dataset
from headrace._formats.example.features import FixedLenFeature
from headrace._formats.example.parsing import parse_example
from headrace._formats.example.stage import named_features, parsed_spec
from headrace._plan import checks
from headrace._sources.records import TFRecordDataset
from headrace._storage.errors import missing
from headrace._storage.paths import as_path


def mixed(paths: Any, read: Callable[[Any], Dataset], cycle: int | None, sloppy: bool) -> Dataset:
    """The rows of `cycle` files in turn. `read` takes a path, or a dataset of them."""
    if cycle in (None, 1):
        return read(paths)
    made: Dataset = paths.interleave(read, cycle, 1, cycle, not sloppy)
    return made


def batches(
    rows: Dataset, size: int, epochs: int | None, buffer: int | None, seed: int | None, drop: bool
) -> Dataset:
    """`buffer` is that of the shuffle, if there is one."""
    rows = rows if buffer is None else rows.shuffle(buffer, seed)
    return (rows if epochs == 1 else rows.repeat(epochs)).batch(size, drop or epochs is None)


def _parsed(serialized: Any, features: Mapping[str, Any], label: str | None) -> Any:
    parsed = parse_example(serialized, features)
    return (parsed, parsed.pop(label)) if label else parsed


def parsed(
    records: Dataset,
    features: Any,
    calls: int | None,
    ordered: bool | None,
    label: str | None = None,
) -> Dataset:
    features = dict(named_features(features))
    if label and label not in features:
        raise ArgumentError(f"label_key must be one of {list(features)}, not {label!r}")
    given, signature = records._node.spec(guess=False), None
    fixed = all(isinstance(feature, FixedLenFeature) for feature in features.values())
    # The first batches may all be padded to one length, which a guess would take for fixed.
    if not fixed and len(batch := getattr(given, "shape", None) or ()) == 1:
        spec = parsed_spec(features, batch)
        signature = (spec, spec.pop(label)) if label else spec
    parse = partial(_parsed, features=features, label=label)
    return records.map(parse, calls, ordered, output_signature=signature)


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: int,
    features: Mapping[str, Any],
    reader: Callable[..., Dataset] | None = None,
    label_key: str | None = None,
    reader_args: Sequence[Any] | None = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    reader_num_threads: int | None = None,
    parser_num_threads: int | None = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Dataset:
    """Batches of parsed Examples, as dicts or with `label_key` as `(features, label)`."""
    paths = Dataset.list_files(file_pattern, shuffle, shuffle_seed)
    read = partial(_read, reader or TFRecordDataset, tuple(reader_args or ()))
    if reader in (None, TFRecordDataset) or reader_num_threads not in (None, 1):
        records = mixed(paths, read, reader_num_threads, sloppy_ordering)
    else:  # A user's reader takes one path.
        records = paths.flat_map(read)
    buffer = shuffle_buffer_size if shuffle else None
    records = batches(records, batch_size, num_epochs, buffer, shuffle_seed, drop_final_batch)
    return parsed(records, features, parser_num_threads, None, label_key).prefetch(
        prefetch_buffer_size
    )


def _read(reader: Callable[..., Dataset], args: Sequence[Any], paths: Any) -> Dataset:
    return reader(paths, *args)


class SqlDataset(Dataset):
    """The rows of a query, as tuples. The database is opened read-only, and NULL is 0 or `b""`."""

    def __init__(self, driver_name: str, data_source_name: Any, query: str, output_types: Any):
        checks.one_of("sqlite")("driver_name", driver_name)
        types = tuple(output_types) if isinstance(output_types, list) else output_types
        signature = nests.map_leaves(lambda dtype: specs.TensorSpec((), dtype), types)
        path = os.path.abspath(as_path(data_source_name))
        rows = partial(_rows, path, checks.text("query", query), signature)
        self._node = Dataset.from_generator(rows, output_signature=signature)._node
        self._inputs = ()


def _rows(path: str, query: str, signature: Any) -> Iterator[Any]:
    if not os.path.exists(path):
        raise missing(path)
    texts = [leaf.dtype == specs.string for leaf in nests.leaves(signature)]
    address = f"{Path(path).as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
            database.text_factory = bytes
            rows = database.execute(query)
            if (found := len(rows.description or ())) != len(texts):
                raise ArgumentError(f"the query has {found} columns, and output_types {len(texts)}")
            for row in rows:
                cells = nests.with_leaves(signature, map(_cell, row, texts))
                yield values.conform(signature, cells, exact=True)
    except sqlite3.Error as error:
        raise FormatError(f"{path}: {error}") from None


def _cell(value: Any, text: bool) -> Any:
    if value is None:
        return b"" if text else 0
    return str(value).encode() if text and not isinstance(value, bytes) else value
