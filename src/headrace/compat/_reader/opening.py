"""Checking petastorm's arguments, and making a reader of them and a catalog."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._core.settings import settings
from headrace._formats.columnar.catalog import Catalog
from headrace._formats.columnar.filters import Filters
from headrace._ops.take import Repeat
from headrace._plan import checks
from headrace._plan.node import Node
from headrace._plan.random_state import RandomState, key_of
from headrace._plan.stored.fingerprint import Fingerprint
from headrace._schema.ngram import NGram, name_of
from headrace._schema.unischema import Unischema, sorted_by_name
from headrace.compat._reader import predicates, selectors
from headrace.compat._reader.cache import DiskCache, GroupCache, MemoryCache
from headrace.compat._reader.errors import NoDataAvailableError, ReaderError, UnsupportedError
from headrace.compat._reader.groups import GroupLoader, permutation
from headrace.compat._reader.reader import Reader
from headrace.compat._reader.stages import GroupWindows, RowGroups
from headrace.compat._reader.transform import TransformSpec, transform_schema
from headrace.compat._reader.work import RowFilter, RowProcessor

R = TypeVar("R", bound=Reader)


@dataclass(kw_only=True)
class ReaderOptions:
    """The arguments that both readers have, checked as far as they can be without the data."""

    cache_types: ClassVar[tuple[str | None, ...]] = ("null", None, "local-disk")
    sorts_fields: ClassVar[bool] = False
    """Whether tuples have their fields sorted, however those are stored or asked for."""
    group_noun: ClassVar[str] = "row groups"
    dataset_class: ClassVar[str] = "ParquetDataset"

    schema_fields: Any = None
    reader_pool_type: str = "thread"
    workers_count: int = 10
    seed: int | None = None
    shuffle_rows: bool = False
    shuffle_row_groups: bool = True
    shuffle_row_drop_partitions: int = 1
    predicate: Any = None
    rowgroup_selector: Any = None
    num_epochs: int | None = 1
    cur_shard: int | None = None
    shard_count: int | None = None
    shard_seed: int | None = None
    cache_type: str | None = "null"
    cache_location: Any = None
    cache_size_limit: int | None = None
    cache_extra_settings: Mapping[str, Any] | None = None
    transform_spec: TransformSpec | None = None
    filters: Any = None

    def __post_init__(self) -> None:
        _one_of("reader_pool_type", self.reader_pool_type, ("thread", "process", "dummy"))
        _one_of("cache_type", self.cache_type, self.cache_types)
        _int_at_least("shuffle_row_drop_partitions", self.shuffle_row_drop_partitions, 1)
        if self.reader_pool_type != "dummy":
            _int_at_least("workers_count", self.workers_count, 1)
        if self.num_epochs is not None:
            _int_at_least("num_epochs", self.num_epochs, 1)
        if (self.cur_shard is None) != (self.shard_count is None):
            raise ArgumentError("give both cur_shard and shard_count, or neither")
        if self.shard_count is not None:
            count = _int_at_least("shard_count", self.shard_count, 1)
            checks.index_below("cur_shard", _int_at_least("cur_shard", self.cur_shard, 0), count)
        if self.predicate is not None:
            predicates.checked(self.predicate)
        if not isinstance(self.transform_spec, TransformSpec | None):
            raise ArgumentError("transform_spec must be a TransformSpec, as in TransformSpec(func)")
        if not isinstance(self.schema_fields, NGram | Iterable | None):
            raise ArgumentError("schema_fields must be a list of fields and regexes, or an NGram")
        if self.cache_type == "local-disk" and self.cache_location is None:
            raise ArgumentError('cache_type="local-disk" needs a folder as cache_location')


def with_slashes(url: Any) -> str:
    """A dataset's URL must have a scheme. Hadoop's "file:/a" becomes "file:///a"."""
    if isinstance(url, str) and "://" in url:
        return url
    if isinstance(url, str) and url.startswith("file:/"):
        return "file://" + url.removeprefix("file:")
    if isinstance(url, str | os.PathLike):
        example = "file://" + os.path.abspath(url)
        raise ArgumentError(f"a dataset URL needs a scheme, as in {example!r}")
    raise ArgumentError(f"a dataset URL must be a string, not {type(url).__name__}")


def _one_of(name: str, value: Any, known: tuple[Any, ...]) -> None:
    if value not in known:
        raise ArgumentError(f"{name} must be one of {known}, not {value!r}")


def _int_at_least(name: str, value: Any, least: int) -> int:
    try:
        return checks.at_least(least)(name, value)
    except ArgumentTypeError as error:
        raise ArgumentError(str(error)) from None


def open_reader(
    kind: type[R], catalog: Catalog, stored: Unischema, options: ReaderOptions, batched: bool
) -> R:
    """`stored` describes the catalog's columns, in the order that tuples are to have."""
    ngram = _ngram(stored, options, batched)
    view = _view(stored, options.schema_fields, ngram)
    processor = _processor(view, options.transform_spec, batched)
    if options.sorts_fields:
        read, given = sorted_by_name(processor.read), sorted_by_name(processor.given)
        processor = replace(processor, read=read, given=given)
    filters = Filters.of(options.filters)
    predicate, slices = options.predicate, options.shuffle_row_drop_partitions
    by_folder = by_row = None
    if predicate is not None and _in_folders(catalog, predicate.get_fields()):
        by_folder = RowFilter(predicate, stored, False, processor.block_bytes)
    elif predicate is not None:
        by_row = RowFilter(predicate, stored, batched, processor.block_bytes)
    overlap = ngram.length - 1 if ngram else 0
    numbers = _numbers(catalog, filters, options)
    folder = os.path.dirname(catalog.files[0])
    cache = _cache(options, (folder, str(catalog.schema), filters, processor))
    rows = RowGroups(
        numbers,
        (
            f"{'batches' if batched else 'rows'} of {list(processor.given.fields)}",
            f"{slices} slices",
            f"filters {filters and Fingerprint(filters).key()}",
            "all" if predicate is None else predicates.outline(predicate),
        ),
        processor.func,
        bool(options.shuffle_row_groups),
        bool(options.shuffle_rows),
        RandomState.of(options.shard_seed if options.seed is None else options.seed),
        GroupLoader(catalog, processor, filters, by_folder, by_row, slices, overlap),
        processor,
        cache,
        options.reader_pool_type,
        options.workers_count if options.reader_pool_type != "dummy" else 1,
        _deferred_error(view, options, by_row is not None),
    )
    node = _windows(rows, ngram, processor.given) if ngram else rows
    if options.num_epochs != 1:
        node = Repeat(node, options.num_epochs)
    return kind(node, rows, ngram, options.num_epochs)


