import inspect
from itertools import islice

import numpy as np
import pytest
from carbon_frames import ids, read, write
from petastorm_frames import IDS, SCHEMA, row

import headrace as hr
from headrace.compat import petastorm as ps
from headrace.compat import pycarbon
from headrace.compat.pycarbon.core import carbon_dataset_metadata as metadata
from headrace.compat.pycarbon.core.carbon_reader import make_batch_carbon_reader, make_carbon_reader
from headrace.compat.pycarbon.reader import make_reader

NAMES = ("id", "image", "note", "price", "t", "tags", "zone")


def positional(function):
    parameters = inspect.signature(function).parameters.values()
    return " ".join(str(p.replace(annotation=p.empty)) for p in parameters if p.kind == 1)


def test_the_arguments_are_pycarbons():
    common = (
        "dataset_url key=None secret=None endpoint=None proxy=None proxy_port=None "
        "schema_fields=None reader_pool_type='thread' workers_count=10 results_queue_size=100 "
        "shuffle_blocklets=True shuffle_row_drop_partitions=1 predicate=None "
        "blocklet_selector=None num_epochs=1 cur_shard=None shard_count=None cache_type='null' "
        "cache_location=None cache_size_limit=None cache_row_size_estimate=None "
        "cache_extra_settings=None hdfs_driver='libhdfs3'"
    )
    engine = "reader_engine='reader_v1' reader_engine_params=None"
    assert positional(make_carbon_reader) == f"{common} {engine} transform_spec=None"
    assert positional(make_batch_carbon_reader) == f"{common} transform_spec=None"
    assert positional(make_reader).startswith(
        "dataset_url=None workers_count=10 results_queue_size=100 num_epochs=1 obs_client=None "
        "shuffle=True schema_fields=None is_batch=True reader_pool_type='thread' "
        "data_format='carbon' cache_properties="
    )


@pytest.mark.parametrize("pool", ["thread", "dummy", "process"])
def test_rows_come_decoded_with_sorted_fields(url, pool):
    rows = read(url, reader_pool_type=pool, workers_count=1)
    assert rows[0]._fields == NAMES != tuple(SCHEMA.fields)
    np.testing.assert_equal([found._asdict() for found in rows], list(map(row, IDS)))


def test_the_sdks_unischema_dataset(shared):
    folder = shared / "fixtures/carbon/pycarbon_unischema"
    rows = read(folder.as_uri())
    assert [(r.id, r.label, r.weight) for r in rows] == [
        (n, f"étiquette-{n % 3}", n / 4) for n in range(12)
    ]
    with np.load(folder / "expected_decoded.npz") as expected:
        for found in rows:
            for name in ("array_4d", "image1", "mask", "matrix", "optional"):
                wanted = expected.get(f"{name}.{found.id}")
                np.testing.assert_array_equal(getattr(found, name), wanted, strict=True)


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ([SCHEMA.zone, SCHEMA.id], ("id", "zone")),
        ({SCHEMA.zone, SCHEMA.t, SCHEMA.id}, ("id", "t", "zone")),
        (["t", "pri", "idle", "one"], ("price", "t", "tags")),
        ({"t$", SCHEMA.zone, "i.*"}, ("id", "image", "t", "zone")),
        (iter([SCHEMA.t, "t$"]), ("t",)),
        ([], NAMES),
    ],
)
def test_schema_fields(url, fields, names):
    rows = read(url, fields)
    np.testing.assert_equal(rows, [tuple(map(row(n).get, names)) for n in IDS])
    assert rows[0]._fields == names


def test_an_ngram_has_sorted_fields_and_stays_within_blocklets(url):
    ngram = hr.NGram({0: [SCHEMA.zone, SCHEMA.id], 1: ["t", "id"]}, 1, SCHEMA.id)
    windows = read(url, ngram)
    assert (windows[0][0]._fields, windows[0][1]._fields) == (("id", "zone"), ("id", "t"))
    assert [(w[0].id, w[1].id) for w in windows] == [(n, n + 1) for n in IDS if n % 10 != 9]
    assert ngram.get_field_names_at_timestep(0) == ["zone", "id"]


def test_a_transforms_fields_are_sorted_too(url):
    spec = ps.TransformSpec(lambda r: {**r, "a": -r["id"]}, [("a", np.int64, (), False)], ["zone"])
    assert read(url, ["id", "zone"], transform_spec=spec)[3]._asdict() == {"a": -3, "id": 3}
    assert read(url, ["id", "zone"], transform_spec=spec)[3] == (-3, 3)


