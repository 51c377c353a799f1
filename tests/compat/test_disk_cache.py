import os
from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from petastorm_frames import IDS, ids, read, row, write

from headrace.compat import petastorm as ps


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    return write(tmp_path_factory.mktemp("frames") / "data")


@pytest.fixture
def cache(tmp_path):
    return {"cache_type": "local-disk", "cache_location": tmp_path / "cache"}


def sizes(cache):
    return [path.stat().st_size for path in cache["cache_location"].iterdir()]


def adding(amount):
    return ps.TransformSpec(lambda row: {**row, "id": row["id"] + amount})


def test_the_transform_runs_once_for_all_epochs_and_readers(url, cache):
    calls = []
    spec = ps.TransformSpec(lambda row: calls.append(1) or row)
    for _ in range(2):
        rows = read(url, transform_spec=spec, num_epochs=2, **cache)
        np.testing.assert_equal([found._asdict() for found in rows], list(map(row, IDS * 2)))
        rows[0].image[:] = 99
    assert len(calls) == 60


def test_the_order_is_as_without_a_cache(url, cache):
    options = {"shuffle_rows": True, "shuffle_row_groups": True, "seed": 4, "num_epochs": 2}
    assert ids(url, **options, **cache) == ids(url, **options)


def test_no_other_rows_are_served(url, cache, tmp_path):
    cached = partial(ids, **cache)
    assert cached(url, ["id"]) == IDS
    assert read(url, ["id", "t"], **cache)[0]._fields == ("id", "t")
    assert cached(url, ["id"], filters=[("id", "<", 3)]) == IDS[:3]
    assert cached(url, ["id"], predicate=ps.in_set(["b"], "zone")) == IDS[30:]
    for amount in (1, 2):
        assert cached(url, ["id"], transform_spec=adding(amount))[0] == amount
    assert cached(write(tmp_path / "other", IDS[5:20]), ["id"]) == IDS[5:20]


def test_a_changed_file_is_read_again(cache, tmp_path):
    path = tmp_path / "plain.parquet"
    for value in (1, 2):
        pq.write_table(pa.table({"id": [value]}), path)
        os.utime(path, (0, 0))
        with ps.make_batch_reader(path.as_uri(), **cache) as reader:
            assert [batch.id.tolist() for batch in reader] == [[value]]
    assert len(sizes(cache)) == 1


def test_a_cut_entry_is_made_again(url, cache):
    ids(url, **cache)
    whole = sorted(sizes(cache))
    os.truncate(next(cache["cache_location"].iterdir()), 100)
    assert ids(url, **cache) == IDS
    assert sorted(sizes(cache)) == whole


def test_the_limit_holds_and_older_entries_make_way(url, cache):
    ids(url, ["id"], **cache)
    limit, older = sum(sizes(cache)) // 2, set(cache["cache_location"].iterdir())
    assert ids(url, ["id", "zone"], cache_size_limit=limit, workers_count=1, **cache) == IDS
    assert 0 < sum(sizes(cache)) <= limit
    assert older.isdisjoint(cache["cache_location"].iterdir())


def test_cleanup(url, cache):
    assert ids(url, cache_extra_settings={"cleanup": True}, **cache) == IDS
    assert not sizes(cache)


def test_what_only_pickle_could_store_is_not_cached(url, cache):
    spec = ps.TransformSpec(lambda row: {"id": Fraction(int(row["id"]))})
    with pytest.warns(UserWarning, match="Fraction"):
        assert ids(url, ["id"], transform_spec=spec, **cache) == IDS
    assert not sizes(cache)


@pytest.mark.parametrize(
    "options", [{"predicate": ps.in_set([1], "id")}, {"shuffle_row_drop_partitions": 2}]
)
def test_a_cache_holds_whole_groups(url, cache, options):
    with pytest.raises(RuntimeError, match="whole row groups"):
        ids(url, **options, **cache)
