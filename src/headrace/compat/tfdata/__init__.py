"""Stands in for `tf.data`. See docs/from-tfdata.md."""

from dataclasses import dataclass
from typing import Any

from headrace._core.specs import DatasetSpec
from headrace._dataset import Dataset
from headrace._dataset.options import Options, ThreadingOptions
from headrace._plan.checks import AUTOTUNE
from headrace._plan.iterator import DatasetIterator as Iterator
from headrace._plan.iterator import DatasetIterator as NumpyIterator
from headrace._plan.node import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY
from headrace._sources.records import FixedLengthRecordDataset, TFRecordDataset
from headrace._sources.text import TextLineDataset
from headrace.compat.tfdata import experimental

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "DatasetSpec",
    "FixedLengthRecordDataset",
    "Iterator",
    "IteratorSpec",
    "NumpyIterator",
    "Options",
    "TFRecordDataset",
    "TextLineDataset",
    "ThreadingOptions",
    "experimental",
]


@dataclass(frozen=True)
class IteratorSpec:
    """It only holds the spec. A `tf.function` takes the iterator of a `to_tensorflow()`."""

    element_spec: Any
