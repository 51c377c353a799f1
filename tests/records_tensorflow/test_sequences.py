"""SequenceExamples, and sequence and ragged features, beside TensorFlow's parser."""

import numpy as np
import pytest
from tensorflow_parity.libraries import plain, tf

import headrace as hr

DTYPES = {"f": tf.float32, "i": tf.int64, "s": tf.string}


def feature(kind, values):
    if kind == "s":
        strings = [b"\0w%d\0" % value for value in values]
        return tf.train.Feature(bytes_list={"value": strings})
    return tf.train.Feature(**{{"f": "float_list", "i": "int64_list"}[kind]: {"value": values}})


def record(context=(), **lists):
    """The first letter of a name is its kind."""
    steps = {name: {"feature": [feature(name[0], s) for s in lists[name]]} for name in lists}
    features = {name: feature(name[0], values) for name, values in dict(context).items()}
    return tf.train.SequenceExample(
        context={"feature": features}, feature_lists={"feature_list": steps}
    ).SerializeToString()


def listed(parsed):
    """TensorFlow's row splits may be int32, and its uniform rows have none."""
    if isinstance(parsed, tuple):
        return tuple(map(listed, parsed))
    ragged = hr.RaggedTensor | tf.RaggedTensor
    return {k: v.to_list() if isinstance(v, ragged) else plain(v) for k, v in parsed.items()}


def random_records(rng, count):
    def values(size=None):
        return rng.integers(-300, 2**20, rng.integers(4) if size is None else size).tolist()

    def one():
        lists = {f"{k}_pairs": [values(2) for _ in range(rng.integers(4))] for k in DTYPES}
        for kind in DTYPES if rng.random() < 0.7 else ():
            lists[f"{kind}_any"] = [values() for _ in range(rng.integers(4))]
            lists[f"{kind}_rare"] = [values(1) for _ in range(rng.integers(3))]
        context = {f"{k}_any": values() for k in DTYPES if rng.random() < 0.8}
        context |= {f"{k}_pairs": values(2 * rng.integers(3)) for k in DTYPES}
        return record(context | {"i": values(1)}, **lists)

    return [one() for _ in range(count)]


@pytest.mark.parametrize("count", [1, 2, 30])
@pytest.mark.parametrize("varying", [tf.io.VarLenFeature, tf.io.RaggedFeature])
def test_random_records(count, varying):
    batch, steps = (
        random_records(np.random.default_rng(count), count),
        tf.io.FixedLenSequenceFeature,
    )
    lists, context = {}, {"i": tf.io.FixedLenFeature([], tf.int64)}
    for kind, dtype in DTYPES.items():
        lists[f"{kind}_pairs"] = steps([2], dtype)
        lists[f"{kind}_rare"] = steps([], dtype, allow_missing=True)
        lists[f"{kind}_any"] = context[f"{kind}_any"] = varying(dtype)
    for given in batch, batch[0]:
        ours = hr.parse_sequence_example(given, context, lists)
        assert listed(ours) == listed(tf.io.parse_sequence_example(given, context, lists))
    ours = hr.parse_single_sequence_example(batch[0], context, lists)
    assert listed(ours) == listed(tf.io.parse_single_sequence_example(batch[0], context, lists))

    paddings = {"f": -0.5, "i": None, "s": "pad"}
    context |= {f"{k}_pairs": steps([2], DTYPES[k], True, paddings[k]) for k in DTYPES}
    for given in batch, batch[0]:
        assert listed(hr.parse_example(given, context)) == listed(
            tf.io.parse_example(given, context)
        )


def cut(rng, name, items):
    """The integers of a partition of so many items, and its number of rows."""
    if not items:
        return [0] * (name == "RowSplits"), 0
    limits = [*sorted(rng.integers(items, size=rng.integers(3)).tolist()), items]
    lengths = np.diff(limits, prepend=0).tolist()
    ids = np.repeat(range(len(lengths)), lengths).tolist()
    forms = {"RowSplits": [0, *limits], "RowStarts": [0, *limits[:-1]], "ValueRowIds": ids}
    return (forms | {"RowLengths": lengths, "RowLimits": limits})[name], len(limits)


@pytest.mark.parametrize(
    "name", ["RowSplits", "RowLengths", "RowStarts", "RowLimits", "ValueRowIds"]
)
def test_partitions(name):
    rng, kinds = np.random.default_rng(0), tf.io.RaggedFeature

    def step():
        pairs = int(rng.integers(5))
        inner, rows = cut(rng, name, pairs)
        return {"f": list(range(2 * pairs)), "i1": inner, "i0": cut(rng, name, rows)[0]}

    batch = []
    for count in 2, 0, 3, 1, 2, 2:
        steps = [step() for _ in range(count)]
        batch.append(record(step(), **{key: [s[key] for s in steps] for key in ("f", "i0", "i1")}))
    partitions = [getattr(kinds, name)("i0"), getattr(kinds, name)("i1"), kinds.UniformRowLength(2)]
    features = {f"x{n}": kinds(tf.float32, "f", partitions[n:], validate=True) for n in range(4)}
    for given in batch, batch[0]:
        ours = hr.parse_sequence_example(given, features, features)
        assert listed(ours) == listed(tf.io.parse_sequence_example(given, features, features))


