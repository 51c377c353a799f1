"""What the tests of the three array readers share."""

import numpy as np
import pytest

import headrace as hr
from headrace._core import nests


def numbers(*shape, dtype="f4"):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def assert_rows(dataset, expected):
    """In order and by random access, it gives this nest of arrays, in the native byte order."""
    count = len(nests.leaves(expected)[0])
    order = next(iter(hr.Dataset.range(count).global_shuffle(seed=1).batch(count)))
    for rows, batches in (np.arange(count), dataset), (order, dataset.global_shuffle(seed=1)):
        (found,) = batches.batch(count + 1)
        assert dataset.batch(count + 1).element_spec == batches.batch(count + 1).element_spec
        assert hr.spec_of(next(iter(batches))) == dataset.element_spec

        def compare(leaves, path, rows=rows):
            wanted = leaves[1][rows].astype(leaves[1].dtype.newbyteorder("="))
            np.testing.assert_array_equal(leaves[0], wanted, path, strict=True)

        nests.combine(compare, [found, expected])


def assert_refused(dataset, message, kind=hr.FormatError):
    for rows in dataset, dataset.global_shuffle(seed=0):
        with pytest.raises(kind, match=message):
            list(rows)


def groups_of(dataset):
    groups = dataset._node.every_record().groups()
    return groups and [part.tolist() for part in groups]
