"""Stands in for `tf.data`. `tfdata.Dataset` is `hr.Dataset`, with the same methods and arguments.

The tests run both libraries side by side. These are the differences.

**Names.** `tf.io.parse_example`, its features and siblings, `decode_raw`, `parse_tensor`,
`read_file`, `SparseTensor`, `RaggedTensor`, `Optional`, `TensorSpec` and Keras's three loaders are
in `hr`. Dtypes are NumPy's and shapes are tuples, though TensorFlow's are accepted. Errors are your
function's own or an `hr.HeadraceError`, and the end is `StopIteration`. `state_dict` replaces
`tf.train.Checkpoint`. There are no sessions or initializable iterators.

**A `tf.function`** gets tensors, runs as a graph on the CPU, and may use lookup tables, variables
and Keras layers. Its results become NumPy values again.

- It is traced once for its input's spec: by `map` at once, and by other stages at the first call.
  After a plain function it is traced for the first element, and again when a size changes.
- A call costs tens of microseconds, so map over batches where you can.
- One that takes or makes datasets runs eagerly, and functions that it passes on need their own
  decorator.
- Its random ops follow TensorFlow's seeds, so a resumed run does not repeat them.
- TensorFlow may hang after a fork. So `to_dataloader` uses no workers for it, and your own
  `DataLoader` needs `multiprocessing_context="spawn"`.

**A plain function** is called for each element, as `Dataset.map` describes. Most TensorFlow ops
accept its NumPy values, and run eagerly and slowly. Its spec is a guess, which never decides a
length or refuses a dataset. So without `output_signature`, `unbatch` after it has an unknown
cardinality, `concatenate` finds a dtype mismatch only on reading, and an empty dataset has no spec.
`padded_batch` leaves all sizes open if none varied in the guess.

**Values.**

- Elements are NumPy values and `bytes`, `cardinality()` is an `int`, and arithmetic follows NumPy's
  promotion rules. `[2, np.int64(1)]` is int64.
- A list that a function returns is one array, so write `return x, y`. A list of TensorFlow tensors
  is still a tuple.
- A `str` from a function stays a `str`. Any `Mapping` becomes a dict. Other objects, a `range`
  included, pass through, have the dtype `hr.string`, and batch into object arrays. PyTorch and JAX
  tensors pass through too, and batch into NumPy arrays.
- A Python float stays float64 if float32 would make it infinite, or if it is below 2**53 and
  float32 would change it by 1 or more.
- An empty list is float32, but takes its neighbours' dtype in a batch or a spec.
- A sparse index outside `dense_shape` raises, as does a `range` or `counter` beyond its dtype.

**Randomness.** A seed fixes the draws by itself, and they differ from TensorFlow's. After
`tf.random.set_seed` or `keras.utils.set_random_seed`, an unseeded stage repeats between runs, but
still counts as unseeded where ranks must agree. An unseeded `shard` is disjoint, and a `zip` of two
`list_files` keeps its pairs. `take` beside `skip` after a shuffle is refused, because they would
overlap. `rejection_resample` never repeats an element.

**Files.** `num_parallel_reads` never mixes files, and `interleave` defaults to a cycle of 8 and not
the core count, so the order is the same on any machine. Any pattern of `list_files` that matches
nothing raises, as does a truncated gzip file. A line keeps a lone carriage return, and loses a
leading byte-order mark. The files of `cache`, `save` and `snapshot` have their own format, so
neither library reads the other's.

**Operators.**

- With `ignore_errors` after `batch` or `window`, only the failed element is lost. Before it, `skip`
  counts the good elements and `shard` counts all, so shards stay disjoint.
- A predicate may return any scalar but None. The state of `scan` and `reduce` may widen, and may be
  any object. `unique` takes any element, and `group_by_window` also takes string keys.
  `from_generator` needs no signature.
- `padding_values` may be any number that fits, but not a float for integers. `bucket_boundaries`
  must ascend. With no spec or `padded_shapes`, `pad_to_bucket_boundary` pads each axis that has
  varied so far, or has always been as long as the element.
- `batch` also takes sparse batches and optionals, and `padded_batch` takes None. Rows of a ragged
  tensor from a function batch densely after `save`, a file `cache` or `group_by_window`, unless the
  function has an `output_signature`.
- An endless input stays infinite after `rebatch`. `from_sparse_tensor_slices` is a method of
  `Dataset`.

**Missing.** For the `tf.ragged` operations, use NumPy on `values` and `row_splits`, which are
always int64. For the tf.data service, use `partition`. For `tf.io.SparseFeature`, use
`RaggedFeature`s. Specs have no `name`, `value_type`, `from_value` or `from_tensor`: use a dict of
specs, their type, and `hr.spec_of`.
"""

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
