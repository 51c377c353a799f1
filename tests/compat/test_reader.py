import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from petastorm_frames import IDS, SCHEMA, TIMES, ids, read, row, write

import headrace as hr
from headrace._core.settings import tuned
from headrace.compat import petastorm as ps
from headrace.compat._reader import work


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    return write(tmp_path_factory.mktemp("frames") / "data")


@pytest.mark.parametrize("pool", ["thread", "dummy", "process"])
def test_rows_come_decoded_and_in_order(url, pool):
    rows = read(url, reader_pool_type=pool, workers_count=1 if pool == "process" else 3)
    np.testing.assert_equal([found._asdict() for found in rows], list(map(row, IDS)))
    kinds = [np.int64, np.str_, np.int32, Decimal, np.str_, np.ndarray, np.ndarray]
    assert list(map(type, rows[3])) == kinds
    assert rows[3].image.flags.writeable


def test_fields_and_urls(url, tmp_path):
    assert read(url, [SCHEMA.t, "pri.*", "id", "idle"])[0]._fields == ("t", "id", "price")
    assert read(url, [])[0]._fields == tuple(SCHEMA.fields)
    assert [found.zone for found in read(url, ["zone"])] == ["a"] * 30 + ["b"] * 30
    with pytest.raises(RuntimeError, match="no field matches"):
        read(url, ["pri"])
    with pytest.raises(OSError, match="absent"):
        read(f"{url}/absent")
    write(tmp_path)
    files = [path.as_uri() for path in sorted(tmp_path.glob("zone=*/*"), reverse=True)]
    assert [int(found.image[0, 0, 0]) for found in read(files)] == IDS


@pytest.mark.parametrize(
    "options",
    [
        {"dataset_url": "/no/scheme"},
        {"dataset_url": []},
        {"dataset_url": ["file:///a", "memory://b"]},
        {"dataset_url": "memory://b", "filesystem": object()},
        {"schema_fields": [ps.UnischemaField("other", np.int8, ())]},
        {"schema_fields": 3},
        {"reader_pool_type": "fibre"},
        {"num_epochs": 0},
        {"num_epochs": "2"},
        {"cur_shard": 0},
        {"cur_shard": 2, "shard_count": 2},
        {"predicate": lambda row: True},
        {"rowgroup_selector": "by_id"},
        {"rowgroup_selector": ps.SingleIndexSelector("by_id", [1])},
        {"cache_type": "tape"},
        {"cache_type": "local-disk"},
    ],
)
def test_bad_arguments(url, options):
    with pytest.raises(ValueError) as caught:  # noqa: PT011
        ps.make_reader(**{"dataset_url": url, **options})
    assert isinstance(caught.value, hr.HeadraceError)


def test_life_of_a_reader(url):
    reader = ps.make_reader(url, ["id"], seed=1)
    assert (iter(reader), reader.ngram, reader.batched_output) == (reader, None, False)
    first = [reader.next()]
    with pytest.raises(NotImplementedError):
        reader.reset()
    assert (reader.last_row_consumed, reader.diagnostics["items_consumed"]) == (False, 1)
    first += reader
    assert (reader.last_row_consumed, list(reader)) == (True, [])
    reader.reset()
    second = list(reader)
    assert first != second
    assert sorted(first) == sorted(second)
    reader.reset()
    next(reader)
    reader.stop()
    reader.join()
    with pytest.raises(RuntimeError, match="stopped"):
        next(reader)


def test_threads_share_a_reader(url):
    with ps.make_reader(url, num_epochs=5) as reader, ThreadPoolExecutor(3) as threads:
        rows = [found for part in threads.map(list, [reader] * 3) for found in part]
    assert sorted(found.id for found in rows) == sorted(IDS * 5)
    assert all(found.image[0, 0, 0] == found.id for found in rows)