def test_batches(url, plain):
    (batch,) = read(plain, make=make_batch_carbon_reader)
    assert batch._fields == ("id", "id2", "pair", "text")
    assert [column[3].tolist() for column in batch] == [3, 1.5, [3, -3], "é3"]
    odd = ps.in_lambda(["id"], lambda column: column % 2 == 1)
    spec = ps.TransformSpec(lambda frame: frame.assign(id2=frame.id * 2.0))
    (batch,) = read(plain, ["id"], make_batch_carbon_reader, predicate=odd, transform_spec=spec)
    assert np.array(batch).tolist() == [[1, 3, 5, 7, 9], [2, 6, 10, 14, 18]]
    with pytest.warns(UserWarning, match="has a Unischema"):
        batches = read(url, ["id", "image"], make_batch_carbon_reader)
    assert np.array([batch.id for batch in batches]).shape == (6, 10)
    assert batches[0].image[0].startswith(b"\x89PNG")
    with pytest.raises(RuntimeError, match="needs a Unischema"):
        make_carbon_reader(plain)
    with pytest.raises(NotImplementedError, match="NGram"):
        make_batch_carbon_reader(plain, schema_fields=hr.NGram({0: ["id"]}, 1, "id"))


def test_shuffling_moves_whole_blocklets_or_their_slices(url):
    for slices in (1, 2):
        found = ids(url, shuffle_blocklets=True, shuffle_row_drop_partitions=slices, seed=1)
        assert sorted(found) == IDS != found
        assert (np.diff(np.reshape(found, (6 * slices, -1))) == 1).all()
    assert len({tuple(ids(url, shuffle_blocklets=True)) for _ in range(5)}) > 1