def _in_folders(catalog: Catalog, names: Iterable[str]) -> bool:
    """Whether these are all partition fields, whose values are in the names of folders."""
    wanted = set(names)
    return all(group.partition.keys() >= wanted for group in catalog.groups)


def _ngram(stored: Unischema, options: ReaderOptions, batched: bool) -> NGram | None:
    if not isinstance(ngram := options.schema_fields, NGram):
        return None
    if batched:
        raise UnsupportedError("a batch reader takes no NGram. Use the row reader")
    if options.shuffle_row_drop_partitions > 1 and not ngram.timestamp_overlap:
        raise UnsupportedError("shuffle_row_drop_partitions needs timestamp_overlap=True")
    # petastorm resolves the user's own NGram in place, and users call its methods afterwards.
    ngram.resolve_regex_field_names(stored)
    own = ngram._resolved(stored)
    if options.sorts_fields:
        for fields in own.fields.values():
            fields.sort(key=name_of)
    return own


def _view(stored: Unischema, wanted: Any, ngram: NGram | None) -> Unischema:
    if ngram:
        wanted = [*ngram.get_field_names_at_all_timesteps(), ngram.timestamp_field]
    view = stored.create_schema_view(wanted) if wanted else stored
    if not view.fields:
        raise ReaderError(
            f"no field matches {wanted!r}. A regex must match a whole name of {[*stored.fields]}"
        )
    return view


def _processor(view: Unischema, spec: TransformSpec | None, batched: bool) -> RowProcessor:
    size = settings().block_bytes
    if spec is None:
        return RowProcessor(view, view, None, frozenset(), batched, size)
    given = transform_schema(view, spec)
    if spec.func is None:
        view = Unischema(view._name, [f for n, f in view.fields.items() if n in given.fields])
    return RowProcessor(view, given, spec.func, frozenset(spec.removed_fields), batched, size)


def _numbers(catalog: Catalog, filters: Any, options: ReaderOptions) -> tuple[int, ...]:
    """The groups to read. They are never renumbered, so that shards and indexes stay valid."""
    numbers: Any = range(len(catalog.groups))
    if options.shard_count is not None:
        if len(numbers) < options.shard_count:
            raise NoDataAvailableError(
                f"{options.shard_count} shards need as many {options.group_noun}, and there are "
                f"{len(numbers)}. {options.dataset_class}'s for_rank shares out rows"
            )
        numbers = numbers[options.cur_shard :: options.shard_count]
    if options.rowgroup_selector is not None:
        chosen = selectors.selected(options.rowgroup_selector, catalog)
        numbers = [number for number in numbers if number in chosen]
    numbers = [n for n in numbers if catalog.may_match(catalog.groups[n], filters)]
    if options.shard_count is not None and options.shard_seed is not None:
        order = permutation(key_of(options.shard_seed, "shard"), len(numbers))
        numbers = map(numbers.__getitem__, order.tolist())
    return tuple(numbers)


def _cache(options: ReaderOptions, config: Any) -> GroupCache | None:
    if options.cache_type == "memory-cache":
        return MemoryCache()
    if options.cache_type != "local-disk":
        return None
    cleanup = bool((options.cache_extra_settings or {}).get("cleanup"))
    return DiskCache(os.fsdecode(options.cache_location), options.cache_size_limit, config, cleanup)


def _deferred_error(view: Unischema, options: ReaderOptions, by_row: bool) -> Exception | None:
    if options.predicate is not None:
        names = set(options.predicate.get_fields())
        if not names:
            return ArgumentError("the predicate's get_fields() names no field")
        if by_row and (unknown := sorted(names - set(view.fields))):
            return ArgumentError(
                f"the predicate needs {unknown}, and the fields being read are {[*view.fields]}"
            )
    cached = options.cache_type not in ("null", None)
    if cached and (by_row or options.shuffle_row_drop_partitions > 1):
        return ReaderError(
            f"a cache holds whole {options.group_noun}, so it cannot go with "
            "shuffle_row_drop_partitions, or with a predicate on other than partition fields"
        )
    return None


def _windows(rows: Node, ngram: NGram, schema: Unischema) -> Node:
    if (name := name_of(ngram.timestamp_field)) not in schema.fields:
        raise ArgumentError(f"the transform removes {name!r}, which is the NGram's timestamp")
    steps = {offset: ngram.get_schema_at_timestep(schema, offset) for offset in ngram._offsets}
    return GroupWindows(rows, repr(ngram), ngram, steps)