def test_each_epoch_and_group_has_its_own_order(url):
    options = {"shuffle_row_groups": True, "shuffle_rows": True, "seed": 0, "num_epochs": 2}
    found = ids(url, **options)
    assert found == ids(url, ["id"], reader_pool_type="dummy", **options)
    assert found != ids(url, **options | {"seed": 1})
    assert sorted(found[:60]) == sorted(found[60:]) == IDS
    groups = np.reshape(found, (12, 10))
    assert (groups // 10 == groups[:, :1] // 10).all()
    assert (groups[:6, 0] // 10 != groups[6:, 0] // 10).any()
    assert len(set(map(tuple, groups % 10))) == 12


def test_endless_epochs_end_only_without_rows(url):
    with ps.make_reader(url, ["id"], num_epochs=None, shuffle_row_groups=False) as reader:
        assert [found.id for found in islice(reader, 150)] == (IDS * 3)[:150]
    assert not ids(url, num_epochs=None, predicate=ps.in_set([], "id"))


@pytest.mark.parametrize("slices", [3, 25])
@pytest.mark.parametrize("shuffle_rows", [False, True])
def test_slices_lose_no_row(url, slices, shuffle_rows):
    options = {"shuffle_row_groups": True, "shuffle_rows": shuffle_rows, "seed": 2}
    found = ids(url, ["id"], shuffle_row_drop_partitions=slices, **options)
    assert sorted(found) == IDS
    assert np.count_nonzero(np.diff(np.array(found) // 10)) > 5


def test_shards(url):
    assert ids(url, cur_shard=1, shard_count=4) == IDS[10:20] + IDS[50:]
    assert ids(url, cur_shard=1, shard_count=4, filters=[("zone", "=", "b")]) == IDS[50:]
    seeded = {tuple(ids(url, ["id"], cur_shard=0, shard_count=2, shard_seed=s)) for s in range(4)}
    assert len(seeded) > 1
    assert {tuple(sorted(found)) for found in seeded} == {tuple(n for n in IDS if n % 20 < 10)}
    with pytest.raises(ps.NoDataAvailableError):
        ids(url, cur_shard=0, shard_count=7)


def test_filters_apply_to_rows(url):
    assert ids(url, ["id"], filters=[("id", ">", 24), ("zone", "=", "a")]) == IDS[25:30]


def brightened(row):
    return {**row, "image": row["image"] + 1.5, "size": len(row["tags"])}


def test_transform(url):
    edits = [("image", np.float64, (4, 5, 3), False), ("size", np.int32, (), False)]
    rows = read(url, transform_spec=ps.TransformSpec(brightened, edits, ["tags", "note"]))
    assert rows[0]._fields == ("id", "zone", "t", "price", "image", "size")
    assert [(r.image[0, 0, 0], r.size) for r in rows] == [(n + 1.5, n % 3) for n in IDS]
    assert type(rows[0].size) is int
    chosen = ps.TransformSpec(selected_fields=["t", "id"])
    assert read(url, transform_spec=chosen) == list(zip(TIMES, IDS, strict=True))
    with pytest.raises(TypeError, match=r"has \['size'\]"):
        read(url, transform_spec=ps.TransformSpec(brightened))
    with pytest.raises(TypeError, match=r"lacks \['size'\]"):
        read(url, transform_spec=ps.TransformSpec(None, edits))
    with pytest.warns(UserWarning, match="absent"):
        assert ids(url, transform_spec=ps.TransformSpec(removed_fields=["absent"])) == IDS
    with pytest.raises(ValueError, match="not both"):
        ps.TransformSpec(removed_fields=["t"], selected_fields=["id"])


def test_a_transform_may_reuse_its_buffer(url):
    buffer = np.zeros(1, np.int16)

    def fill(row):
        buffer[0] = row["id"]
        return {**row, "tags": buffer}

    rows = read(url, transform_spec=ps.TransformSpec(fill), reader_pool_type="dummy")
    assert [found.tags[0] for found in rows] == IDS


def test_a_bad_cell_fails_in_its_place_unless_a_predicate_drops_it(tmp_path):
    url = write(tmp_path, IDS[:30])
    (path,) = tmp_path.glob("zone=a/*")
    table = pq.ParquetFile(path).read()
    cells = table["image"].to_pylist()
    cells[13] = b"not an image"
    table = table.set_column(table.schema.get_field_index("image"), "image", pa.array(cells))
    pq.write_table(table, path, row_group_size=10)
    with ps.make_reader(url, shuffle_row_groups=False) as reader:
        assert len(list(islice(reader, 13))) == 13
        with pytest.raises(ps.DecodeFieldError, match=f"{path.name}: row 13: field 'image'"):
            next(reader)
        assert [found.id for found in reader] == IDS[14:30]
    with pytest.raises(RuntimeError, match="row 13"):
        read(url, shuffle_rows=True, filters=[("id", ">", 11)])
    assert len(ids(url, predicate=ps.in_negate(ps.in_set([13], "id")))) == 29


@pytest.mark.parametrize("options", [{}, {"shuffle_rows": True}, {"reader_pool_type": "dummy"}])
def test_a_large_group_is_decoded_in_pieces(tmp_path, monkeypatch, options):
    hr.write_dataset(tmp_path, map(row, IDS * 10), SCHEMA)
    sizes, decode = [], work.decode_column
    monkeypatch.setattr(work, "decode_column", lambda f, c: sizes.append(len(c)) or decode(f, c))
    with tuned(block_bytes=2000):
        assert len(read(tmp_path.as_uri(), ["image"], **options)) == 600
    assert sum(sizes) == 600
    assert max(sizes) <= 2000 // 60


def plain_windows(kept, length, threshold, overlap):
    windows = []
    for group in range(6):
        rows, last = [n for n in kept if n // 10 == group], -1
        for start in range(len(rows) - length + 1):
            times = [TIMES[n] for n in rows[start : start + length]]
            if max(np.diff(times), default=0) <= threshold and (overlap or times[0] > last):
                windows.append(rows[start : start + length])
                last = times[-1]
    return windows


@pytest.mark.parametrize("length", [1, 2, 4])
@pytest.mark.parametrize("overlap", [True, False])
def test_windows_stay_within_groups_whatever_the_block_size(url, length, overlap):
    def windows(**options):
        ngram = ps.NGram({at - 1: ["id", "image"] for at in range(length)}, 1, "t", overlap)
        return [[step.id for step in found.values()] for found in read(url, ngram, **options)]

    for size in (1, 250, 1 << 20):
        with tuned(block_bytes=size):
            expected = plain_windows(IDS, length, 1, overlap)
            assert windows() == windows(transform_spec=ps.TransformSpec(dict)) == expected
    kept = [n for n in IDS if n % 4]
    options = {"predicate": ps.in_set(kept, "id"), "shuffle_row_drop_partitions": 1 + 2 * overlap}
    assert windows(**options) == plain_windows(kept, length, 1, overlap)


def test_windows_own_their_arrays(url):
    first, second, *_ = read(url, ps.NGram({0: ["image", "tags"], 1: ["image", "tags"]}, 9, "t"))
    first[1].image[:], first[1].tags[:] = 99, 99
    assert (second[0].image.max(), second[0].tags.tolist()) == (1, [1])


def test_windows_that_cannot_be(url):
    with pytest.raises(NotImplementedError):
        read(url, ps.NGram({0: ["id"], 1: ["id"]}, 1, "id"), shuffle_rows=True, seed=0)
    with pytest.raises(NotImplementedError, match="timestamp_overlap"):
        ps.make_reader(url, ps.NGram({0: ["id"]}, 1, "id", False), shuffle_row_drop_partitions=2)


@pytest.mark.parametrize(
    "options",
    [
        {"schema_fields": ["id"]},
        {"shuffle_rows": True, "shuffle_row_drop_partitions": 2},
        {"predicate": ps.in_pseudorandom_split([0.5, 0.5], 0, "id")},
        {"schema_fields": ps.NGram({0: ["id"], 1: ["id", "tags"]}, 1, "t", False)},
    ],
)
def test_a_state_resumes_exactly(url, options):
    with ps.make_reader(url, num_epochs=2, **options) as reader:
        states, rows = [reader.state_dict()], []
        for found in reader:
            rows.append(repr(found))
            states.append(json.loads(json.dumps(reader.state_dict())))
    for done in [*range(0, len(rows), 13), 10, len(rows)]:
        with ps.make_reader(url, num_epochs=2, reader_pool_type="dummy", **options) as reader:
            reader.load_state_dict(states[done])
            assert list(map(repr, reader)) == rows[done:]
    other = options | {"predicate": ps.in_pseudorandom_split([0.5, 0.5], 1, "id")}
    with pytest.raises(hr.StateError, match="another plan"):
        ps.make_reader(url, num_epochs=2, **other).load_state_dict(states[1])


def test_blocks_go_on_from_the_last_row(url):
    with ps.make_reader(url, ["id", "image"], shuffle_row_groups=False) as reader:
        next(reader)
        blocks = list(reader._blocks())
        assert reader.last_row_consumed
    assert np.concatenate([block["id"] for block, _ in blocks]).tolist() == IDS[1:]
    assert all(block["image"].shape == (length, 4, 5, 3) for block, length in blocks)


def test_weighted_sampling(url):
    def reader(zone, fields=("id", "zone"), **options):
        return ps.make_reader(url, fields, predicate=ps.in_set([zone], "zone"), **options)

    endless = [reader("a", num_epochs=None), reader("b", [SCHEMA.zone, "id"], num_epochs=None)]
    with ps.WeightedSamplingReader(endless, [3, 1], seed=0) as mixed:
        assert 240 < [zone for _, zone in islice(mixed, 360)].count("a") < 300
    mixed = ps.WeightedSamplingReader([reader("a"), reader("b")], [0, 1])
    for _ in range(2):
        assert sorted(found.id for found in mixed) == IDS[30:]
        assert mixed.last_row_consumed
        mixed.reset()
    with pytest.raises(ValueError, match="two readers"):
        ps.WeightedSamplingReader([reader("a")], [1])
    with pytest.raises(ValueError, match="fields"):
        ps.WeightedSamplingReader([reader("a"), reader("b", ["id"])], [1, 1])


def test_helpers(url):
    assert ps.get_schema_from_dataset_url(url) == SCHEMA
    given = row(0)
    del given["note"]
    ps.insert_explicit_nulls(SCHEMA, given)
    assert given["note"] is None
    with pytest.raises(ValueError, match="'id'"):
        ps.insert_explicit_nulls(SCHEMA, {})
    for needs_spark in (ps.materialize_dataset, ps.dict_to_spark_row, ps.build_rowgroup_index):
        with pytest.raises(NotImplementedError, match="write_dataset"):
            needs_spark(None, None)


def test_reading_imports_no_framework(url):
    code = (
        "import sys; from headrace.compat.petastorm import make_reader; "
        f"assert len(list(make_reader({url!r}, shuffle_rows=True))) == 60; "
        "print({'tensorflow', 'torch', 'pandas', 'pyspark'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_threads_share_a_weighted_sampler(url):
    readers = [ps.make_reader(url, ["id"], num_epochs=None) for _ in range(2)]
    with ps.WeightedSamplingReader(readers, [1, 1]) as mixed, ThreadPoolExecutor(4) as threads:
        counts = threads.map(lambda _: len(list(islice(mixed, 1500))), range(4))
        assert sum(counts) == sum(r.diagnostics["items_consumed"] for r in readers) == 6000


def test_a_falling_timestamp_names_its_row_and_group(url):
    spec = ps.TransformSpec(lambda row: {"id": 0 if row["id"] == 47 else row["id"]})
    with tuned(block_bytes=16), pytest.raises(NotImplementedError, match="at row 7") as caught:
        read(url, ps.NGram({0: ["id"], 1: ["id"]}, 1, "id"), transform_spec=spec)
    assert "row group 1 of" in caught.value.__notes__[0]
    assert "zone=b" in caught.value.__notes__[0]


@pytest.mark.parametrize("size", [16, 1 << 20])
def test_windows_go_on_and_resume_behind_a_bad_timestamp(url, size):
    bad = {13: 0, 14: -1, 29: 0, 34: None, 50: None}
    spec = ps.TransformSpec(lambda row: {**row, "t": bad.get(row["id"], int(row["id"]))})
    ngram = ps.NGram({0: ["id"], 2: ["id"]}, 99, "t")

    def opened():
        return ps.make_reader(url, ngram, shuffle_row_groups=False, transform_spec=spec)

    def rest(reader):
        found = []
        while not reader.last_row_consumed:
            try:
                found.extend(int(window[0].id) for window in islice(reader, 1))
            except hr.SpecError:
                found.append("error")
            states.append(reader.state_dict())
        return found

    states = []
    wanted = [*range(8), 10, "error", "error", *range(14, 18), *range(20, 27), "error"]
    wanted += [30, 31, "error", 35, 36, 37, *range(40, 48), "error", *range(51, 58)]
    with tuned(block_bytes=size), opened() as reader:
        assert rest(reader) == wanted
        for taken in (9, 10, 11, 12, 26):
            reader.load_state_dict(states[taken - 1])
            assert rest(reader) == wanted[taken:]


def test_the_switch_for_alphabetical_order(url, monkeypatch):
    monkeypatch.setattr(ps.unischema, "_UNISCHEMA_FIELD_ORDER", "alphabetical")
    assert list(ps.Unischema("A", SCHEMA.fields.values()).fields) == sorted(SCHEMA.fields)
    assert read(url)[0]._fields == tuple(sorted(SCHEMA.fields))
    assert read(url, [SCHEMA.zone, SCHEMA.id])[31] == (31, "b")
    (window, *_) = read(url, ps.NGram({0: [SCHEMA.zone, SCHEMA.id]}, 1, "id"))
    assert window[0] == (0, "a")


def test_the_schema_of_a_pyarrow_dataset(url, tmp_path):
    import fsspec

    folder = url.removeprefix("file://")
    for dataset in (
        url,
        pq.ParquetDataset(folder),
        pq.ParquetDataset(folder, filesystem=fsspec.filesystem("file")),
    ):
        assert ps.get_schema(dataset) == ps.infer_or_load_unischema(dataset) == SCHEMA
    pq.write_table(pa.table({"x": [1]}), tmp_path / "a.parquet")
    assert ps.infer_or_load_unischema(pq.ParquetDataset(tmp_path)).x.numpy_dtype is np.int64
    with pytest.raises(ps.PetastormMetadataError):
        ps.get_schema(pq.ParquetDataset(tmp_path))


@pytest.mark.parametrize("epochs", [1, 3, None])
def test_a_reader_tells_its_epochs(url, epochs):
    with ps.make_reader(url, num_epochs=epochs) as reader:
        assert reader.num_epochs == epochs
