import gzip
import os

import numpy as np
import pytest
import tensorflow as tf

import headrace as hr
from headrace.bridges.tensorflow import read_table, read_text

TEXT = "x y z\n1 2 3\n4 5 6\n7 8 9\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "t.txt").write_text(TEXT)
    return str(tmp_path / "t.txt")


def in_a_map(fn):
    return lambda *given: next(iter(tf.data.Dataset.from_tensors(given).map(fn)))


@pytest.fixture(params=[lambda fn: fn, tf.function, in_a_map], ids=["eager", "function", "map"])
def run(request):
    return lambda fn, *given: request.param(fn)(*map(tf.constant, given)).numpy()


def static_shape(fn, *specs):
    return tf.function(fn).get_concrete_function(*specs).structured_outputs.shape.as_list()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"columns": ["z", 0], "dtype": np.int64, "skip_rows": 0, "max_rows": 2},
        {"dtype": "bfloat16", "na_values": 5, "fill_value": -1, "comments": None},
        {"offset": 12, "length": 6, "dtype": np.uint16},
        {"offset": 100, "compression_type": ""},
    ],
)
def test_read_table(run, path, options):
    got = run(lambda path: read_table(path, **options), path)
    np.testing.assert_array_equal(got, hr.read_table(path, **options), strict=True)


def test_options_as_tensors(run, path):
    def read(path, columns, rows):
        return read_table(path, columns=columns, max_rows=rows, dtype=tf.int32)

    assert run(read, path, ["z", "x"], 2).tolist() == [[3, 1], [6, 4]]
    assert run(read, path, -1, 1).tolist() == [[3]]
    assert run(lambda at: read_table(path, columns=[at, 0], offset=18), 1).tolist() == [[8, 7]]


def test_read_text(run, path, tmp_path):
    assert run(read_text, path).tolist() == TEXT.encode().splitlines()
    assert run(read_text, path, 1, 11).tolist() == [b"1 2 3"]
    assert run(read_text, path, 100).tolist() == []
    odd = os.fsencode(tmp_path) + "/é.gz".encode()
    with gzip.open(odd, "wb") as file:
        file.write(b"a\0\0\n\xff\n")
    assert run(read_text, odd).tolist() == [b"a\0\0", b"\xff"]


def test_static_shapes():
    path, columns = tf.TensorSpec([], tf.string), tf.TensorSpec([3], tf.int32)
    assert static_shape(read_text, path) == [None]
    assert static_shape(read_table, path) == [None, None]
    assert static_shape(lambda p: read_table(p, columns=iter([0, 2])), path) == [None, 2]
    assert static_shape(lambda p: read_table(p, widths=[3]), path) == [None, 1]
    assert static_shape(lambda p, c: read_table(p, columns=c), path, columns) == [None, 3]


def test_each_call_reads_again(tmp_path):
    file = tmp_path / "n.txt"
    read = tf.function(lambda: read_table(file))
    for number in range(2):
        file.write_text(f"{number}\n")
        assert read().numpy().tolist() == [[number]]


def test_an_enclosing_device_does_not_move_the_op():
    @tf.function
    def read(path):
        with tf.device("/job:far/task:3/device:TPU:1"):
            return read_text(path)

    graph = read.get_concrete_function(tf.TensorSpec([], tf.string)).graph
    [device] = [op.device for op in graph.get_operations() if op.type == "PyFunc"]
    assert device == "/job:localhost/replica:0/task:0/device:CPU:0"


@pytest.mark.parametrize("name", [b"bad.txt", b"\xffbad.txt"])
def test_an_error_keeps_its_place(run, tmp_path, name):
    path = os.fsencode(tmp_path) + b"/" + name
    with open(path, "w") as file:
        file.write("1 2\n3 4\n5 oops\n")
    with pytest.raises((hr.FormatError, tf.errors.InvalidArgumentError), match=r"bad\.txt:3"):
        run(read_table, path)


def test_a_missing_file(run, path):
    with pytest.raises((FileNotFoundError, tf.errors.OpError), match=r"t\.txt\.gone"):
        run(read_text, path + ".gone")


def test_a_url_in_a_tensor_is_data(run, path):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="comes from data"):
        run(read_text, f"zip://t.txt::file://{path}")


@pytest.mark.parametrize(
    ("read", "error", "message"),
    [
        (lambda path: read_table(path, usecols=[0]), TypeError, "Did you mean columns"),
        (lambda path: read_table(path, delimiter=path), TypeError, "delimiter cannot be a tensor"),
        (lambda path: read_text(tf.stack([path])), ValueError, "path must be a scalar"),
        (lambda path: read_text(tf.strings.length(path)), TypeError, "path must be a string"),
        (lambda path: read_text(path, tf.constant(0.5)), TypeError, "offset must be an integer"),
    ],
)
def test_bad_arguments_fail_when_traced(read, error, message):
    with pytest.raises(error, match=message):
        tf.function(read, autograph=False).get_concrete_function(tf.TensorSpec([], tf.string))
