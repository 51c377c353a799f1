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
    """A namedtuple for each row of a Unischema dataset, decoded."""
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
    """A namedtuple of columns for each row group of any Parquet files. No codec is applied."""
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
