"""The public names, imported when they are first used."""

import os
import sys
from functools import cache
from importlib import import_module
from threading import RLock

HOMES = {
    "_core.errors": (
        "ArgumentError",
        "ArgumentTypeError",
        "ExistingFileError",
        "FileChangedError",
        "FormatError",
        "HeadraceError",
        "MissingFileError",
        "MissingPackageError",
        "SpecError",
        "StateError",
        "StoreError",
        "WorkerError",
    ),
    "_core.ragged": ("RaggedTensor",),
    "_core.sparse": ("SparseTensor",),
    "_core.specs": (
        "DatasetSpec",
        "OptionalSpec",
        "RaggedTensorSpec",
        "SparseTensorSpec",
        "TensorSpec",
        "spec_of",
        "string",
    ),
    "_core.values": ("Optional",),
    "_dataset": ("Dataset",),
    "_formats.carbon.format": ("read_carbon",),
    "_formats.example": (
        "FixedLenFeature",
        "VarLenFeature",
        "encode_example",
        "parse_example",
        "parse_single_example",
    ),
    "_formats.lines": ("read_text",),
    "_formats.literal": ("read_literal", "write_literal"),
    "_formats.records.writer": ("TFRecordWriter",),
    "_formats.table": ("read_table", "read_tables"),
    "_plan.checks": ("AUTOTUNE",),
    "_plan.iterator": ("DatasetIterator",),
    "_plan.node": ("INFINITE_CARDINALITY", "UNKNOWN_CARDINALITY"),
    "_schema.codecs": (
        "CompressedImageCodec",
        "CompressedNdarrayCodec",
        "NdarrayCodec",
        "ScalarCodec",
    ),
    "_schema.ngram": ("NGram",),
    "_schema.unischema": ("Unischema", "UnischemaField"),
    "_sources": (
        "CsvDataset",
        "FixedLengthRecordDataset",
        "TableDataset",
        "TextLineDataset",
        "TFRecordDataset",
        "table_dataset_from_directory",
    ),
    "_sources.columnar": ("CarbonDataset", "ParquetDataset"),
    "_sources.writing": ("write_carbon", "write_dataset"),
    "formats": ("formats",),
}
_RENAMED = {"INFINITE_CARDINALITY": "INFINITE", "UNKNOWN_CARDINALITY": "UNKNOWN"}
_HOME_OF = {name: f"headrace.{home}" for home, held in HOMES.items() for name in held}
# Two threads that enter one package by different modules could each wait for the other's.
_importing = RLock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


def find(name: str) -> object:
    if name not in _HOME_OF:
        package = sys.modules["headrace"]
        raise AttributeError(f"module 'headrace' has no attribute {name!r}", name=name, obj=package)
    value = _load(name)
    if "headrace._dataset" in sys.modules:
        load_all()
    return value


def names() -> list[str]:
    return sorted({*vars(sys.modules["headrace"]), *_HOME_OF})


@cache
def load_all() -> None:
    """Stages and formats register as they are imported, and a plan may need any of them."""
    for name in _HOME_OF:
        _load(name)


def _load(name: str) -> object:
    with _importing:
        home = import_module(_HOME_OF[name])
    value = home if home.__name__ == f"headrace.{name}" else getattr(home, _RENAMED.get(name, name))
    setattr(sys.modules["headrace"], name, value)
    return value
