import io
import zipfile
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import headrace as hr
from headrace._schema import spark
from headrace._schema.columns import decode_column, encode_column

NPY, NPZ = hr.NdarrayCodec(), hr.CompressedNdarrayCodec()


def scalar(dtype, kind=None):
    return hr.UnischemaField("x", dtype, (), hr.ScalarCodec(kind), True)


def array(dtype, shape, codec=NPY):
    return hr.UnischemaField("x", dtype, shape, codec, True)


def saved(value, save=np.save):
    file = io.BytesIO()
    save(file, arr=value)
    return file.getvalue()


EAST = timezone(timedelta(hours=1))


@pytest.mark.parametrize(
    ("field", "given", "read"),
    [
        (scalar(np.uint64), [2**64 - 1, np.int8(1), 2.0], [2**64 - 1, 1, 2]),
        (scalar(np.int64), [2**53 + 1, 1.0, None], [2**53 + 1, 1, None]),
        (scalar(np.float16), [0.5, None, np.inf], [0.5, None, np.inf]),
        (scalar(np.float32), [0.1], [np.float32(0.1)]),
        (scalar(np.bool_), [True, None, False], [True, None, False]),
        (scalar(np.bytes_), [b"\xff\0", b""], [b"\xff\0", b""]),
        (scalar(np.str_), [None, "é\0"], [None, "é\0"]),
        (scalar(Decimal), [Decimal("9" * 20 + ".5"), -3], [Decimal("9" * 20 + ".5"), -3]),
        (scalar(Decimal, spark.StringType()), [Decimal("1.10")], [Decimal("1.10")]),
        (scalar(np.datetime64, spark.DateType()), [date(1900, 1, 2)], [date(1900, 1, 2)]),
        (
            scalar(np.datetime64),
            [datetime(2020, 1, 1, 1, tzinfo=EAST), np.datetime64("2020-01-02")],
            [datetime(2020, 1, 1), datetime(2020, 1, 2)],
        ),
        (array(np.uint8, (2,)), [[1, 255], (0, 1)], [[1, 255], [0, 1]]),
        (array(np.str_, (None,), NPZ), [["a", "bc"]], [["a", "bc"]]),
    ],
)
def test_values_come_back(field, given, read):
    values, failed = decode_column(field, encode_column(field, given))
    assert (values.tolist(), failed) == (read, {})


def test_nan_is_not_null():
    field = scalar(np.float32)
    values, _ = decode_column(field, encode_column(field, [np.nan, None]))
    assert np.isnan(values[0])
    assert values[1] is None


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *((scalar(np.uint8), v) for v in (256, -1, np.int8(-1), 1.5, np.nan, "1", [1], 2**70)),
        (scalar(np.int64), 2.0**63),
        (scalar(np.uint64, spark.LongType()), 2**63),
        (scalar(np.float64), 2**63 - 1),
        (scalar(np.float32), 1e39),
        (scalar(np.float64, spark.FloatType()), 0.1),
        (scalar(np.bool_), 2),
        (scalar(np.str_), b"a"),
        (scalar(np.bytes_, spark.StringType()), b"\xff"),
        *((scalar(Decimal, spark.DecimalType(3, 1)), Decimal(v)) for v in ("0.15", "100", "NaN")),
        (scalar(np.datetime64), np.datetime64(1, "ns")),
        (scalar(np.datetime64), np.datetime64("NaT", "us")),
        (scalar(np.datetime64, spark.DateType()), datetime(2020, 1, 1, 1)),
        (array(np.float32, (2,)), np.zeros(2)),
        (array(np.uint8, (2,)), [1, 256]),
        (array(np.uint8, (2,)), [1, 2, 3]),
        (array(np.uint8, (None, None)), [[1], [2, 3]]),
        (array(np.uint8, (2,)), np.ma.array(np.zeros(2, "u1"), mask=[0, 1])),
        (array(np.uint16, (2, 2), hr.CompressedImageCodec("jpeg")), np.zeros((2, 2), "u2")),
        (array(np.float32, (2, 2), hr.CompressedImageCodec()), np.zeros((2, 2), "f4")),
        (array(np.uint8, (2, 2, 4), hr.CompressedImageCodec("jpeg")), np.zeros((2, 2, 4), "u1")),
    ],
)
def test_nothing_is_lost_in_silence(field, value):
    with pytest.raises(hr.SpecError, match="field 'x'") as caught:
        encode_column(field, [None, value, None])
    assert caught.value.row == 1


