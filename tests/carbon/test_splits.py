import pickle
import threading

import numpy as np
import pyarrow as pa
import pytest
from carbon.tables import SAMPLES, data_file, delete, expected, ids
from stores.web import Web

import headrace as hr
from headrace._core.settings import tuned
from headrace._formats.carbon import blocklets
from headrace._formats.carbon.column_reader import ColumnReader
from headrace._storage.files import File
from headrace.testing import check_format

LIVE = [n for n in range(40) if n not in (0, 7, *range(8, 16), 19)]


@pytest.fixture
def table(tmp_path):
    hr.write_carbon(tmp_path / "t", pa.table({"id": range(40)}), blocklet_rows=8)
    delete(data_file(tmp_path), {(0, 0): [0, 7], (1, 0): range(8), (2, 0): [3]})
    return tmp_path / "t"


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """One blocklet of four pages."""
    path, numbers = tmp_path_factory.mktemp("long") / "t", np.arange(128_000)
    hr.write_carbon(path, pa.table({"id": numbers, "half": numbers / 2}))
    delete(data_file(path), {(0, 1): [0, 5], (0, 3): [1]})
    return path


@pytest.fixture
def decoded(monkeypatch):
    pages, read = [], ColumnReader.read
    monkeypatch.setattr(ColumnReader, "read", lambda s, p, n: pages.append(p) or read(s, p, n))
    return pages


@pytest.fixture
def fetched(monkeypatch):
    sizes, read = [], File.read
    monkeypatch.setattr(File, "read", lambda s, a, b: sizes.append(b - a) or read(s, a, b))
    return sizes


@pytest.fixture
def web():
    with Web() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


def serve(web, folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    web.files = {f"t/{path.relative_to(folder)}": path.read_bytes() for path in files}
    return f"{web.url}/t"


def listed(dataset):
    return [row["id"] for row in dataset]


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_threads_share_the_pages_of_a_blocklet(long, threads):
    with tuned(threads=threads):
        found = hr.read_carbon(long)
    assert np.array_equal(found["id"], np.delete(np.arange(128_000), [32_000, 32_005, 96_001]))
    assert np.array_equal(found["half"], np.array(found["id"]) / 2)


def test_shares_count_the_rows_that_are_left(table):
    shares = [hr.CarbonDataset(table).partition(3, index) for index in range(3)]
    assert list(map(len, shares)) == [9, 10, 10]
    assert [n for share in shares for n in listed(share)] == LIVE


def test_shuffled_blocklets_stay_whole(table):
    found = listed(hr.CarbonDataset(table).shuffle_splits(seed=1))
    assert found != LIVE == sorted(found)
    assert found[found.index(24) :][:8] == list(range(24, 32))


def test_every_way_of_reading_gives_the_same_rows(table):
    assert ids(table) == LIVE
    check_format(lambda path: hr.CarbonDataset(path, filters=[("id", "!=", 5)]), table)


def test_plans_travel(table):
    dataset = hr.CarbonDataset(table, filters=[("id", "<", 20)], fill_value=0)
    for twin in hr.Dataset.from_json(dataset.to_json()), pickle.loads(pickle.dumps(dataset)):
        assert listed(twin) == [n for n in LIVE if n < 20]


def test_a_seek_decodes_no_earlier_page(long, decoded):
    dataset = hr.CarbonDataset(long, columns=["id"], num_parallel_reads=1).batch(70_000)
    with iter(dataset) as iterator:
        next(iterator)
        state = iterator.state_dict()
    decoded.clear()
    with iter(dataset) as iterator:
        iterator.load_state_dict(state)
        assert next(iterator)["id"][0] == 70_002
    assert sorted(decoded) == [2, 3]


def test_filters_skip_pages(long, decoded):
    for filters in [("id", "=", 40_000)], [("half", "=", 20_000)], pa.compute.field("id") == 40_000:
        assert hr.read_carbon(long, filters=filters)["id"].to_pylist() == [40_000]
        assert decoded == [1, 1]
        decoded.clear()


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    path, random = tmp_path_factory.mktemp("wide") / "t", np.random.default_rng(0)
    columns = {f"c{n}": random.random(40_000) for n in range(19)}
    hr.write_carbon(path, pa.table({"id": np.arange(40_000), **columns}), blocklet_rows=2000)
    return path


def test_only_what_is_asked_for_is_fetched(wide, fetched, web):
    size = data_file(wide).stat().st_size
    whole = hr.read_carbon(wide)
    fetched.clear()
    assert hr.read_carbon(wide, columns=["c7"]).equals(whole.select(["c7"]))
    assert size / 21 < sum(fetched) < size / 16
    fetched.clear()
    assert hr.read_carbon(wide, filters=[("id", "=", 5)]).equals(whole[5:6])
    assert sum(fetched) < size / 16
    assert hr.read_carbon(serve(web, wide), columns=["c7"]).equals(whole.select(["c7"]))
    assert size / 21 < web.sent() < size / 15


def test_a_large_blocklet_streams_page_by_page(long, fetched, web, monkeypatch):
    monkeypatch.setattr(blocklets, "_WHOLE_BYTES", 1 << 17)
    monkeypatch.setattr(blocklets, "_SMALL_REMOTE_BYTES", 1 << 17)
    wanted = hr.read_carbon(long)["half"]
    for place in long, serve(web, long):
        fetched.clear()
        (batch,) = hr.CarbonDataset(place).batch(128_000)
        assert np.array_equal(batch["half"], wanted)
        assert max(fetched) < data_file(long).stat().st_size / 3


def test_streaming_reads_only_a_little_ahead(wide, fetched):
    with tuned(threads=2), iter(hr.CarbonDataset(wide)) as iterator:
        next(iterator)
    assert sum(fetched) < data_file(wide).stat().st_size / 2


@pytest.mark.parametrize("name", ["transactional_table", "deleted_rows"])
def test_over_the_web(web, name):
    url, wanted = serve(web, SAMPLES / name), expected(SAMPLES / name)["id"].to_pylist()
    files = [f"{web.url}/{path}" for path in sorted(web.files) if path.endswith(".carbondata")]
    assert ids(url) == ids(files) == wanted


def test_a_server_that_lists_no_folders_could_hide_deletions(web):
    url = f"{serve(web, SAMPLES / 'deleted_rows')}/{data_file(SAMPLES / 'deleted_rows').name}"
    web.allows = lambda request: not request.path.endswith("/")
    with pytest.raises(OSError, match="have been deleted"):
        hr.read_carbon(url)
