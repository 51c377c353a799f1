import pickle
import random
import struct
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from records.wire import entry, example, field, floats, integers, mutated, strings, varint

import headrace as hr
from headrace._formats.example.parsing import decode_example
from headrace._kernel import records as kernel
from headrace.testing import assert_resumes

Fixed, Var = hr.FixedLenFeature, hr.VarLenFeature
same = partial(np.testing.assert_array_equal, strict=True)
ONE_TWO = example(a=integers(1, 2))
# A varint, eight bytes, a body, four bytes, and a group that holds a field with a known number.
UNKNOWN = (
    b"\x20\x81\x01" + b"\x29" + bytes(8) + field(300, b"\xff") + b"\x35abcd" + b"\x3b\x08\x01\x3c"
)


@pytest.fixture(autouse=True, params=[False, True], ids=["fastest", "portable"])
def instructions(request, monkeypatch):
    monkeypatch.setattr(kernel, "parse", partial(kernel.parse, portable=request.param))


def test_dense_features():
    batch = [
        example(s=strings(b"a\0", b""), f=floats(1, 2, 3, 4), i=integers(-1), other=floats(1)),
        example(i=integers(300), f=floats(5, 6, 7, -np.inf), s=strings(b"b", b"\0")),
    ]
    features = {"i": Fixed([], np.int64), "f": Fixed([2, 2], np.float32), "s": Fixed([2], bytes)}
    for given in (batch, tuple(batch), np.array(batch, object), [*map(memoryview, batch)]):
        parsed = hr.parse_example(given, features)
        assert list(parsed) == ["i", "f", "s"]
        same(parsed["i"], np.array([-1, 300]))
        same(parsed["f"], np.float32([[[1, 2], [3, 4]], [[5, 6], [7, -np.inf]]]))
        same(parsed["s"], np.array([[b"a\0", b""], [b"b", b"\0"]], object))
    for parse in (hr.parse_single_example, hr.parse_example):
        single = parse(batch[1], features)
        assert hr.spec_of(single["i"]) == hr.TensorSpec((), np.int64)
        assert (single["i"], single["f"].shape, single["s"].tolist()) == (
            300,
            (2, 2),
            [b"b", b"\0"],
        )


@pytest.mark.parametrize(
    ("dtype", "make", "values"),
    [
        (np.int64, integers, [7, 8, 9]),
        (np.float32, floats, [1, 2, 3]),
        (object, strings, [b"a"] * 3),
    ],
)
def test_sparse_features(dtype, make, values):
    batch = [example(a=make(values[0])), b"", example(a=make()), example(a=make(*values[1:])), b""]
    features = {"a": Var(dtype)}
    sparse = hr.parse_example(batch, features)["a"]
    same(sparse.indices, np.array([[0, 0], [3, 0], [3, 1]]))
    same(sparse.values, np.array(values, dtype))
    assert sparse.shape == (5, 2)
    assert (sparse.indices.dtype.type, sparse.dtype.type) == (np.int64, np.dtype(dtype).type)
    assert hr.parse_example([b""], features)["a"].shape == (1, 0)
    single = hr.parse_single_example(batch[3], features)["a"]
    assert (single.indices.tolist(), single.shape) == ([[0], [1]], (2,))


def test_no_records():
    features = {"f": Fixed([2], float), "s": Fixed([], str, "x"), "v": Var(int)}
    parsed = hr.parse_example([], features)
    same(parsed["f"], np.empty((0, 2), np.float32))
    same(parsed["s"], np.empty(0, object))
    assert (parsed["v"].shape, parsed["v"].indices.shape) == ((0, 0), (0, 2))


def test_an_absent_key_and_a_feature_of_no_kind_take_the_default():
    features = {"a": Fixed([2], int, [8, 9]), "f": Fixed([], float, 1), "s": Fixed([1], str, "é\0")}
    parsed = hr.parse_example(
        [b"", example(a=integers(1, 2), s=strings(b"x")), example(a=b"")], features
    )
    same(parsed["a"], np.array([[8, 9], [1, 2], [8, 9]]))
    same(parsed["f"], np.float32([1, 1, 1]))
    assert parsed["s"].tolist() == [["é\0".encode()], [b"x"], ["é\0".encode()]]
    assert hr.parse_single_example(example(a=integers()), {"a": Fixed([0], int)})["a"].shape == (0,)


