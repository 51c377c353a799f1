"""Stands in for `tf.data.experimental`.

A name that is missing, such as `service`, raises an error that says what to use instead.

`CsvDataset` and `make_csv_dataset` read cells as tf.data does, so text keeps its spaces, and only
an empty cell or `na_value` is missing. They also accept a byte-order mark, blank lines, and `3.0`
for an integer. Text in another encoding becomes UTF-8, and all rows need one width, even with
`select_cols`. `SqlDataset` raises for a value that does not fit its type. It and `group_by_reducer`
resume by reading their input again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from inspect import Signature, signature
from typing import Any, NamedTuple

import numpy as np

from headrace._core import nests, specs, values
from headrace._core.blocks import Rows
from headrace._core.errors import ArgumentError
from headrace._core.values import Optional as Optional
from headrace._dataset import Dataset
from headrace._dataset.base import dataset_of
from headrace._dataset.options import DEVICE
from headrace._dataset.options import AutoShardPolicy as AutoShardPolicy
from headrace._dataset.options import AutotuneAlgorithm as AutotuneAlgorithm
from headrace._dataset.options import AutotuneOptions as AutotuneOptions
from headrace._dataset.options import DistributeOptions as DistributeOptions
from headrace._dataset.options import ExternalStatePolicy as ExternalStatePolicy
from headrace._dataset.options import OptimizationOptions as OptimizationOptions
from headrace._dataset.options import ServiceOptions as ServiceOptions
from headrace._dataset.options import ThreadingOptions as ThreadingOptions
from headrace._formats.records import writer
from headrace._ops.asserted import AssertCardinality
from headrace._ops.memory import Stored
from headrace._ops.reducer import GroupByReducer
from headrace._plan import checks
from headrace._plan.checks import AUTOTUNE as AUTOTUNE
from headrace._plan.iterator import DatasetIterator
from headrace._plan.node import INFINITE_CARDINALITY as INFINITE_CARDINALITY
from headrace._plan.node import UNKNOWN_CARDINALITY as UNKNOWN_CARDINALITY
from headrace.compat.tfdata._csv import CsvDataset as CsvDataset
from headrace.compat.tfdata._csv import make_csv_dataset as make_csv_dataset
from headrace.compat.tfdata._readers import SqlDataset as SqlDataset
from headrace.compat.tfdata._readers import (
    make_batched_features_dataset as make_batched_features_dataset,
)
from headrace.compat.tfdata._readers import parsed

__all__ = [
    *("AUTOTUNE", "AutoShardPolicy", "AutotuneAlgorithm", "AutotuneOptions", "Counter"),
    *("CsvDataset", "DistributeOptions", "ExternalStatePolicy", "INFINITE_CARDINALITY"),
    *("OptimizationOptions", "Optional", "RandomDataset", "Reducer", "ServiceOptions"),
    *("SqlDataset", "TFRecordWriter", "ThreadingOptions", "UNKNOWN_CARDINALITY"),
    *("assert_cardinality", "at", "bucket_by_sequence_length", "cardinality"),
    *("choose_from_datasets", "dense_to_ragged_batch", "dense_to_sparse_batch"),
    *("enumerate_dataset", "from_list", "get_next_as_optional", "get_single_element"),
    *("get_structure", "group_by_reducer", "group_by_window", "ignore_errors", "load"),
    *("make_batched_features_dataset", "make_csv_dataset", "map_and_batch", "pad_to_cardinality"),
    *("parallel_interleave", "parse_example_dataset", "prefetch_to_device", "rejection_resample"),
    *("sample_from_datasets", "save", "scan", "shuffle_and_repeat", "snapshot", "take_while"),
    *("unbatch", "unique"),
]

Transformation = Callable[[Dataset], Dataset]
Function = Callable[..., Any]

_TABLES = "Make the table with tf.lookup.KeyValueTensorInitializer, or use a dict"
_INSTEAD = {
    "service": "Give each process its own share with partition or for_rank",
    "distributed_save": "Save each share of partition in its own process",
    "SHARD_HINT": "Give each worker its share with partition(workers, index)",
    "copy_to_device": "Use prefetch_to_device, or to_dataloader(device=...) or to_jax()",
    "enable_debug_mode": "A plain function always runs as Python, so a debugger works in it",
    "get_model_proto": "Use the dataset's profile() and explain()",
    "make_saveable_from_iterator": "Use the iterator's state_dict and load_state_dict",
    "to_variant": "Use TensorFlow's on the dataset's to_tensorflow()",
    "from_variant": "Use Dataset.from_tensorflow on what TensorFlow's gives",
    **dict.fromkeys(
        ("DatasetInitializer", "table_from_dataset", "index_table_from_dataset"), _TABLES
    ),
}


def __getattr__(name: str) -> Any:
    instead = _INSTEAD.get(name, "Use TensorFlow's on the dataset's to_tensorflow()")
    raise AttributeError(f"headrace's tfdata.experimental has no {name}. {instead}")


def _for_apply(method: Callable[..., Dataset]) -> Callable[..., Transformation]:
    def transformation(*args: Any, **options: Any) -> Transformation:
        return lambda dataset: method(dataset, *args, **options)

    _, *parameters = signature(method).parameters.values()
    vars(transformation)["__signature__"] = Signature(parameters)
    transformation.__doc__ = f"`Dataset.{method.__name__}`, for `apply`."
    return transformation


bucket_by_sequence_length = _for_apply(Dataset.bucket_by_sequence_length)
dense_to_sparse_batch = _for_apply(Dataset.sparse_batch)
enumerate_dataset = _for_apply(Dataset.enumerate)
group_by_window = _for_apply(Dataset.group_by_window)
ignore_errors = _for_apply(Dataset.ignore_errors)
rejection_resample = _for_apply(Dataset.rejection_resample)
scan = _for_apply(Dataset.scan)
snapshot = _for_apply(Dataset.snapshot)
take_while = _for_apply(Dataset.take_while)
unbatch = _for_apply(Dataset.unbatch)
unique = _for_apply(Dataset.unique)

Counter, RandomDataset, load = Dataset.counter, Dataset.random, Dataset.load
sample_from_datasets = Dataset.sample_from_datasets


def get_next_as_optional(iterator: DatasetIterator) -> Optional:
    """`iterator.get_next_as_optional()`."""
    return iterator.get_next_as_optional()


def cardinality(dataset: Dataset) -> int:
    """`dataset.cardinality()`."""
    return dataset.cardinality()


def get_single_element(dataset: Dataset) -> Any:
    """`dataset.get_single_element()`."""
    return dataset.get_single_element()


def get_structure(dataset_or_iterator: Dataset | DatasetIterator) -> specs.Spec:
    """The `element_spec` of a dataset or iterator."""
    return dataset_or_iterator.element_spec


def save(
    dataset: Dataset,
    path: Any,
    compression: str | None = None,
    shard_func: Function | None = None,
    checkpoint_args: Any = None,
) -> None:
    """`Dataset.save`, as a function."""
    dataset.save(path, compression, shard_func, checkpoint_args)


def at(dataset: Dataset, index: int) -> Any:
    """`dataset[index]`."""
    return dataset[checks.at_least(0)("index", index)]


def choose_from_datasets(
    datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = False
) -> Dataset:
    """`Dataset.choose_from_datasets`, but by default it skips exhausted datasets."""
    return Dataset.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def from_list(elements: Iterable[Any], name: str | None = None) -> Dataset:
    """A dataset of `elements`, which must all have the same structure."""
    if not (rows := list(map(values.convert, elements))):
        raise ArgumentError("elements must not be empty")
    node = Stored(Rows(rows, shared=True), name=name)
    node.spec(guess=False)  # It raises unless they have one nest.
    return dataset_of(node)


def dense_to_ragged_batch(
    batch_size: int, drop_remainder: bool = False, row_splits_dtype: Any = np.int64
) -> Transformation:
    """`Dataset.ragged_batch`, for `apply`. Row splits are always int64."""
    return lambda dataset: dataset.ragged_batch(batch_size, drop_remainder)


def map_and_batch(
    map_func: Function,
    batch_size: int,
    num_parallel_batches: int | None = None,
    drop_remainder: bool = False,
    num_parallel_calls: int | None = None,
) -> Transformation:
    """`map` and then `batch`, for `apply`."""
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ArgumentError("give num_parallel_batches or num_parallel_calls, but not both")
    calls = num_parallel_calls if num_parallel_batches is None else AUTOTUNE
    return lambda dataset: dataset.map(map_func, calls).batch(batch_size, drop_remainder)


def shuffle_and_repeat(
    buffer_size: int, count: int | None = None, seed: int | None = None
) -> Transformation:
    """`shuffle` and then `repeat`, for `apply`."""
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def parallel_interleave(
    map_func: Function,
    cycle_length: int,
    block_length: int = 1,
    sloppy: bool | None = False,
    buffer_output_elements: int | None = None,
    prefetch_input_elements: int | None = None,
) -> Transformation:
    """A parallel `interleave`, for `apply`. The two buffer sizes have no effect."""
    ordered = None if sloppy is None else not sloppy
    return lambda paths: paths.interleave(map_func, cycle_length, block_length, AUTOTUNE, ordered)


def parse_example_dataset(
    features: Mapping[str, Any], num_parallel_calls: int = 1, deterministic: bool | None = None
) -> Transformation:
    """Maps `hr.parse_example` over batches, for `apply`."""
    return lambda batches: parsed(batches, features, num_parallel_calls, deterministic)


def prefetch_to_device(device: str, buffer_size: int | None = None) -> Transformation:
    """`prefetch`, after which `to_tensorflow` puts the elements on the device."""

    def prefetched(dataset: Dataset) -> Dataset:
        made = dataset.prefetch(buffer_size)
        made._options = {**made._options, DEVICE: checks.text("device", device)}
        return made

    return prefetched


def assert_cardinality(expected_cardinality: int) -> Transformation:
    """Declares a dataset's length, for `apply`. Reading raises if it is wrong."""

    def asserted(dataset: Dataset) -> Dataset:
        node = AssertCardinality(dataset._node, expected_cardinality)
        if (known := dataset.cardinality()) == UNKNOWN_CARDINALITY:
            return dataset_of(node, dataset)
        if known != node.expected_cardinality:
            raise node.misfit("no end" if known == INFINITE_CARDINALITY else f"{known:,}")
        return dataset

    return asserted