def test_shards_share_out_the_blocklets(url):
    for shard in range(4):
        assert ids(url, cur_shard=shard, shard_count=4) == [n for n in IDS if n // 10 % 4 == shard]
    with pytest.raises(RuntimeError, match="7 shards need as many blocklets"):
        ids(url, cur_shard=0, shard_count=7)


def test_a_selector_is_obeyed_or_refused(url):
    class Second(ps.RowGroupSelectorBase):
        def get_index_names(self):
            return []

        def select_row_groups(self, index_dict):
            return {1}

    assert ids(url, blocklet_selector=Second()) == IDS[10:20]
    with pytest.raises(ValueError, match="no index named 'by_id'"):
        ids(url, blocklet_selector=ps.SingleIndexSelector("by_id", [1]))


def test_a_readers_methods(url):
    reader = make_carbon_reader(url, schema_fields=["id"], shuffle_blocklets=False, num_epochs=2)
    assert (list(reader.schema.fields), reader.ngram, reader.batched_output) == (
        ["id"],
        None,
        False,
    )
    assert reader.next().id == 0
    state = reader.state_dict()
    with pytest.raises(NotImplementedError, match="reset"):
        reader.reset()
    assert (len(list(reader)), reader.last_row_consumed) == (119, True)
    assert reader.diagnostics["items_consumed"] == 120
    reader.reset()
    assert next(reader).id == 0
    reader.load_state_dict(state)
    assert next(reader).id == 1
    reader.exit()
    reader.join()
    with pytest.raises(RuntimeError, match="stopped"):
        next(reader)
    with make_carbon_reader(url, schema_fields=["id"], num_epochs=None) as endless:
        assert len(list(islice(endless, 500))) == 500


@pytest.mark.parametrize("kind", ["memory-cache", "local-disk"])
def test_a_cache_reads_once_and_lends_nothing(url, tmp_path, kind):
    spec = ps.TransformSpec(lambda found: {**found, "t": np.random.default_rng().integers(1 << 30)})
    cache = {"cache_type": kind, "cache_location": tmp_path, "transform_spec": spec}
    draws = []
    with make_carbon_reader(url, num_epochs=3, **cache) as reader:
        for found in reader:
            assert (found.image == found.id).all()
            found.image[:] = 255
            draws.append((found.id, found.t))
        assert (len(draws), len(set(draws))) == (180, 60)
        reader.cleanup()
        reader.reset()
        assert (next(reader)[0:5:4] in draws) == (kind == "local-disk")


def test_batches_in_memory_need_their_files_no_more(tmp_path):
    with pytest.warns(UserWarning, match="has a Unischema"):
        reader = make_reader(
            write(tmp_path / "a"), shuffle=False, cache_properties={"cache_type": "memory-cache"}
        )
    with reader:
        for batch in reader:
            batch.id[:] = -1
        (tmp_path / "a").rename(tmp_path / "b")
        reader.reset()
        assert np.hstack([batch.id for batch in reader]).tolist() == IDS


def test_the_front_end_passes_its_arguments_on(url, plain):
    options = {"num_epochs": 2, "shuffle": False, "schema_fields": ["id$"]}
    with make_reader(url, is_batch=False, predicate=ps.in_set({3, 44}, "id"), **options) as reader:
        assert list(reader) == [(3,), (44,)] * 2
    with make_reader(plain, **options) as reader:
        assert [batch.id.tolist() for batch in reader] == [IDS[:10]] * 2


LOCAL = {"key": "k", "secret": "s", "endpoint": "http://127.0.0.1:0"}
APART = hr.NGram({0: ["id"], 1: ["id"]}, 1, "id", timestamp_overlap=False)


@pytest.mark.parametrize(
    ("error", "words", "options"),
    [
        (ValueError, "must be a string", {"dataset_url": None}),
        (ValueError, "needs a scheme", {"dataset_url": "/a"}),
        (ValueError, "scheme must be", {"dataset_url": "nothing://a"}),
        (ValueError, "needs key, secret", {"dataset_url": "s3a://a", **LOCAL, "secret": None}),
        (ValueError, "both proxy", {"proxy": "127.0.0.1"}),
        (ValueError, "both proxy", {"proxy_port": 1}),
        (ValueError, "cache_type", {"cache_type": "tape"}),
        (ValueError, "cache_properties", {"cache_properties": {"type": "memory-cache"}}),
        (ValueError, "reader_pool_type", {"reader_pool_type": "fibre"}),
        (ValueError, "reader_engine", {"reader_engine": "v3"}),
        (ValueError, "num_epochs", {"num_epochs": 0}),
        (ValueError, "num_epochs", {"num_epochs": "2"}),
        (ValueError, "schema_fields", {"schema_fields": 3}),
        (ValueError, "regular expressions", {"schema_fields": [3]}),
        (ValueError, "not a regular", {"schema_fields": ["("]}),
        (ValueError, "no field matches", {"schema_fields": ["rice"]}),
        (ValueError, "not belong", {"schema_fields": [hr.UnischemaField("x", np.int8, ())]}),
        (ValueError, "is_batch", {"is_batch": 1}),
        (ValueError, "obs_client", {"obs_client": "client"}),
        (ValueError, "RowGroupSelectorBase", {"blocklet_selector": [1]}),
        (NotImplementedError, "data_format", {"data_format": "parquet"}),
        (NotImplementedError, "v2", {"reader_engine": "experimental_reader_v2"}),
        (NotImplementedError, "manifest", {"dataset_url": "file:///a.manifest"}),
        (
            NotImplementedError,
            "overlap",
            {"schema_fields": APART, "shuffle_row_drop_partitions": 2},
        ),
        (FileNotFoundError, "absent", {"dataset_url": "file:///absent"}),
    ],
)
def test_refusals(url, error, words, options):
    with pytest.raises(error, match=words):
        make_reader(**{"dataset_url": url, "is_batch": False, **options})


@pytest.mark.parametrize(
    ("error", "options"),
    [
        (ValueError, {"predicate": ps.in_lambda([], bool)}),
        (ValueError, {"predicate": ps.in_set({1}, "other")}),
        (RuntimeError, {"cache_type": "memory-cache", "predicate": ps.in_set({1}, "id")}),
        (RuntimeError, {"cache_type": "memory-cache", "shuffle_row_drop_partitions": 2}),
    ],
)
def test_refusals_on_iteration(url, error, options):
    with make_carbon_reader(url, **options) as reader, pytest.raises(error, match="predicate"):
        next(reader)


def test_the_stored_schema(url, plain):
    schema = metadata.get_schema_from_dataset_url_carbon(url)
    assert list(schema.fields.values()) == [SCHEMA.fields[name] for name in NAMES]
    with pytest.raises(pycarbon.PycarbonMetadataError, match="no _common_metadata"):
        metadata.get_schema_from_dataset_url_carbon(plain)
    with pytest.raises(NotImplementedError, match='format="carbon"'):
        metadata.materialize_dataset_carbon(None, url, schema)