def test_uniform_rows_of_ragged_rows():
    batch = [record({"f": [1, 2, 3], "i": [1, 0, 0, 2]}), record({"f": [4], "i": [0, 1]})]
    kinds = tf.io.RaggedFeature
    features = {"f": kinds(tf.float32, None, [kinds.UniformRowLength(2), kinds.RowLengths("i")])}
    assert listed(hr.parse_example(batch, features)) == listed(tf.io.parse_example(batch, features))


@pytest.mark.parametrize(
    ("name", "good", "bad", "reason"),
    [
        ("RowLengths", [2], [1], "cover"),
        ("RowLengths", [2], [3, -1], "cover"),
        ("RowLengths", [2], [2**63 - 1, 2**63 - 1, 4], "cover"),
        ("RowSplits", [0, 2], [1, 2], "start at 0"),
        ("RowSplits", [0, 2], [], "cover"),
        ("RowStarts", [0], [0, 3], "rise"),
        ("RowLimits", [2], [-(2**63), 2], "negative"),
        ("ValueRowIds", [0, 0], [1, 0], "rise"),
        ("ValueRowIds", [0, 0], [0], "each value"),
        ("ValueRowIds", [0, 0], [0, 2**40], "limit"),
    ],
)
def test_a_partition_that_does_not_fit_names_its_record(name, good, bad, reason):
    features = {"f": hr.RaggedFeature(float, None, [getattr(hr.RaggedFeature, name)("i")])}
    batch = [record({"f": [1, 2], "i": i}, f=[[1, 2]] * 2, i=[good, i]) for i in (good, bad, good)]
    for wanted in (features, None), (None, features):
        with pytest.raises(hr.FormatError, match=f"record 1 of .*'f'.*{name}.*{reason}"):
            hr.parse_sequence_example(batch, *wanted)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (record(), "lacks feature list 'i'. allow_missing"),
        (record(i=[[1], [1, 2]]), r"2 values in step 1 of feature list 'i', where the shape \[\]"),
        (record(i=[[1], []]), "0 values in step 1"),
        (record(f=[[1]]).replace(b"f", b"i"), "float32 values in step 0"),
        (record(i=[[1]])[:-1], "is not a tf.train.SequenceExample, or is cut"),
    ],
    ids=range(5),
)
def test_a_bad_record_is_named(bad, message):
    batch, lists = [record(i=[[1]]), bad], {"i": tf.io.FixedLenSequenceFeature([], tf.int64)}
    with pytest.raises(hr.FormatError, match=f"record 1 of the batch .*{message}"):
        hr.parse_sequence_example(batch, None, lists)
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.io.parse_sequence_example(batch, None, lists)


def test_features_that_do_not_belong_are_refused():
    steps = hr.FixedLenSequenceFeature
    for context, lists, message in [
        (None, None, "give context_features"),
        ({"i": steps([], np.int64)}, None, "allow_missing=True"),
        (None, {"i": steps([], np.int64, default_value=1)}, "cannot have a default_value"),
        (None, {"i": hr.FixedLenFeature([], np.int64)}, "needs a FixedLenSequenceFeature"),
        ({"a": hr.RaggedFeature(float, "i"), "i": hr.VarLenFeature(np.int64)}, None, "two dtypes"),
    ]:
        with pytest.raises(hr.ArgumentError, match=message):
            hr.parse_sequence_example([record()], context, lists)
    with pytest.raises(hr.FormatError, match=r"do not fill steps of the shape \[2\]"):
        hr.parse_example([record({"i": [1, 2, 3]})], {"i": steps([2], np.int64, True)})


def test_damage_gives_values_or_a_format_error():
    rng = np.random.default_rng(1)
    lists = {"i_any": hr.VarLenFeature(np.int64), "s_pairs": hr.FixedLenSequenceFeature([2], bytes)}
    lists["x"] = hr.RaggedFeature(float, "f_rare", [hr.RaggedFeature.ValueRowIds("i_rare")])
    refused = 0
    for good in random_records(rng, 50) * 20:
        (bad := bytearray(good))[rng.integers(len(good))] = rng.integers(256)
        try:
            hr.parse_sequence_example([good[:0] + bad], None, lists)
        except hr.FormatError:
            refused += 1
    assert 100 < refused < 1000