def _marked(element: dict[str, Any], key: str) -> dict[str, Any]:
    return element | {key: True}


def _zeros(spec: Any) -> Any:
    if type(spec) is not specs.TensorSpec or spec.shape is None or None in spec.shape:
        raise ArgumentError(f"pad_to_cardinality needs arrays of fixed shapes, unlike {spec}")
    return np.full(spec.shape, b"" if spec.dtype == specs.string else 0, spec.dtype)


def pad_to_cardinality(cardinality: int, mask_key: str = "valid") -> Transformation:
    """Pads a dataset of dicts to a length, and marks the real ones by `mask_key`."""

    def padded(dataset: Dataset) -> Dataset:
        if not 0 <= (size := dataset.cardinality()) <= checks.whole("cardinality", cardinality):
            raise ArgumentError(
                f"pad_to_cardinality needs a known cardinality of at most {cardinality}, not "
                f"{size}. assert_cardinality declares one"
            )
        if not isinstance(spec := dataset.element_spec, dict):
            raise ArgumentError(f"pad_to_cardinality needs dicts, not {specs.show(spec)}")
        filler = Dataset.from_tensors(nests.map_leaves(_zeros, spec) | {mask_key: False})
        marked = dataset.map(partial(_marked, key=mask_key), output_signature=filler.element_spec)
        return marked.concatenate(filler.repeat(cardinality - size))

    return padded


class Reducer(NamedTuple):
    init_func: Function
    reduce_func: Function
    finalize_func: Function


def group_by_reducer(key_func: Function, reducer: Reducer) -> Transformation:
    """Reduces the elements of each key with a `Reducer`, for `apply`."""
    functions = reducer.init_func, reducer.reduce_func, reducer.finalize_func
    return lambda dataset: dataset_of(GroupByReducer(dataset._node, key_func, *functions), dataset)


class TFRecordWriter(NamedTuple):
    filename: Any
    compression_type: str | None = None

    def write(self, dataset: Dataset) -> None:
        with writer.TFRecordWriter(self.filename, self.compression_type) as records:
            for record in dataset:
                records.write(record)
