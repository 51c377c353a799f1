"""headrace reads files into batches of tensors, with tf.data's `Dataset` API.

Only the names in this reference are public. `help()` shows the same text. Its terms are defined in
docs/first-steps.md and docs/many-machines.md. Its examples assume `import headrace as hr`, `import
numpy as np` and `from pathlib import Path`.

These arguments mean the same wherever they appear:

- `files`: a path, glob, folder or URL, or a list of those. The dataset classes also take a dataset
  of paths. A path is a `str`, `bytes` or `os.PathLike`. See docs/files.md.
- `compression_type`: `"GZIP"`, `"ZLIB"`, `"BZ2"`, `"XZ"`, `"ZSTD"`, `"ZIP"`, or `""` for none. By
  default a reader goes by the suffix and then the first bytes, and a writer by the suffix.
- `num_parallel_reads`: the number of threads, by default one per core. It never changes the order.
- `storage_options`: a dict of options for the fsspec file system of a URL.
- `name`: a label for a stage in `explain`, `profile` and errors.

An element is a value, or a tuple, namedtuple or dict of elements. Values are NumPy arrays and
scalars, `bytes`, sparse and ragged tensors, optionals, datasets and None. What your functions
return is converted:

- A `float` becomes float32 and an `int` int32, or 64 bits if it is too large for those.
- A list becomes one array, and any `Mapping` a dict.
- A `str` stays a `str`, but sources such as `from_tensor_slices` turn it into UTF-8 `bytes`.
- Any other object passes through unchanged.
- A cast that would wrap an integer around or make a finite value infinite raises.

The constants are:

- `AUTOTUNE`: lets headrace choose a number of threads or a `prefetch` size.
- `INFINITE_CARDINALITY`, `UNKNOWN_CARDINALITY`: what `cardinality` returns for an endless dataset,
  and for a length that only reading would tell.
- `string`: the dtype of strings, which is `np.dtype(object)`.
"""

import typing as _typing

# Editors and type checkers read these, and take `name as name` for a public name. At run time
# `_lazy` reads them too, and imports each name when it is first used.
if _typing.TYPE_CHECKING:
    from headrace import formats as formats
    from headrace._core.errors import ArgumentError as ArgumentError
    from headrace._core.errors import ArgumentTypeError as ArgumentTypeError
    from headrace._core.errors import ExistingFileError as ExistingFileError
    from headrace._core.errors import FileChangedError as FileChangedError
    from headrace._core.errors import FormatError as FormatError
    from headrace._core.errors import HeadraceError as HeadraceError
    from headrace._core.errors import MissingFileError as MissingFileError
    from headrace._core.errors import MissingPackageError as MissingPackageError
    from headrace._core.errors import SpecError as SpecError
    from headrace._core.errors import StateError as StateError
    from headrace._core.errors import StoreError as StoreError
    from headrace._core.errors import WorkerError as WorkerError
    from headrace._core.ragged import RaggedTensor as RaggedTensor
    from headrace._core.sparse import SparseTensor as SparseTensor
    from headrace._core.specs import DatasetSpec as DatasetSpec
    from headrace._core.specs import OptionalSpec as OptionalSpec
    from headrace._core.specs import RaggedTensorSpec as RaggedTensorSpec
    from headrace._core.specs import SparseTensorSpec as SparseTensorSpec
    from headrace._core.specs import TensorSpec as TensorSpec
    from headrace._core.specs import spec_of as spec_of
    from headrace._core.specs import string as string
    from headrace._core.values import Optional as Optional
    from headrace._dataset import Dataset as Dataset
    from headrace._formats.carbon.format import read_carbon as read_carbon
    from headrace._formats.example.encoding import encode_example as encode_example
    from headrace._formats.example.features import FixedLenFeature as FixedLenFeature
    from headrace._formats.example.features import (
        FixedLenSequenceFeature as FixedLenSequenceFeature,
    )
    from headrace._formats.example.features import RaggedFeature as RaggedFeature
    from headrace._formats.example.features import VarLenFeature as VarLenFeature
    from headrace._formats.example.parsing import parse_example as parse_example
    from headrace._formats.example.parsing import parse_sequence_example as parse_sequence_example
    from headrace._formats.example.parsing import parse_single_example as parse_single_example
    from headrace._formats.example.parsing import (
        parse_single_sequence_example as parse_single_sequence_example,
    )
    from headrace._formats.example.tensors import decode_raw as decode_raw
    from headrace._formats.example.tensors import parse_tensor as parse_tensor
    from headrace._formats.lines import read_text as read_text
    from headrace._formats.literal.reading import read_literal as read_literal
    from headrace._formats.literal.writing import write_literal as write_literal
    from headrace._formats.records.writer import TFRecordWriter as TFRecordWriter
    from headrace._formats.table.stack import read_tables as read_tables
    from headrace._formats.table.whole import read_table as read_table
    from headrace._images.decoding import decode_image as decode_image
    from headrace._plan.checks import AUTOTUNE as AUTOTUNE
    from headrace._plan.iterator import DatasetIterator as DatasetIterator
    from headrace._plan.node import INFINITE_CARDINALITY as INFINITE_CARDINALITY
    from headrace._plan.node import UNKNOWN_CARDINALITY as UNKNOWN_CARDINALITY
    from headrace._schema.codecs import CompressedImageCodec as CompressedImageCodec
    from headrace._schema.codecs import CompressedNdarrayCodec as CompressedNdarrayCodec
    from headrace._schema.codecs import NdarrayCodec as NdarrayCodec
    from headrace._schema.codecs import ScalarCodec as ScalarCodec
    from headrace._schema.field import UnischemaField as UnischemaField
    from headrace._schema.ngram import NGram as NGram
    from headrace._schema.unischema import Unischema as Unischema
    from headrace._sources.arrays import Hdf5Dataset as Hdf5Dataset
    from headrace._sources.arrays import NpyDataset as NpyDataset
    from headrace._sources.arrays import TokenDataset as TokenDataset
    from headrace._sources.columnar import ArrowDataset as ArrowDataset
    from headrace._sources.columnar import CarbonDataset as CarbonDataset
    from headrace._sources.columnar import ParquetDataset as ParquetDataset
    from headrace._sources.csv import CsvDataset as CsvDataset
    from headrace._sources.images import ImageFolderDataset as ImageFolderDataset
    from headrace._sources.images import WebDataset as WebDataset
    from headrace._sources.images import (
        image_dataset_from_directory as image_dataset_from_directory,
    )
    from headrace._sources.keras import text_dataset_from_directory as text_dataset_from_directory
    from headrace._sources.keras import (
        timeseries_dataset_from_array as timeseries_dataset_from_array,
    )
    from headrace._sources.records import FixedLengthRecordDataset as FixedLengthRecordDataset
    from headrace._sources.records import TFRecordDataset as TFRecordDataset
    from headrace._sources.tables import TableDataset as TableDataset
    from headrace._sources.tables import (
        table_dataset_from_directory as table_dataset_from_directory,
    )
    from headrace._sources.text import JsonDataset as JsonDataset
    from headrace._sources.text import TextLineDataset as TextLineDataset
    from headrace._sources.writing import write_carbon as write_carbon
    from headrace._sources.writing import write_dataset as write_dataset
    from headrace._storage.contents import read_file as read_file
else:
    from headrace import _lazy

    __all__ = sorted(_lazy.homes(__name__))
    __getattr__ = _lazy.finder(__name__)

    def __dir__():
        return sorted({*globals(), *__all__})