@pytest.mark.parametrize(
    "record",
    [
        example(b=floats(1)) + ONE_TWO + example(c=floats(1)),
        example(a=floats(1, 2, 3)) + ONE_TWO,
        field(1, entry("a", integers(5, 6, 7)), entry("a", integers(1, 2))),
        example(a=field(3, b"\x08\x01\x08\x02")),
        example(a=field(3, field(1, b"\x01"), field(1), b"\x08\x02")),
        example(a=integers(1) + integers(2)),
        example(a=integers(5, 6, 7) + floats(1) + integers(1, 2)),
        example(a=field(3, field(1, b"\x81\x80\x00\x82" + b"\x80" * 8 + b"\x00"))),
        field(1, field(1, field(2, integers(1, 2)), field(1, b"a"))),
        field(1, field(1, field(1, b"b"), field(2, integers(1, 2)), field(1, b"a"))),
        field(1, field(1, field(1, b"a"), field(2, integers(1)), field(2, integers(2)))),
        UNKNOWN + ONE_TWO + UNKNOWN,
        field(1, UNKNOWN, entry("a", UNKNOWN, field(3, UNKNOWN, field(1, b"\1\2")), UNKNOWN)),
        field(1, field(1, UNKNOWN, field(1, b"a"), field(2, integers(1, 2)), UNKNOWN)),
    ],
)
def test_other_spellings_of_one_example(record):
    assert hr.parse_example([ONE_TWO, record], {"a": Fixed([2], int)})["a"].tolist() == [[1, 2]] * 2
    assert hr.parse_example([ONE_TWO, record], {"a": Var(int)})["a"].values.tolist() == [1, 2] * 2
    assert decode_example(record)["a"].tolist() == [1, 2]


def test_floats_one_to_a_tag():
    record = example(a=field(2, b"\x0d", struct.pack("<f", 1), field(1, struct.pack("<2f", 2, 3))))
    assert hr.parse_single_example(record, {"a": Fixed([3], float)})["a"].tolist() == [1, 2, 3]
    assert hr.parse_single_example(record, {"a": Var(float)})["a"].values.tolist() == [1, 2, 3]


def test_integers_of_every_size_in_lists_of_every_length():
    rng = random.Random(0)
    for count in range(1, 140):
        bits = rng.choice([7, 21, 63])
        rows = [
            [rng.getrandbits(rng.randint(0, bits)) ^ -(rng.random() < 0.1) for _ in range(count)]
            for _ in range(4)
        ]
        batch = [example(**{"": integers(*row)}) for row in rows]
        assert hr.parse_example(batch, {"": Fixed([count], int)})[""].tolist() == rows
        assert hr.parse_example(batch, {"": Var(int)})[""].to_dense().tolist() == rows


def test_keys_in_a_new_order_in_each_record():
    keys = [
        "é",
        *(
            "a" * at + "b" + "a" * (size - at)
            for size in (0, 2, 3, 6, 7, 15, 16)
            for at in range(size + 1)
        ),
    ]
    rng = random.Random(0)
    chosen = [rng.sample(keys, rng.randint(0, len(keys))) for _ in range(200)]
    batch = [example(**{key: integers(keys.index(key)) for key in some}) for some in chosen]
    parsed = hr.parse_example(batch, {key: Fixed([], int, -1) for key in keys[1:]})
    for number, key in enumerate(keys[1:], 1):
        assert parsed[key].tolist() == [number if key in some else -1 for some in chosen]


@pytest.mark.parametrize(
    ("record", "told"),
    [
        (example(b=integers(1)), "lacks feature 'a'.*are: 'b'"),
        (ONE_TWO + example(a=b""), "lacks feature 'a'"),
        (example(a=integers()), r"has 0 values in feature 'a', where the shape \[2\] needs 2"),
        (example(a=integers(1)), "has 1 value in feature 'a'"),
        (example(a=integers(*range(500))), "has 500 values in feature 'a'"),
        (example(a=floats(1, 2)), "has float32 values in feature 'a', where int64"),
        (example(a=strings()), "has string values in feature 'a'"),
        (example(a=field(3, field(1, b"\x01\x82"))), "is not a tf.train.Example.*feature 'a'"),
        (example(a=field(3, field(1, b"\x81" * 10 + b"\1\2"))), "is not a.*feature 'a'"),
        (example(a=field(3, b"\x0dabcd")), "is not a.*feature 'a'"),
        (b"\x0a" + varint(2**64 - 1), "is not a tf.train.Example"),
        (b"\x3b" * 100_000, "is not a tf.train.Example"),
        *((ONE_TWO[:size], "is not a tf.train.Example") for size in range(1, len(ONE_TWO))),
    ],
    ids=lambda value: value[:20],
)
def test_errors_name_the_feature_and_the_record(record, told):
    with pytest.raises(hr.FormatError, match=rf"^record 2 of the batch \(counting from 0\) {told}"):
        hr.parse_example([ONE_TWO, ONE_TWO, record], {"a": Fixed([2], int)})


