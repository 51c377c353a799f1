"""The API of petastorm 0.13.1, with no Spark, JVM or OpenCV.

Put `headrace.compat.` before `petastorm` in each import. This package also has all the names of its
modules, and Spark's types. pandas is needed only for a batch reader's transform or predicate.
`make_reader` and `make_batch_reader` list how the readers differ.

- Writing: `materialize_dataset` and `dict_to_spark_row` raise `NotImplementedError`, so use
  `hr.write_dataset`. So does `build_rowgroup_index`: use `filters` on sorted or partitioned rows.
  Stored indexes are still read. In place of `make_spark_converter`, write Parquet with Spark and
  use `make_batch_reader`.
- Schemas: the stored schema is read as data and never unpickled. `get_schema` and
  `infer_or_load_unischema` take today's pyarrow `ParquetDataset` or a URL. Setting
  `_UNISCHEMA_FIELD_ORDER` to `"alphabetical"` also sorts the stored schemas that are opened
  afterwards, by any reader.
- `in_pseudorandom_split` gives petastorm's subsets. Alone, or under `in_negate` or `in_reduce` with
  `all` or `any`, that includes null floats and escaped partition values.
- `WeightedSamplingReader` takes `seed` and has `reset()`.
"""

# ruff: noqa: F403
from headrace.compat.petastorm.codecs import *
from headrace.compat.petastorm.errors import *
from headrace.compat.petastorm.etl.dataset_metadata import *
from headrace.compat.petastorm.etl.rowgroup_indexing import *
from headrace.compat.petastorm.ngram import *
from headrace.compat.petastorm.predicates import *
from headrace.compat.petastorm.pytorch import *
from headrace.compat.petastorm.reader import *
from headrace.compat.petastorm.selectors import *
from headrace.compat.petastorm.spark_types import *
from headrace.compat.petastorm.tf_utils import *
from headrace.compat.petastorm.transform import *
from headrace.compat.petastorm.unischema import *
from headrace.compat.petastorm.weighted_sampling_reader import *

# The submodules themselves are left out, since `codecs` is one of them.
__all__ = sorted(name for name, value in vars().items() if callable(value))
