from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from petastorm_frames import write

from headrace.compat import petastorm as ps

TABLE = pa.table(
    {
        "id": [0, 1, 2, 3],
        "big": [2**60 + 1, 2, 2**60 + 1, None],
        "x": pa.array([0.5, 1.5, 2.5, None], pa.float32()),
        "name": ["a", "bc", "d", None],
        "day": [date(2020, 1, 2)] * 3 + [None],
        "moment": [datetime(2020, 1, 2, 3)] * 3 + [None],
        "price": [Decimal("1.50")] * 4,
        "pair": [[0, 1], [1, 2], [2, 3], [3, 4]],
        "small": pa.array([1, 2, 3, 65535], pa.uint16()),
        "kind": pa.array(["p", "q", "p", "p"]).dictionary_encode(),
        "point": [{"a": n} for n in range(4)],
    }
)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    (folder / "year=7").mkdir()
    pq.write_table(TABLE, folder / "year=7" / "part.parquet", row_group_size=2)
    return folder.as_uri()


def read(url, *arguments, **options):
    with ps.make_batch_reader(url, *arguments, shuffle_row_groups=False, **options) as reader:
        return list(reader)


@pytest.mark.parametrize("way", ["plain", "transformed", "cached"])
def test_no_column_is_dropped_and_no_null_changes_a_value(url, way, tmp_path):
    options = {
        "plain": {},
        "transformed": {"transform_spec": ps.TransformSpec(lambda frame: frame)},
        "cached": {"cache_type": "local-disk", "cache_location": tmp_path},
    }
    full, holed = read(url, **options[way])
    assert full._fields == ("year", *TABLE.schema.names)
    kinds = "i8 i8 i8 f4 U2 O M8[us] O i8 u2 U1 O".split()  # noqa: SIM905
    assert [column.dtype for column in full] == list(map(np.dtype, kinds))
    for name in set(TABLE.schema.names) - {"x"}:
        assert getattr(holed, name).tolist() == TABLE[name].to_pylist()[2:], name
    np.testing.assert_array_equal(holed.x, np.float32([2.5, np.nan]), strict=True)
    assert all(column.flags.writeable for column in full)


def test_predicates_get_a_frame_or_work_on_columns(url):
    for predicate in (
        ps.in_lambda(["id"], lambda column: column.isin([1])),
        ps.in_set(["bc"], "name"),
        ps.in_negate(ps.in_lambda(["id"], lambda column: column != 1)),
        ps.in_reduce([ps.in_intersection([1], "pair"), ps.in_intersection([2], "pair")], all),
    ):
        (batch,) = read(url, predicate=predicate)
        np.testing.assert_array_equal(batch.id, [1], strict=True)
    assert not read(url, predicate=ps.in_lambda(["year"], lambda year: year in {8}))
    with pytest.raises(TypeError, match="a boolean for each"):
        read(url, predicate=ps.in_lambda(["id"], lambda column: True))


def test_transform(url):
    def squared(frame):
        frame["grid"] = frame["pair"].map(lambda pair: np.outer(pair, pair))
        return frame[frame["id"] > 0]

    def batches(shape, **options):
        spec = ps.TransformSpec(squared, [("grid", np.int64, shape, False)], ["pair"])
        return read(url, ["id", "pair"], transform_spec=spec, **options)

    first, second = batches((2, 2), reader_pool_type="process", workers_count=1)
    assert (first._fields, first.grid.tolist()) == (("id", "grid"), [[[1, 2], [2, 4]]])
    assert second.grid.shape == (2, 2, 2)
    with pytest.raises(ValueError, match="one fixed shape"):
        batches((None, 2))
    with pytest.raises(ValueError, match=r"has \['grid'\]"):
        read(url, transform_spec=ps.TransformSpec(squared))


def test_a_state_lies_between_batches(url):
    with ps.make_batch_reader(url, ["id"], shuffle_rows=True, num_epochs=2) as reader:
        next(reader)
        state, rest = reader.state_dict(), [batch.id.tolist() for batch in reader]
        reader.load_state_dict(state)
        assert [batch.id.tolist() for batch in reader] == rest
    assert len(rest) == 3


def test_what_a_batch_cannot_hold(url, tmp_path):
    pq.write_table(pa.table({"items": [[1], [1, 2]]}), tmp_path / "ragged.parquet")
    with pytest.raises(RuntimeError, match="'items' have from 1 to 2"):
        read(tmp_path.as_uri())
    with pytest.raises(NotImplementedError):
        read(url, ps.NGram({0: ["id"]}, 1, "id"))


def test_each_reader_warns_of_the_other_kind(url, tmp_path):
    with pytest.warns(UserWarning, match="make_batch_reader"):
        reader = ps.make_reader(url, shuffle_row_groups=False)
    assert [(row.big, row.pair.tolist()) for row in reader][-1] == (None, [3, 4])
    with pytest.warns(UserWarning, match="make_reader"):
        batches = read(write(tmp_path))
    assert batches[0].image[0].startswith(b"\x89PNG")
    with pytest.raises(ps.PetastormMetadataError):
        ps.get_schema_from_dataset_url(url)


@pytest.mark.parametrize("cache", ["null", "local-disk"])
def test_a_transform_that_keeps_no_row_gives_no_batch(url, cache, tmp_path):
    edits = [ps.edit_field("pair", np.int64, (2,))]
    spec = ps.TransformSpec(lambda frame: frame[frame["id"] > 2], edits)
    options = {"cache_type": cache, "cache_location": tmp_path, "shuffle_rows": True}
    batches = read(url, ["id", "pair"], transform_spec=spec, num_epochs=2, **options)
    assert [batch.pair.tolist() for batch in batches] == [[[3, 4]]] * 2