def test_a_default_does_not_excuse_an_empty_list_or_another_kind():
    for feature in (floats(), integers(1), field(2, field(1, b"12345"))):
        with pytest.raises(hr.FormatError, match=r"^the record .* feature 'a'"):
            hr.parse_single_example(example(a=feature), {"a": Fixed([], float, 0)})


def test_mutations_read_alike_as_dense_and_as_sparse():
    rng = random.Random(0)
    whole = example(i=integers(1, 300, -1, 2**40), f=floats(*range(40)), s=strings(b"ab", b""))
    read = 0
    for _ in range(1500):
        record = mutated(rng, whole)
        for key, count, dtype in (("i", 4, int), ("f", 40, float), ("s", 2, bytes)):
            dense = sparse = None
            with suppress(hr.FormatError):
                dense = hr.parse_single_example(record, {key: Fixed([count], dtype)})[key]
            with suppress(hr.FormatError):
                sparse = hr.parse_single_example(record, {key: Var(dtype)})[key].values
            assert (dense is not None) == (sparse is not None and len(sparse) == count)
            if dense is not None:
                assert pickle.dumps(dense.tolist()) == pickle.dumps(sparse.tolist())
                read += 1
    assert 600 < read < 3600


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (lambda: Fixed([], np.float64), "int64, float32 or hr.string.*not float64"),
        (lambda: Var(np.int32), "not int32"),
        (lambda: Fixed([None], int), "VarLenFeature"),
        (lambda: Fixed([2], int, 0), "must fill the shape"),
        (lambda: Fixed([], int, 0.5), "default_value is float32"),
        (lambda: Fixed([], bytes, 0), "default_value is int64"),
        (lambda: hr.parse_example([b""], {}), "at least one"),
        (lambda: hr.parse_example([b""], {"a": int}), r"features\['a'\] must be"),
        (lambda: hr.parse_example([b"", "text"], {"a": Var(int)}), "bytes, not str"),
        (lambda: hr.parse_example(np.array([ONE_TWO]), {"a": Var(int)}), "drops zeros"),
        (lambda: hr.parse_example(np.array([[b""]], object), {"a": Var(int)}), "1-D"),
        (lambda: hr.parse_single_example([b""], {"a": Var(int)}), "takes one record"),
    ],
)
def test_bad_arguments(call, told):
    with pytest.raises(hr.HeadraceError, match=told):
        call()


def test_a_dict_of_features_may_change_between_calls():
    features = {"a": Fixed([], float, 0.0)}
    assert not np.signbit(hr.parse_single_example(b"", features)["a"])
    features["a"] = Fixed([], float, -0.0)
    assert np.signbit(hr.parse_single_example(b"", features)["a"])
    features["b"] = features.pop("a")
    assert list(hr.parse_single_example(b"", features)) == ["b"]


def test_features_compare_by_value():
    feature = Fixed([1, 2], "float32", np.array([[1, 2]]))
    assert {feature, pickle.loads(pickle.dumps(feature))} == {Fixed((1, 2), float, [1.0, 2.0])}
    assert Var("string") == Var(hr.string) != Var(int)


def test_in_a_pipeline(tmp_path):
    with hr.TFRecordWriter(path := tmp_path / "data") as writer:
        for n in range(3000):
            writer.write(hr.encode_example({"n": n, "v": range(n % 3), "pad": bytes(30)}))
    features = {"n": Fixed([], int), "v": Var(int), "s": Fixed([1], bytes, b"x")}
    parse = partial(hr.parse_example, features=features)
    dataset = hr.TFRecordDataset(path).batch(512).map(parse, num_parallel_calls=hr.AUTOTUNE)
    for plan in (dataset, hr.Dataset.from_json(dataset.to_json(), allow_code=True)):
        same(np.concatenate([batch["n"] for batch in plan]), np.arange(3000))
    assert dataset.element_spec["n"] == hr.TensorSpec([None], np.int64)
    assert_resumes(dataset)


def test_a_function_that_only_parses_gets_its_records_without_a_copy():
    features = {"x": hr.FixedLenFeature([], np.int64)}
    records = hr.Dataset.from_tensor_slices([hr.encode_example({"x": 1})])
    kinds = records.map(lambda record: (type(record), hr.parse_example(record, features)))
    assert kinds.get_single_element() == (bytes, {"x": 1})
