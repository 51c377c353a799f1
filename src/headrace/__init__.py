"""Carries data from files to tensors."""

from headrace.core.errors import (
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
    WorkerError,
)
from headrace.core.sparse import SparseTensor
from headrace.core.specs import (
    DatasetSpec,
    OptionalSpec,
    SparseTensorSpec,
    TensorSpec,
    spec_of,
    string,
)
from headrace.core.values import Optional
from headrace.dataset import Dataset
from headrace.formats.carbon.format import read_carbon
from headrace.formats.example import (
    FixedLenFeature,
    VarLenFeature,
    encode_example,
    parse_example,
    parse_single_example,
)
from headrace.formats.lines import read_text
from headrace.formats.literal import read_literal, write_literal
from headrace.formats.records.writer import TFRecordWriter
from headrace.formats.table import read_table, read_tables
from headrace.plan.checks import AUTOTUNE
from headrace.plan.iterator import DatasetIterator
from headrace.plan.node import INFINITE as INFINITE_CARDINALITY
from headrace.plan.node import UNKNOWN as UNKNOWN_CARDINALITY
from headrace.schema.codecs import (
    CompressedImageCodec,
    CompressedNdarrayCodec,
    NdarrayCodec,
    ScalarCodec,
)
from headrace.schema.ngram import NGram
from headrace.schema.unischema import Unischema, UnischemaField
from headrace.sources import (
    CsvDataset,
    FixedLengthRecordDataset,
    TableDataset,
    TextLineDataset,
    TFRecordDataset,
    table_dataset_from_directory,
)
from headrace.sources.columnar import CarbonDataset, ParquetDataset
from headrace.sources.writing import write_carbon, write_dataset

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
    "ScalarCodec",
    "SparseTensor",
    "SparseTensorSpec",
    "SpecError",
    "StateError",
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
