"""Both libraries behind one set of names, so that one function builds a pipeline in either."""

from types import SimpleNamespace

import numpy as np
import pytest

import headrace as hr
from headrace._core.settings import tuned

tf = pytest.importorskip("tensorflow")


def _require(condition, value):
    if not condition:
        raise ArithmeticError(f"refused {value}")
    return value


def _tf_require(condition, value):
    with tf.control_dependencies([tf.Assert(condition, [value])]):
        return tf.identity(value)


HEADRACE = SimpleNamespace(
    Dataset=hr.Dataset,
    Optional=hr.Optional,
    RaggedTensor=hr.RaggedTensor,
    RaggedTensorSpec=hr.RaggedTensorSpec,
    SparseTensor=hr.SparseTensor,
    SparseTensorSpec=hr.SparseTensorSpec,
    TensorSpec=hr.TensorSpec,
    string=hr.string,
    arange=np.arange,
    cast=lambda x, dtype: x.astype(dtype),
    fill=lambda shape, x: np.full(shape, x, object if isinstance(x, bytes) else None),
    length=len,
    require=_require,
    sum=np.sum,
    text=lambda x: b"%d" % x,
)
TENSORFLOW = SimpleNamespace(
    Dataset=tf.data.Dataset,
    Optional=tf.experimental.Optional,
    RaggedTensor=tf.RaggedTensor.from_row_splits,
    RaggedTensorSpec=tf.RaggedTensorSpec,
    SparseTensor=tf.SparseTensor,
    SparseTensorSpec=tf.SparseTensorSpec,
    TensorSpec=tf.TensorSpec,
    string=tf.string,
    arange=tf.range,
    cast=tf.cast,
    fill=tf.fill,
    length=lambda x: tf.shape(x)[0],
    require=_tf_require,
    sum=tf.reduce_sum,
    text=tf.strings.as_string,
)

ENDLESS = 300
"""How much of a dataset with no end is compared."""

_UNOPTIMIZED = tf.data.Options()
_UNOPTIMIZED.autotune.enabled = False
_UNOPTIMIZED.experimental_optimization.apply_default_optimizations = False


def _through_nests(leaf):
    def walk(nest):
        if isinstance(nest, dict):
            return {key: walk(part) for key, part in nest.items()}
        if isinstance(nest, tuple):
            return (type(nest).__name__, *map(walk, nest))
        return None if nest is None else leaf(nest)

    return walk


@_through_nests
def plain(leaf):
    """An element of either library as Python values that hold its dtypes and shapes too."""
    if isinstance(leaf, hr.Dataset | tf.data.Dataset):
        return "dataset", int(leaf.cardinality()), _elements(leaf)
    if isinstance(leaf, hr.Optional | tf.experimental.Optional):
        return "optional", [plain(leaf.get_value())] if leaf.has_value() else []
    if isinstance(leaf, hr.SparseTensor | tf.SparseTensor):
        return "sparse", plain(leaf.indices), plain(leaf.values), plain(leaf.dense_shape)
    if isinstance(leaf, hr.RaggedTensor | tf.RaggedTensor):
        return "ragged", plain(leaf.values), plain(leaf.row_splits)
    if isinstance(leaf, tf.Tensor):
        leaf = leaf.numpy()
    if isinstance(leaf, bytes):
        return leaf
    return type(leaf).__name__, leaf.dtype.name, leaf.shape, leaf.tolist()


@_through_nests
def plain_spec(spec):
    kind = type(spec).__name__
    if kind in ("DatasetSpec", "OptionalSpec"):
        inner = spec._element_spec if isinstance(spec, tf.OptionalSpec) else spec.element_spec
        return kind, plain_spec(inner)
    if kind == "NoneTensorSpec":
        return None
    if hasattr(spec, "ragged_rank"):
        kind = "ragged", spec.ragged_rank
    if isinstance(spec, tf.TypeSpec):
        shape = None if spec.shape.rank is None else tuple(spec.shape)
        return kind, shape, np.dtype(spec.dtype.as_numpy_dtype).name
    return kind, spec.shape, spec.dtype.name


def _elements(dataset):
    """Up to the first error, which stands as "raises"."""
    endless = int(dataset.cardinality()) == hr.INFINITE_CARDINALITY
    if isinstance(dataset, tf.data.Dataset):
        dataset = dataset.with_options(_UNOPTIMIZED)
    found = []
    try:
        for element in dataset:
            found.append(plain(element))
            if endless and len(found) == ENDLESS:
                break
    except (tf.errors.OpError, hr.HeadraceError, ArithmeticError):
        found.append("raises")
    return found


def in_tensorflow(build):
    # AutoGraph would spend most of the time, on functions that have no control flow.
    return tf.autograph.experimental.do_not_convert(build)(TENSORFLOW)


def assert_same(build, *, spec=True, cardinality=True, raises=False, ordered=True, block_bytes=64):
    """`build(library)` gives the same dataset in both, whatever the size of our blocks."""
    theirs, ours = in_tensorflow(build), build(HEADRACE)
    arranged = list if ordered else sorted
    expected = arranged(_elements(theirs))
    assert (expected[-1:] == ["raises"]) == raises
    assert arranged(_elements(ours)) == expected
    with tuned(block_bytes=block_bytes):
        assert arranged(_elements(build(HEADRACE))) == expected
    if cardinality:
        assert ours.cardinality() == int(theirs.cardinality())
    if spec:
        assert plain_spec(ours.element_spec) == plain_spec(theirs.element_spec)


def cases(**builds):
    return pytest.mark.parametrize("build", builds.values(), ids=builds)
