"""`decode_raw`, `parse_tensor` and `read_file`, beside TensorFlow's."""

import gzip

import numpy as np
import pytest
from tensorflow_parity.libraries import plain, tf

import headrace as hr

RAW = [
    "float16",
    "float32",
    "float64",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "int64",
    "complex64",
    "complex128",
]


@pytest.mark.parametrize("dtype", RAW)
@pytest.mark.parametrize("options", [{}, {"little_endian": False}, {"fixed_length": 48}])
def test_decode_raw(dtype, options):
    one, other = bytes(range(31)) + b"\0", bytes(range(20, 52))
    for given in one, [one, other], np.array([[one], [other]], object), tf.constant(one):
        if "fixed_length" in options and dtype.startswith(
            ("complex", "float16")
        ):  # It has no kernel.
            assert hr.decode_raw(given, dtype, **options).nbytes == 48 * np.size(given)
            continue
        ours = hr.decode_raw(given, getattr(tf, dtype), **options)
        assert plain(ours) == plain(tf.io.decode_raw(given, dtype, **options))
        assert ours.flags.writeable


def test_decode_raw_of_strings_of_several_lengths():
    theirs = tf.io.decode_raw([b"a", b"bcd"], tf.uint8, fixed_length=2)
    assert plain(hr.decode_raw([b"a", "bcd"], np.uint8, fixed_length=2)) == plain(theirs)
    with pytest.raises(hr.FormatError, match="1 and 3 bytes"):
        hr.decode_raw([b"a", b"bcd"], np.uint8)
    with pytest.raises(hr.FormatError, match="3 bytes are no whole number of int16"):
        hr.decode_raw(b"bcd", np.int16)


def serialized(dtype):
    for shape in (), (1,), (0, 2), (2, 3):
        numbers = (np.arange(np.prod(shape)) * 50 - 3).reshape(shape).astype(np.int64)
        tensor = tf.strings.as_string(numbers) if dtype == tf.string else tf.cast(numbers, dtype)
        yield tf.io.serialize_tensor(tensor).numpy()
        # These list their values, and may leave out those that repeat the last.
        yield tf.make_tensor_proto(tensor.numpy(), dtype).SerializeToString()
        if shape == (1,):
            yield tf.make_tensor_proto(tensor.numpy(), dtype, (2, 2)).SerializeToString()


@pytest.mark.parametrize("name", [*RAW, "uint32", "uint64", "bool", "bfloat16", "string"])
def test_parse_tensor(name):
    for data in serialized(dtype := getattr(tf, name)):
        assert plain(hr.parse_tensor(data, dtype)) == plain(tf.io.parse_tensor(data, dtype))


def test_a_tensor_of_another_dtype_or_a_vast_shape_is_refused():
    with pytest.raises(hr.FormatError, match="holds int32, and out_type is float32"):
        hr.parse_tensor(tf.io.serialize_tensor([1]), np.float32)
    with pytest.raises(hr.FormatError, match="limit"):
        hr.parse_tensor(tf.make_tensor_proto(1, shape=[2**40]).SerializeToString(), np.int32)


@pytest.mark.parametrize("dtype", [tf.string, tf.int64, tf.float32, tf.float16])
def test_a_damaged_tensor_gives_an_array_or_a_format_error(dtype):
    rng, outcomes = np.random.default_rng(0), set()
    for good in list(serialized(dtype)) * 60:
        (bad := bytearray(good))[rng.integers(len(good))] = rng.integers(256)
        try:
            outcomes.add(hr.spec_of(hr.parse_tensor(bad[: rng.integers(1, 99)], dtype)).dtype)
        except hr.FormatError:
            outcomes.add("refused")
    assert outcomes == {"refused", np.dtype(dtype.as_numpy_dtype)}


@pytest.mark.parametrize("content", [b"", b"a\0", gzip.compress(b"a", mtime=0)], ids=range(3))
def test_read_file(tmp_path, content):
    (path := tmp_path / "a.gz").write_bytes(content)
    for name in path, bytes(path), tf.constant(str(path)):
        assert hr.read_file(name) == tf.io.read_file(str(path)).numpy()
    with pytest.raises(hr.MissingFileError):
        hr.read_file(tmp_path / "b")
