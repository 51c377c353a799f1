import datetime as dt
from collections import namedtuple
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from headrace.bridges.tensorflow import sanitize, tf_dtype

HOUR = 3600 * 10**9


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        *[(name, name) for name in ("bool", "int8", "uint8", "int64", "float16", "bfloat16")],
        (np.uint16, "int32"),
        (np.uint32, "int64"),
        (">f4", "float32"),
        *[(kind, "string") for kind in (Decimal, str, bytes, np.str_, np.bytes_, "U3", object)],
        *[(kind, "int64") for kind in (dt.date, dt.datetime, np.datetime64, "M8[D]", "m8[s]")],
    ],
)
def test_dtypes(given, expected):
    assert tf_dtype(given) == tf.as_dtype(expected)


@pytest.mark.parametrize("dtype", [np.uint64, "V3", "i4,f4"])
def test_a_type_that_does_not_cross_is_named(dtype):
    for refuse in (tf_dtype, lambda dtype: sanitize({"x": np.zeros(2, dtype)})):
        with pytest.raises(ValueError, match="does not take the type") as caught:
            refuse(dtype)
        assert str(np.dtype(dtype)) in str(caught.value)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (np.uint16(65535), np.int32(65535)),
        (np.uint32(2**32 - 1), np.int64(2**32 - 1)),
        (Decimal("123.40"), "123.4"),
        (Decimal("1200"), "1.2E+3"),
        (Decimal("1." + "0" * 35 + "10"), "1." + "0" * 35 + "1"),
        (b"\0", b"\0"),
        (dt.date(1969, 12, 31), np.int64(-24 * HOUR)),
        (dt.datetime(1970, 1, 1, 1, 0, 0, 1), np.int64(HOUR + 1000)),
        (dt.datetime(1970, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=2))), np.int64(-2 * HOUR)),
        (pd.Timestamp(1001, tz="UTC"), np.int64(1001)),
        (pd.Timestamp(-1), np.int64(-1)),
        (dt.timedelta(hours=-1), np.int64(-HOUR)),
        (np.datetime64("1970-01-02"), np.int64(24 * HOUR)),
        (np.datetime64("1970-02"), np.int64(31 * 24 * HOUR)),
        (np.datetime64(3, "2h"), np.int64(6 * HOUR)),
        (np.datetime64(2**63 - 1, "ns"), np.int64(2**63 - 1)),
    ],
)
def test_values_alone_and_in_arrays(given, expected):
    found = sanitize(given)
    assert (type(found), found) == (type(expected), expected)
    array = np.array([[given] * 2], None if isinstance(given, np.generic) else object)
    before = array.copy()
    assert sanitize(array).tolist() == [[expected] * 2]
    assert sanitize(array).dtype == getattr(expected, "dtype", object)
    np.testing.assert_array_equal(array, before)


def test_the_nest_is_kept_and_good_arrays_are_not_copied():
    row = namedtuple("Row", "image more")(np.zeros(3), {"n": (1,)})
    found = sanitize(row)
    assert type(found) is type(row)
    assert found.image is row.image
    assert found.more == {"n": (np.int32(1),)}


@pytest.mark.parametrize(
    "value",
    [None, [1, None], np.array([b"a", None]), np.datetime64("NaT"), np.array([pd.NaT], object)],
)
def test_a_missing_value_names_its_field(value):
    with pytest.raises(RuntimeError, match=r"field \['a'\]\[1\] holds (None|NaT)"):
        sanitize({"a": (0, value)})


@pytest.mark.parametrize(
    "value",
    [dt.date.max, dt.datetime.min, np.datetime64("2262-04-12"), np.datetime64(2**62, "Y")],
)
def test_a_date_out_of_range_does_not_wrap_around(value):
    with pytest.raises(ValueError, match=r"field \['when'\].*does not fit in int64 nanoseconds"):
        sanitize({"when": value})


def test_other_objects_are_refused():
    with pytest.raises(ValueError, match=r"field \[0\] holds objects of type set"):
        sanitize(({1},))
