import hashlib
from decimal import Decimal

import numpy as np
import pytest
from petastorm_frames import IDS, ids, write

import headrace as hr
from headrace.compat import petastorm as ps


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    return write(tmp_path_factory.mktemp("frames") / "data")


class Odd(ps.in_set):
    def do_include(self, values):
        return values["id"] % 2


LOW, ZONE = ps.in_lambda(["id"], lambda n, most: n < most, 35), ps.in_set(["b"], "zone")


@pytest.mark.parametrize(
    ("predicate", "expected"),
    [
        (ps.in_set([3, 4.0, "5", 41], "id"), [3, 4, 41]),
        (ps.in_set([None], "note"), [n for n in IDS if n % 3]),
        (ps.in_set([Decimal("0.5")], "price"), [2]),
        (ps.in_intersection([6, 7], "tags"), [5, 7]),
        (ps.in_lambda(["image", "id"], lambda image, n: image.max() + n == 14), [7]),
        (ZONE, IDS[30:]),
        (ps.in_negate(LOW), IDS[35:]),
        (ps.in_reduce([LOW, ZONE], all), IDS[30:35]),
        (ps.in_reduce([LOW, ZONE], any), IDS),
        (ps.in_reduce([LOW, ZONE], lambda both: both[0] != both[1]), IDS[:30] + IDS[35:]),
        (Odd([], "id"), IDS[1::2]),
    ],
)
def test_predicates(url, predicate, expected):
    assert ids(url, predicate=predicate) == expected
    assert sorted(ids(url, predicate=predicate, shuffle_rows=True)) == expected


def test_a_partition_field_is_asked_once_and_need_not_be_read(url):
    asked = []
    predicate = ps.in_lambda(["zone"], lambda zone: asked.append(zone) or zone == "a")
    assert ids(url, ["id"], predicate=predicate, reader_pool_type="dummy") == IDS[:30]
    assert asked == ["a", "b"]


def test_predicates_that_cannot_work(url):
    for fields, predicate, why in (
        (["t"], LOW, "needs"),
        (None, ps.in_set([1], "absent"), "needs"),
        (None, ps.in_lambda([], bool), "no field"),
        (None, ps.in_intersection([1], "id"), "an array"),
    ):
        reader = ps.make_reader(url, fields, predicate=predicate)
        with reader, pytest.raises(ValueError, match=why):
            next(reader)
    with pytest.raises(ValueError, match="must be a list"):
        ps.in_lambda("id", bool)
    with pytest.raises(ValueError, match="subset_index"):
        ps.in_pseudorandom_split([0.5, 0.5], 2, "id")


def test_splits_are_disjoint(url):
    parts = [
        ids(url, predicate=ps.in_pseudorandom_split([0.5, 0.3, 0.2], at, "price"))
        for at in range(3)
    ]
    assert all(parts)
    assert sorted(n for part in parts for n in part) == IDS


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.int64(7), "7"),
        (np.str_("水車"), "水車"),
        (np.bytes_(b"ab"), "b'ab'"),
        (Decimal("1.50"), "1.50"),
        (None, "None"),
        (np.float32(0.1), "0.1"),
        (np.float32(1e-4), "1e-04"),
        (np.float32(12345678), "12345678.0"),
        (np.float32(1e16), "1e+16"),
        (np.float16(2048), "2048.0"),
        (np.float16(65504), "65500.0"),
    ],
)
def test_a_split_hashes_the_text_that_numpy_1_prints(value, text):
    share = int(hashlib.md5(text.encode()).hexdigest(), 16) % (2**63 - 1) / (2**63 - 2)
    assert ps.in_pseudorandom_split([share - 1e-9, 2e-9], 1, "x").do_include({"x": value})


def split_of(text):
    """The quarter in which petastorm puts a value that prints so."""
    return int(hashlib.md5(text.encode()).hexdigest(), 16) % (2**63 - 1) * 4 // (2**63 - 1)


@pytest.mark.parametrize(
    ("name", "texts"), [("x", ["nan", "1.5", "nan"]), ("zone", ["x%2Fy", "12%3A30", "a b"])]
)
@pytest.mark.filterwarnings("ignore:this dataset has a Unischema")
def test_a_split_hashes_what_petastorm_reads(tmp_path, name, texts):
    kinds = {"id": np.int64, "x": np.float32, "zone": np.str_}
    schema = ps.Unischema("S", [ps.UnischemaField(n, k, (), None, True) for n, k in kinds.items()])
    cells = [(0, None, "x/y"), (1, 1.5, "12:30"), (2, None, "a b")]
    rows = [dict(zip(kinds, row, strict=True)) for row in cells]
    hr.write_dataset(tmp_path, rows, schema, partition_by="zone")
    for at in range(-1, 4):
        expected = [n for n, text in enumerate(texts) if split_of(text) == at % 4]
        split = ps.in_pseudorandom_split([0.25] * 4, at, name)
        assert sorted(ids(tmp_path.as_uri(), predicate=split)) == expected
        both = ps.in_reduce([split, ps.in_set(range(3), "id")], all)
        with ps.make_batch_reader(tmp_path.as_uri(), predicate=both) as reader:
            assert sorted(n for batch in reader for n in batch.id) == expected
