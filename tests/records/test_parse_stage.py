"""`Dataset.parse_example`, beside the function of that name."""

import numpy as np
import pytest

import headrace as hr
from headrace._core.settings import tuned
from headrace.testing import assert_resumes

FIXED = {
    "x": hr.FixedLenFeature([2], np.float32),
    "word": hr.FixedLenFeature([], hr.string),
    "rare": hr.FixedLenFeature([], np.int64, -1),
}
OPEN = {
    **FIXED,
    "ids": hr.VarLenFeature(np.int64),
    "steps": hr.FixedLenSequenceFeature([], np.int64, allow_missing=True),
    "ragged": hr.RaggedFeature(np.int64, value_key="ids"),
}


def example(n):
    ids = np.arange(n % 4)
    values = {"x": [n, 0.5], "word": "w" * (n % 300), "ids": ids, "steps": ids}
    return hr.encode_example(values | ({"rare": n} if n % 5 == 0 else {}))


def written(path, records):
    with hr.TFRecordWriter(path) as writer:
        for record in records:
            writer.write(record)
    return hr.TFRecordDataset(path)


@pytest.mark.parametrize("block_bytes", [64, 5000, 1 << 20])
@pytest.mark.parametrize("features", [FIXED, OPEN])
@pytest.mark.parametrize("size", [None, 7])
def test_it_gives_what_the_function_does(tmp_path, features, size, block_bytes):
    records = written(tmp_path / "a.tfrecord", map(example, range(400)))
    for source in (records, records.shuffle(50, 0, False)):
        given = source.batch(size) if size else source
        with tuned(block_bytes=block_bytes):
            found = list(parsed := given.parse_example(features))
        assert repr(found) == repr([hr.parse_example(each, features) for each in given])
        for name, spec in parsed.element_spec.items():
            assert all(spec.is_compatible_with(row[name]) for row in found)


def test_a_bad_record_fails_alone_and_a_pass_resumes(tmp_path):
    records = list(map(example, range(60)))
    records[17], records[40] = b"\xff", hr.encode_example({"word": "a"})
    parsed = written(tmp_path / "a.tfrecord", records).parse_example(FIXED)
    with pytest.raises(hr.FormatError, match=r"the record is not a tf\.train\.Example"):
        list(parsed)
    kept = parsed.ignore_errors().batch(8)
    firsts = np.concatenate([batch["x"][:, 0] for batch in kept])
    assert firsts.tolist() == [n for n in range(60) if n not in (17, 40)]
    assert_resumes(lambda: hr.Dataset.from_json(kept.to_json()))


def test_elements_that_are_no_records_are_refused():
    with pytest.raises(hr.ArgumentTypeError, match="takes records or batches of them, not int64"):
        hr.Dataset.range(3).parse_example(FIXED)
    pairs = hr.Dataset.range(3).map(lambda n: (example(n), example(n)))
    with pytest.raises(hr.ArgumentTypeError, match="takes records or batches of them"):
        next(iter(pairs.parse_example(FIXED)))


def test_a_state_is_refused_with_another_default():
    records = hr.Dataset.from_tensor_slices([b"", b""])
    one, two = (records.parse_example({"n": hr.FixedLenFeature([], int, n)}) for n in (1, 2))
    with pytest.raises(hr.StateError, match="parse_example"):
        iter(two).load_state_dict(iter(one).state_dict())
