"""Carries data from files to tensors."""

import typing as _typing

# Editors and type checkers read these. At run time `_lazy` imports each name when it is first used.
if _typing.TYPE_CHECKING:
    from headrace import formats
    from headrace._core.errors import (
        ArgumentError,
        ArgumentTypeError,
        ExistingFileError,
        FileChangedError,
        FormatError,
        HeadraceError,
        MissingFileError,
        MissingPackageError,
        SpecError,
        StateError,
        StoreError,
        WorkerError,
    )
    from headrace._core.ragged import RaggedTensor
    from headrace._core.sparse import SparseTensor
    from headrace._core.specs import (
        DatasetSpec,
        OptionalSpec,
        RaggedTensorSpec,
        SparseTensorSpec,
        TensorSpec,
        spec_of,
        string,
    )
    from headrace._core.values import Optional
    from headrace._dataset import Dataset
    from headrace._formats.carbon.format import read_carbon
    from headrace._formats.example import (
        FixedLenFeature,
        VarLenFeature,
        encode_example,
        parse_example,
        parse_single_example,
    )
    from headrace._formats.lines import read_text
    from headrace._formats.literal import read_literal, write_literal
    from headrace._formats.records.writer import TFRecordWriter
    from headrace._formats.table import read_table, read_tables
    from headrace._plan.checks import AUTOTUNE
    from headrace._plan.iterator import DatasetIterator
    from headrace._plan.node import INFINITE as INFINITE_CARDINALITY
    from headrace._plan.node import UNKNOWN as UNKNOWN_CARDINALITY
    from headrace._schema.codecs import (
        CompressedImageCodec,
        CompressedNdarrayCodec,
        NdarrayCodec,
        ScalarCodec,
    )
    from headrace._schema.field import UnischemaField
    from headrace._schema.ngram import NGram
    from headrace._schema.unischema import Unischema
    from headrace._sources import (
        CsvDataset,
        FixedLengthRecordDataset,
        TableDataset,
        TextLineDataset,
        TFRecordDataset,
        table_dataset_from_directory,
    )
    from headrace._sources.columnar import CarbonDataset, ParquetDataset
    from headrace._sources.writing import write_carbon, write_dataset
else:
    from headrace._lazy import find as __getattr__  # noqa: F401
    from headrace._lazy import names as __dir__  # noqa: F401

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "ArgumentError",
    "ArgumentTypeError",
    "CarbonDataset",
    "CompressedImageCodec",
    "CompressedNdarrayCodec",
    "CsvDataset",
    "Dataset",
    "DatasetIterator",
    "DatasetSpec",
    "ExistingFileError",
    "FileChangedError",
    "FixedLenFeature",
    "FixedLengthRecordDataset",
    "FormatError",
    "HeadraceError",
    "MissingFileError",
    "MissingPackageError",
    "NGram",
    "NdarrayCodec",
    "Optional",
    "OptionalSpec",
    "ParquetDataset",
    "RaggedTensor",
    "RaggedTensorSpec",
    "ScalarCodec",
    "SparseTensor",
    "SparseTensorSpec",
    "SpecError",
    "StateError",
    "StoreError",
    "TFRecordDataset",
    "TFRecordWriter",
    "TableDataset",
    "TensorSpec",
    "TextLineDataset",
    "Unischema",
    "UnischemaField",
    "VarLenFeature",
    "WorkerError",
    "encode_example",
    "formats",
    "parse_example",
    "parse_single_example",
    "read_carbon",
    "read_literal",
    "read_table",
    "read_tables",
    "read_text",
    "spec_of",
    "string",
    "table_dataset_from_directory",
    "write_carbon",
    "write_dataset",
    "write_literal",
]
