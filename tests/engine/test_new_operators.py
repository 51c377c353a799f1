"""What an operator gets from its base, and the slips that it is told of."""

import numpy as np
import pytest

import headrace as hr
from headrace._core.blocks import Columns
from headrace._dataset.base import dataset_of
from headrace._ops.elementwise import Elementwise
from headrace._plan.node import operator


def applied(function, dataset):
    @operator("applied", stored=False)
    class Applied(Elementwise):
        def transform(self, block):
            return Columns(function(block.columns()), len(block))

    return dataset_of(Applied(dataset._node), dataset)


def test_the_spec_follows_the_transform():
    halves = applied(lambda column: column / 2, hr.Dataset.range(70).batch(4))
    assert halves.element_spec == hr.TensorSpec((None,), np.float64)


def test_a_transform_may_write_to_its_block():
    source = hr.Dataset.from_tensor_slices(np.arange(3))
    doubled = applied(lambda column: np.multiply(column, 2, out=column), source)
    assert list(doubled.repeat(2)) == [0, 2, 4, 0, 2, 4]


def test_a_column_of_another_length_is_an_error():
    with pytest.raises(hr.SpecError, match="given 4 rows, and gave 3"):
        list(applied(lambda column: column[1:], hr.Dataset.range(4)).batch(4))


def test_names_that_are_taken_are_refused():
    hr.Dataset.range(1).map(abs)
    with pytest.raises(TypeError, match="has the operator 'map' already"):
        operator("map")(type("Other", (Elementwise,), {}))
    with pytest.raises(TypeError, match="cannot have a field 'depth'"):
        operator("one_hot")(type("OneHot", (Elementwise,), {"__annotations__": {"depth": int}}))
