"""`make_reader` and `make_batch_reader`, with petastorm's arguments in petastorm's order."""

from __future__ import annotations

import warnings
from dataclasses import fields
from typing import Any

from headrace._schema.unischema import Unischema
from headrace._storage.urls import StorageOptions
from headrace.compat._reader.opening import ReaderOptions, open_reader
from headrace.compat._reader.reader import Reader
from headrace.compat._reader.transform import TransformSpec
from headrace.compat.petastorm._urls import catalog_of

__all__ = ["Reader", "make_batch_reader", "make_reader"]


def make_reader(
    dataset_url: str | list[str],
    schema_fields: Any = None,
    reader_pool_type: str = "thread",
    workers_count: int = 10,
    pyarrow_serialize: bool = False,
    results_queue_size: int = 50,
    seed: int | None = None,
    shuffle_rows: bool = False,
    shuffle_row_groups: bool = True,
    shuffle_row_drop_partitions: int = 1,
    predicate: Any = None,
    rowgroup_selector: Any = None,
    num_epochs: int | None = 1,
    cur_shard: int | None = None,
    shard_count: int | None = None,
    shard_seed: int | None = None,
    cache_type: str | None = "null",
    cache_location: Any = None,
    cache_size_limit: int | None = None,
    cache_row_size_estimate: int | None = None,
    cache_extra_settings: dict[str, Any] | None = None,
    hdfs_driver: str = "libhdfs3",
    transform_spec: TransformSpec | None = None,
    filters: Any = None,
    storage_options: StorageOptions = None,
    zmq_copy_buffers: bool = True,
    filesystem: Any = None,
    convert_early_to_numpy: bool = False,
    *,
    int96_unit: str = "us",
) -> Reader:
    """A namedtuple for each row of a Unischema dataset, decoded.

    Row groups have the same numbers as in petastorm, so shards and stored indexes hold the same
    rows. The reader also has `state_dict` and `load_state_dict`. These things differ from
    petastorm:

    **Values.** A null float is None and not NaN, and partition values are unescaped. A cell that
    does not fit its field raises `DecodeFieldError`, and after that or an error in a transform,
    `next` continues with the next row. Codecs also apply to URLs of single files. Fields that a
    regex matches come in schema order. `selected_fields` works without a function. An NGram's
    timestamp is read even if no offset lists it, and after a falling or null one, `next` starts a
    new series. As in petastorm, no window leaves its row group.

    **Order.** A `seed`, including 0, gives other orders than petastorm's, but the same for every
    pool and worker count. Each epoch and `reset()` has a new order, and `shuffle_rows` permutes
    each group differently. `filters` apply to every row and renumber no groups, so a filtered shard
    is part of the unfiltered one. A `cur_shard` out of range raises `ValueError`. A predicate may
    use several partition fields.

    **Workers.** With `reader_pool_type="process"`, decoding and the transform run in processes,
    while files and predicates stay on threads. `workers_count` is capped at the number of cores,
    except for threads that run a transform or wait on a store. Read-ahead is bounded in bytes, so
    `results_queue_size` is ignored, as are `hdfs_driver`, `pyarrow_serialize`, `zmq_copy_buffers`,
    `convert_early_to_numpy` and `cache_row_size_estimate`. Remote URLs go through fsspec, so
    `filesystem` must be one of its. `diagnostics` has `row_groups`, `items_consumed` and
    `reader_pool_type`.

    **Cache.** `cache_type="local-disk"` keys each entry on the file's version, the fields, the
    filters and the transform, so readers may share a `cache_location`. Nothing is pickled, so a
    transform that returns other objects warns and is not cached. `shuffle_rows` still changes each
    epoch. At `cache_size_limit`, other readers' entries are dropped, oldest first, and then no more
    are added. Each reader counts what the folder held when it opened, plus its own entries. Of
    `cache_extra_settings`, only `cleanup` counts.
    """
    return _opened(dataset_url, locals(), batched=False)


def make_batch_reader(
    dataset_url_or_urls: str | list[str],
    schema_fields: Any = None,
    reader_pool_type: str = "thread",
    workers_count: int = 10,
    results_queue_size: int = 50,
    seed: int | None = None,
    shuffle_rows: bool = False,
    shuffle_row_groups: bool = True,
    shuffle_row_drop_partitions: int = 1,
    predicate: Any = None,
    rowgroup_selector: Any = None,
    num_epochs: int | None = 1,
    cur_shard: int | None = None,
    shard_count: int | None = None,
    shard_seed: int | None = None,
    cache_type: str | None = "null",
    cache_location: Any = None,
    cache_size_limit: int | None = None,
    cache_row_size_estimate: int | None = None,
    cache_extra_settings: dict[str, Any] | None = None,
    hdfs_driver: str = "libhdfs3",
    transform_spec: TransformSpec | None = None,
    filters: Any = None,
    storage_options: StorageOptions = None,
    zmq_copy_buffers: bool = True,
    filesystem: Any = None,
    convert_early_to_numpy: bool = False,
    *,
    int96_unit: str = "ns",
) -> Reader:
    """A namedtuple of columns for each row group of any Parquet files. No codec is applied.

    Besides the differences under `make_reader`:

    - Integers or strings with a null are an object array with None, and not float64 or `"None"`.
    - A partition column is a NumPy array, and not a `pandas.Categorical`.
    - Unsigned integers, large strings, dictionaries, nested lists and structs are kept.
    - Every built-in predicate works, and leaves integer columns unchanged. `in_lambda` gets Series.
    - An INT96 time that nanoseconds cannot hold is an error. `int96_unit="us"` reads it.
    """
    return _opened(dataset_url_or_urls, locals(), batched=True)


def _opened(urls: Any, given: dict[str, Any], batched: bool) -> Reader:
    options = ReaderOptions(**{field.name: given[field.name] for field in fields(ReaderOptions)})
    catalog = catalog_of(urls, given["storage_options"], given["filesystem"], given["int96_unit"])
    stored = catalog.unischema
    if batched and stored:
        warnings.warn(
            "this dataset has a Unischema, whose codecs make_batch_reader does not apply. "
            "Use make_reader to have them decoded",
            stacklevel=3,
        )
    elif not batched and not stored:
        warnings.warn(
            "this dataset has no Unischema, so one is inferred. make_batch_reader is meant for "
            "plain Parquet",
            stacklevel=3,
        )
    schema = stored or Unischema.from_arrow_schema(catalog)
    return open_reader(Reader, catalog, schema, options, batched)
