"""What is left of TensorFlow in a script that was ported from tf.data."""

import numpy as np
import pytest
import tensorflow as tf

import headrace as hr


def words():
    yield from [([1, 2], "a"), ([3], "b")]


def parse(line):
    numbers = tf.strings.to_number(tf.strings.split(line), tf.int32)
    return {"tokens": numbers[1:], "text": line, "pair": [numbers[0], numbers[0]]}, numbers[0]


def sparse(n):
    return tf.SparseTensor([[n]], [1.5], [3])


SIGNATURE = tf.TensorSpec([None], tf.int64, name="ids"), tf.TensorSpec((), tf.string)

SCRIPTS = {
    "signature": lambda D: D.from_generator(words, output_signature=SIGNATURE).padded_batch(2),
    "ops": lambda D: (
        D.from_tensor_slices(["1 7 8", "0 4", "1"])
        .map(parse)
        .filter(lambda x, y: tf.size(x["tokens"]) > 0)
        .padded_batch(2)
    ),
    "one_hot": lambda D: D.range(5).map(lambda n: tf.one_hot(n, 5)).batch(2),
    "constants": lambda D: D.from_tensors((tf.constant([["a"]]), tf.ones(2))).repeat(2),
    "state": lambda D: D.range(4).scan(tf.constant(0, tf.int64), lambda s, n: (s + n, s)),
    "sparse": lambda D: D.range(3).map(sparse).batch(2),
    "sparse signature": lambda D: D.from_generator(
        lambda: map(sparse, range(3)), output_signature=tf.SparseTensorSpec([3], tf.float32)
    ),
}


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_it_gives_what_it_gave(script):
    ported = script(hr.Dataset).to_tensorflow()
    for found, expected in zip(ported, script(tf.data.Dataset), strict=True):
        tf.nest.assert_same_structure(found, expected)
        parts = (tf.nest.flatten(nest, expand_composites=True) for nest in (found, expected))
        for ours, theirs in zip(*parts, strict=True):
            np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)


def test_a_dataset_of_tensorflows_may_be_an_inner_one_and_is_else_refused_with_the_cure():
    assert list(hr.Dataset.range(3).flat_map(tf.data.Dataset.range)) == [0, 0, 1]
    with pytest.raises(hr.ArgumentTypeError, match="from_tensorflow"):
        hr.Dataset.range(2).concatenate(tf.data.Dataset.range(2))


def test_file_names_may_be_a_tensor(tmp_path):
    (tmp_path / "a.txt").write_text("one\n")
    names = tf.io.matching_files(f"{tmp_path}/*")
    assert list(hr.TextLineDataset(names)) == list(hr.TextLineDataset(names[0])) == [b"one"]