@pytest.mark.parametrize("cells", [[1, None, 256, 3, -1], ["1", None, "256", "3", "x"]])
def test_a_cast_never_wraps(cells):
    values, failed = decode_column(scalar(np.uint8), pa.array(cells))
    assert (values.tolist(), list(failed)) == ([1, None, None, 3, None], [2, 4])
    assert type(values[0]) is np.uint8


def test_lists_need_no_codec():
    field = array(np.int16, (None,), None)
    values, _ = decode_column(field, pa.array([[0], [1, 2], [3, 4]])[1:])
    assert (values.dtype, values.tolist()) == (np.int16, [[1, 2], [3, 4]])
    values, failed = decode_column(field, pa.array([[], [2**15], [3, 4]]))
    assert (values[2].tolist(), list(failed)) == ([3, 4], [1])


BASE = np.arange(24).reshape(2, 3, 4)
ARRAYS = [BASE, np.asfortranarray(BASE), BASE.astype(">f4"), BASE.astype("U2"), BASE.astype("S3")]
ARRAYS += [BASE.astype("M8[s]"), BASE[:0], np.array(1.5), np.ones(2, "i2,f4")]


@pytest.mark.parametrize("value", ARRAYS)
@pytest.mark.parametrize(("codec", "save"), [(NPY, np.save), (NPZ, np.savez_compressed)])
def test_arrays_agree_with_numpy(value, codec, save):
    field = array(value.dtype.type, value.shape, codec)
    values, failed = decode_column(field, pa.array([b"x", *[saved(value, save)] * 3])[1:])
    assert (values.shape, failed) == ((3, *value.shape), {})
    assert (values == value).all()
    assert values.flags.writeable
    assert values.flags.c_contiguous
    loaded = np.load(io.BytesIO(codec.encode(field, value)))
    assert np.array_equal(loaded["arr"] if codec is NPZ else loaded, value)


GOOD = saved(np.zeros(3, "f4"))


@pytest.mark.parametrize(
    ("cell", "why"),
    [
        (b"", "not a .npy"),
        (GOOD[:-1], "needs 140"),
        (GOOD.replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }"), "needs 12,000,000"),
        (GOOD.replace(b"descr", b"d(scr"), "damaged"),
        (saved(np.array([{}])), "pickled"),
        (saved(np.zeros(4, "f4")), "expected the shape"),
    ],
)
def test_a_bad_array_is_told_by_row(cell, why):
    values, failed = decode_column(array(np.float32, (3,)), pa.array([GOOD, None, cell]))
    assert (values[0].tolist(), list(failed)) == ([0, 0, 0], [2])
    assert why in failed[2]


def test_an_npz_that_claims_too_much():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("arr.npy", GOOD)
        archive.getinfo("arr.npy").file_size = 1 << 30
    with pytest.raises(hr.FormatError, match="limit is 256 MiB"):
        NPZ.decode(array(np.float32, (3,)), file.getvalue())


def test_scalar_codec_alone():
    field = scalar(np.uint8, spark.ShortType())
    assert field.codec.encode(field, np.uint8(200)) == 200
    assert repr(field.codec.decode(field, 200)) == "np.uint8(200)"


@pytest.mark.parametrize(
    ("shape", "rows"),
    [
        ((None,), [[1, 2], [3, None]]),
        ((None,), [[1, 2], [], [None], None, [2**40]]),
        ((None, None), [[[1, 2]], [[3]]]),
        ((None, None), [[[1, 2], [3, 4]], [], [None], [[5], []]]),
    ],
)
def test_a_list_is_read_alike_whatever_rows_are_near_it(shape, rows):
    field, cells = array(np.int32, shape, None), pa.array(rows)
    together, _ = decode_column(field, cells)
    alone = [decode_column(field, cells[at : at + 1])[0][0] for at in range(len(rows))]
    assert list(map(repr, together)) == list(map(repr, alone))
    assert (together[0].dtype, together[0].tolist()) == (np.int32, rows[0])


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (scalar(np.float32), np.ma.masked),
        (scalar(np.int64), np.ma.array(3, mask=True)),
        (array(np.float64, (2,)), [1.0, np.ma.masked]),
    ],
)
def test_a_masked_number_is_refused(field, value):
    with pytest.raises(hr.SpecError, match=r"'x'.*masked"):
        encode_column(field, [value])
