import pickle
from collections import namedtuple

import numpy as np
import pytest
import tensorflow as tf

import headrace as hr
from headrace import Dataset

Pair = namedtuple("Pair", "z a")
Theirs = tf.data.Dataset


def test_spec_cardinality_and_values_in_each_pass():
    data = {
        "pair": Pair(np.arange(600, dtype=np.uint16).reshape(100, 2, 3), tf.range(100.0)),
        "text": tf.constant([b"a\0", b"\xff"] * 50),
        "brain": tf.ones(100, tf.bfloat16),
    }
    rows = Theirs.from_tensor_slices(data)
    for theirs, lead in [(rows, ()), (rows.batch(7), (None,))]:
        ours = Dataset.from_tensorflow(theirs)
        assert ours.element_spec == {
            "pair": Pair(hr.TensorSpec((*lead, 2, 3), np.uint16), hr.TensorSpec(lead, np.float32)),
            "text": hr.TensorSpec(lead, hr.string),
            "brain": hr.TensorSpec(lead, "bfloat16"),
        }
        assert len(ours) == len(theirs)
        for _ in range(2):
            np.testing.assert_equal(list(ours), list(theirs.as_numpy_iterator()))
    assert Dataset.from_tensorflow(rows.repeat()).cardinality() == hr.INFINITE_CARDINALITY
    unknown = rows.filter(lambda _: True)
    assert Dataset.from_tensorflow(unknown).cardinality() == hr.UNKNOWN_CARDINALITY


def test_sparse_tensors_none_and_the_rows_of_a_ragged_matrix():
    sparse = tf.sparse.from_dense([[0, 1], [2, 0]])
    theirs = Theirs.from_tensor_slices((sparse, tf.ragged.constant([[1], [2, 3]])))
    ours = Dataset.from_tensorflow(theirs.map(lambda s, r: (s, r, None)))
    specs = hr.SparseTensorSpec((2,), np.int32), hr.TensorSpec((None,), np.int32), None
    assert ours.element_spec == specs
    found = [(s.to_dense().tolist(), r.tolist(), none) for s, r, none in ours]
    assert found == [([0, 1], [1], None), ([2, 0], [2, 3], None)]
    assert list(Dataset.from_tensorflow(Theirs.from_tensors((1, None)))) == [(1, None)]


def test_ragged_tensors_cross():
    lists = [[["a"], []], [], [["b", "c"]]]
    theirs = tf.ragged.constant(lists, row_splits_dtype=tf.int32)
    ours = Dataset.from_tensorflow(Theirs.from_tensors(theirs))
    assert ours.element_spec == hr.RaggedTensorSpec([3, None, None], hr.string)
    assert ours.decode_text().get_single_element().to_list() == lists
    rows = Dataset.from_tensorflow(Theirs.from_tensor_slices(tf.ragged.constant([[1], [2, 3]])))
    assert rows.batch(2).get_single_element().to_list() == [[1], [2, 3]]


def test_what_cannot_cross_is_refused():
    with pytest.raises(hr.SpecError, match="DatasetSpec"):
        Dataset.from_tensorflow(Theirs.range(4).window(2))
    with pytest.raises(TypeError, match=r"tf\.data\.Dataset, not list"):
        Dataset.from_tensorflow([1])
    ours = Dataset.from_tensorflow(Theirs.range(3))
    with pytest.raises(TypeError, match="from_tensorflow cannot be pickled"):
        pickle.dumps(ours)
    with pytest.raises(hr.HeadraceError, match=r"from_tensorflow|TensorFlowDataset"):
        ours.to_json()


@pytest.mark.parametrize("static", [True, False])
def test_errors_keep_their_message_and_place_and_cost_no_other_row(static):
    bad = {0, 5, 6, 257, 599}
    texts = [f"bad{n}" if n in bad else str(n) for n in range(600)]
    theirs = Theirs.from_tensor_slices(texts).map(tf.strings.to_number)
    elements = iter(Dataset.from_tensorflow(theirs if static else theirs.batch(1)))
    for n in range(600):
        if n in bad:
            with pytest.raises(tf.errors.InvalidArgumentError, match=f"bad{n}"):
                next(elements)
        else:
            assert next(elements) == n
    assert list(elements) == []


def test_endless_errors_surface():
    theirs = Theirs.from_tensors("bad").repeat().map(tf.strings.to_number)
    with pytest.raises(tf.errors.InvalidArgumentError, match="bad"):
        next(iter(Dataset.from_tensorflow(theirs)))


def test_it_resumes_by_replay_and_only_in_the_same_graph():
    def build(seed=1):
        theirs = Theirs.range(600).shuffle(50, seed, reshuffle_each_iteration=False)
        return Dataset.from_tensorflow(theirs.map(lambda n: 2 * n)).batch(7)

    first, second, other = iter(build()), iter(build()), iter(build(seed=2))
    for _ in range(40):
        next(first)
    state = first.state_dict()
    second.load_state_dict(state)
    rest = list(first)
    assert len(rest) == 46
    np.testing.assert_equal(list(second), rest)
    other.load_state_dict(state)
    with pytest.raises(hr.StateError, match="another TensorFlow dataset"):
        next(other)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.shuffle(9), "Shuffle"),
        (lambda d: d.shuffle(9, seed=1), "Shuffle"),
        (lambda d: d.shuffle(9, reshuffle_each_iteration=False), "Shuffle"),
        (lambda d: d.flat_map(lambda n: Theirs.range(n).shuffle(9)), "Shuffle"),
        (lambda d: d.map(lambda _: tf.random.uniform(())), "RandomUniform"),
        (lambda d: d.map(lambda n: n + 1, 2, deterministic=False), "deterministic=False"),
        (lambda _: Dataset.range(9).shuffle(9).to_tensorflow(), "PyFunc"),
    ],
)
def test_an_order_that_may_not_repeat_has_no_state(change, cause):
    elements = iter(Dataset.from_tensorflow(change(Theirs.range(9))))
    next(elements)
    with pytest.raises(hr.StateError, match=f"no state.*{cause}"):
        elements.state_dict()


def test_a_snapshot_of_one_is_never_taken_for_another(tmp_path):
    for size in (2, 3):
        ours = Dataset.from_tensorflow(Theirs.range(size)).snapshot(tmp_path)
        assert list(ours) == list(range(size))


def test_a_state_notices_a_changed_file(tmp_path):
    (path := tmp_path / "lines.txt").write_text("a\nb\n")
    ds = Dataset.from_tensorflow(tf.data.TextLineDataset(str(path)))
    next(first := iter(ds))
    state = first.state_dict()

    def rest(**options):
        (second := iter(ds)).load_state_dict(state, **options)
        return list(second)

    assert rest() == [b"b"]
    path.write_text("c\nd\ne\n")
    with pytest.raises(hr.StateError, match="check_files=False"):
        rest()
    assert rest(check_files=False) == [b"d", b"e"]
