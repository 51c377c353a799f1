"""petastorm's API, with no Spark. Put `headrace.compat.` before `petastorm` in each import."""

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
