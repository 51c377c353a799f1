"""petastorm's API, with no Spark. Put `headrace.compat.` before `petastorm` in each import."""

from headrace.compat.petastorm.codecs import (
    CompressedImageCodec,
    CompressedNdarrayCodec,
    DataframeColumnCodec,
    NdarrayCodec,
    ScalarCodec,
)
from headrace.compat.petastorm.errors import (
    DecodeFieldError,
    NoDataAvailableError,
    PetastormMetadataError,
)
from headrace.compat.petastorm.etl.dataset_metadata import (
    get_schema,
    get_schema_from_dataset_url,
    infer_or_load_unischema,
    materialize_dataset,
)
from headrace.compat.petastorm.etl.rowgroup_indexing import build_rowgroup_index
from headrace.compat.petastorm.ngram import NGram
from headrace.compat.petastorm.predicates import (
    PredicateBase,
    in_intersection,
    in_lambda,
    in_negate,
    in_pseudorandom_split,
    in_reduce,
    in_set,
)
from headrace.compat.petastorm.pytorch import (
    BatchedDataLoader,
    DataLoader,
    InMemBatchedDataLoader,
    decimal_friendly_collate,
)
from headrace.compat.petastorm.reader import Reader, make_batch_reader, make_reader
from headrace.compat.petastorm.selectors import (
    IntersectIndexSelector,
    RowGroupSelectorBase,
    SingleIndexSelector,
    UnionIndexSelector,
)
from headrace.compat.petastorm.spark_types import (
    BinaryType,
    BooleanType,
    ByteType,
    DateType,
    DecimalType,
    DoubleType,
    FloatType,
    IntegerType,
    LongType,
    ShortType,
    StringType,
    TimestampNTZType,
    TimestampType,
)
from headrace.compat.petastorm.tf_utils import make_petastorm_dataset, tf_tensors
from headrace.compat.petastorm.transform import TransformSpec, edit_field, transform_schema
from headrace.compat.petastorm.unischema import (
    Unischema,
    UnischemaField,
    dict_to_spark_row,
    insert_explicit_nulls,
    match_unischema_fields,
)
from headrace.compat.petastorm.weighted_sampling_reader import WeightedSamplingReader

__all__ = [
    "BatchedDataLoader",
    "BinaryType",
    "BooleanType",
    "ByteType",
    "CompressedImageCodec",
    "CompressedNdarrayCodec",
    "DataLoader",
    "DataframeColumnCodec",
    "DateType",
    "DecimalType",
    "DecodeFieldError",
    "DoubleType",
    "FloatType",
    "InMemBatchedDataLoader",
    "IntegerType",
    "IntersectIndexSelector",
    "LongType",
    "NGram",
    "NdarrayCodec",
    "NoDataAvailableError",
    "PetastormMetadataError",
    "PredicateBase",
    "Reader",
    "RowGroupSelectorBase",
    "ScalarCodec",
    "ShortType",
    "SingleIndexSelector",
    "StringType",
    "TimestampNTZType",
    "TimestampType",
    "TransformSpec",
    "UnionIndexSelector",
    "Unischema",
    "UnischemaField",
    "WeightedSamplingReader",
    "build_rowgroup_index",
    "decimal_friendly_collate",
    "dict_to_spark_row",
    "edit_field",
    "get_schema",
    "get_schema_from_dataset_url",
    "in_intersection",
    "in_lambda",
    "in_negate",
    "in_pseudorandom_split",
    "in_reduce",
    "in_set",
    "infer_or_load_unischema",
    "insert_explicit_nulls",
    "make_batch_reader",
    "make_petastorm_dataset",
    "make_reader",
    "match_unischema_fields",
    "materialize_dataset",
    "tf_tensors",
    "transform_schema",
]
