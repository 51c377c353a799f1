"""The two readers, with pycarbon's arguments in pycarbon's order."""

from __future__ import annotations

import warnings
from dataclasses import fields
from typing import Any

from headrace._core.errors import ArgumentError
from headrace._schema.field import UnischemaField
from headrace._schema.ngram import NGram
from headrace._schema.unischema import Unischema, compiled
from headrace.compat._reader.errors import ReaderError, UnsupportedError
from headrace.compat._reader.opening import ReaderOptions, open_reader
from headrace.compat._reader.reader import Reader
from headrace.compat._reader.transform import TransformSpec
from headrace.compat.pycarbon._urls import catalog_of

__all__ = ["CarbonDataReader", "make_batch_carbon_reader", "make_carbon_reader"]

_LOCATION_ARGUMENTS = ("dataset_url", "key", "secret", "endpoint", "proxy", "proxy_port")


class CarbonDataReader(Reader):
    """An iterator of namedtuples whose fields are sorted by name, and a context manager."""

    cleanup = Reader.cleanup_cache
    exit = Reader.stop


class _CarbonOptions(ReaderOptions):
    cache_types = (*ReaderOptions.cache_types, "memory-cache")
    sorts_fields = True
    group_noun, dataset_class = "blocklets", "CarbonDataset"


def make_carbon_reader(
    dataset_url: str,
    key: str | None = None,
    secret: str | None = None,
    endpoint: str | None = None,
    proxy: str | None = None,
    proxy_port: int | str | None = None,
    schema_fields: Any = None,
    reader_pool_type: str = "thread",
    workers_count: int = 10,
    results_queue_size: int = 100,
    shuffle_blocklets: bool = True,
    shuffle_row_drop_partitions: int = 1,
    predicate: Any = None,
    blocklet_selector: Any = None,
    num_epochs: int | None = 1,
    cur_shard: int | None = None,
    shard_count: int | None = None,
    cache_type: str | None = "null",
    cache_location: Any = None,
    cache_size_limit: int | None = None,
    cache_row_size_estimate: int | None = None,
    cache_extra_settings: dict[str, Any] | None = None,
    hdfs_driver: str = "libhdfs3",
    reader_engine: str = "reader_v1",
    reader_engine_params: dict[str, Any] | None = None,
    transform_spec: TransformSpec | None = None,
    *,
    seed: int | None = None,
) -> CarbonDataReader:
    """A namedtuple for each row of a Unischema dataset, decoded."""
    if reader_engine == "experimental_reader_v2":
        raise UnsupportedError("there is no experimental_reader_v2. Leave reader_engine out")
    if reader_engine != "reader_v1":
        raise ArgumentError(f"reader_engine must be 'reader_v1', not {reader_engine!r}")
    return _opened(locals(), batched=False)


def make_batch_carbon_reader(
    dataset_url: str,
    key: str | None = None,
    secret: str | None = None,
    endpoint: str | None = None,
    proxy: str | None = None,
    proxy_port: int | str | None = None,
    schema_fields: Any = None,
    reader_pool_type: str = "thread",
    workers_count: int = 10,
    results_queue_size: int = 100,
    shuffle_blocklets: bool = True,
    shuffle_row_drop_partitions: int = 1,
    predicate: Any = None,
    blocklet_selector: Any = None,
    num_epochs: int | None = 1,
    cur_shard: int | None = None,
    shard_count: int | None = None,
    cache_type: str | None = "null",
    cache_location: Any = None,
    cache_size_limit: int | None = None,
    cache_row_size_estimate: int | None = None,
    cache_extra_settings: dict[str, Any] | None = None,
    hdfs_driver: str = "libhdfs3",
    transform_spec: TransformSpec | None = None,
    *,
    seed: int | None = None,
) -> CarbonDataReader:
    """A namedtuple of columns for each blocklet of any CarbonData table. No codec is applied."""
    return _opened(locals(), batched=True)


def _opened(given: dict[str, Any], batched: bool) -> CarbonDataReader:
    options = _CarbonOptions(
        shuffle_row_groups=given["shuffle_blocklets"],
        rowgroup_selector=given["blocklet_selector"],
        **{field.name: given[field.name] for field in fields(ReaderOptions) if field.name in given},
    )
    catalog = catalog_of(*map(given.__getitem__, _LOCATION_ARGUMENTS))
    stored = catalog.unischema
    if batched and stored:
        warnings.warn(
            "this dataset has a Unischema, whose codecs make_batch_carbon_reader does not apply. "
            "Use make_carbon_reader, or is_batch=False, to have them decoded",
            stacklevel=3,
        )
    elif not batched and not stored:
        raise ReaderError(
            f"{catalog.files[0]}: make_carbon_reader needs a Unischema, and this table has none. "
            "make_batch_carbon_reader and CarbonDataset read plain CarbonData"
        )
    schema = stored or Unischema.from_arrow_schema(catalog)
    if not isinstance(options.schema_fields, NGram | None):
        options.schema_fields = _chosen(schema, options.schema_fields)
    return open_reader(CarbonDataReader, catalog, schema, options, batched)


def _chosen(schema: Unischema, given: Any) -> list[Any]:
    """Replaces each regex with its fields. In pycarbon it need only match the start of a name."""
    wanted = [given] if isinstance(given, str | UnischemaField) else list(given)
    patterns = compiled(one for one in wanted if isinstance(one, str))
    found = [one for one in wanted if not isinstance(one, str)]
    found += [f for name, f in schema.fields.items() if any(p.match(name) for p in patterns)]
    if wanted and not found:
        raise ArgumentError(
            f"no field matches {wanted!r}. A regex must match the start of one of "
            f"{sorted(schema.fields)}"
        )
    return found
