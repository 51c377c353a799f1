"""A store that is down is waited for, and is never taken for bad data."""

import io
import itertools
import json
import logging
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace import Dataset
from headrace._core.pool import pool
from headrace._plan import stamps
from headrace._storage.remote import retrying
from headrace._storage.remote.store import Store

COUNT = 6
BUSY = 503, {}


def parquet(numbers):
    pq.write_table(pa.table({"n": numbers}), sink := io.BytesIO())
    return sink.getvalue()


@pytest.fixture
def clock(monkeypatch):
    """The pauses are as long as users have them, and pass at once."""
    clock = SimpleNamespace(now=0.0, time=time.time)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + max(seconds, 1e-6))
    monkeypatch.undo()
    monkeypatch.delenv("HEADRACE_RETRY_SECONDS", raising=False)
    for name, value in {"time": clock, "_answered": {}, "_warned": {}}.items():
        monkeypatch.setattr(retrying, name, value)
    return clock


@pytest.fixture(params=["http", "s3", "gcs", "hub"])
def served(request):
    """One file on each kind of store, behind a server that can be taken down."""
    if request.param == "s3":
        server = request.getfixturevalue("web")
        options = {"key": "dummy-key", "secret": "dummy-secret", "endpoint_url": server.url}
        server.files["bucket/a.txt"] = b"1\n2\n"
        return server, lambda: hr.read_text("s3://bucket/a.txt", storage_options=options).tolist()
    store = request.getfixturevalue(request.param)
    store.put("a.txt", b"1\n2\n")
    url, options = f"{store.url}/a.txt", store.options
    return store.server, lambda: hr.read_text(url, storage_options=options).tolist()


@pytest.mark.parametrize("answer", [BUSY, "drop"])
def test_an_outage_of_a_minute_costs_nothing(served, clock, answer, caplog):
    server, read = served
    server.down = lambda path: answer if clock.now < 61 else None
    with caplog.at_level(logging.WARNING, "headrace"):
        assert read() == [b"1", b"2"]
    assert clock.now < 67
    assert caplog.text.count("down or busy") == 1


def test_a_longer_one_names_the_setting(web, clock, monkeypatch):
    web.files["a.txt"] = b"1\n"
    web.down = lambda path: BUSY if clock.now < 300 else None
    with pytest.raises(hr.StoreError, match=r"503.*raise HEADRACE_RETRY_SECONDS"):
        hr.read_text(f"{web.url}/a.txt")
    monkeypatch.setenv("HEADRACE_RETRY_SECONDS", "300")
    assert hr.read_text(f"{web.url}/a.txt") == [b"1"]


@pytest.mark.parametrize(
    "headers",
    [
        lambda: {"Retry-After": "200"},
        lambda: {"Retry-After": formatdate(time.time() + 230, usegmt=True)},
        lambda: {"RateLimit": '"api";r=0;t=200'},
    ],
)
def test_a_pause_that_is_asked_for_is_made(served, clock, headers):
    server, read = served
    server.down = lambda path: (429, headers()) if clock.now < 200 else None
    assert read() == [b"1", b"2"]
    assert len(server.requests) <= 3


def test_a_pause_of_hours_is_not_made(web, clock):
    web.down = lambda path: (429, {"Retry-After": "7200"})
    with pytest.raises(hr.StoreError, match="asks for a pause: 7200"):
        hr.read_text(f"{web.url}/a.txt")
    assert clock.now == 0


def test_a_server_that_serves_our_other_requests_is_not_down(web, clock):
    web.files["a.txt"] = b"1\n"

    def throttled(path):
        retrying._answered[web.url] = clock.now
        return BUSY if clock.now < 200 else None

    web.down = throttled
    assert hr.read_text(f"{web.url}/a.txt") == [b"1"]


def test_any_store_is_tried_again_to_write_list_and_read(memory, monkeypatch):
    def flaky(request):
        tries = itertools.count()

        def call(*args):
            if next(tries) % 3 == 0:
                raise ConnectionResetError
            return request(*args)

        return call

    for name in ("stat", "entries", "get", "put", "remove"):
        monkeypatch.setattr(Store, name, flaky(getattr(Store, name)))
    schema = hr.Unischema("S", [hr.UnischemaField("n", np.int64, ())])
    for mode in ("error", "overwrite"):
        hr.write_dataset(f"{memory.url}/d", [{"n": len(mode)}], schema, mode=mode)
    assert [row["n"] for row in hr.ParquetDataset(f"{memory.url}/d")] == [9]


def urls(url):
    return Dataset.from_tensor_slices([f"{url}/text/c/{n}.txt" for n in range(COUNT)])


def _number(path):
    return hr.read_table(path)[0, 0]


READERS = {
    "lines": lambda url: hr.TextLineDataset(f"{url}/text").map(int),
    "tables": lambda url: hr.TableDataset(f"{url}/text").map(lambda row: row[0]),
    "csv": lambda url: hr.CsvDataset(f"{url}/csv").map(lambda row: row["n"]),
    "parquet": lambda url: hr.ParquetDataset(f"{url}/parquet").map(lambda row: row["n"]),
    "load": lambda url: Dataset.range(COUNT).flat_map(lambda n: Dataset.load(f"{url}/saved/{n}")),
    "classes": lambda url: hr.table_dataset_from_directory(
        f"{url}/text", batch_size=None, shuffle=False
    ).map(lambda table, _: table[0, 0]),
    "function": lambda url: urls(url).map(_number),
    "threads": lambda url: urls(url).map(_number, num_parallel_calls=3).prefetch(2),
    "processes": lambda url: urls(url).map(lambda p: hr.read_table(p)[0, 0], 1, processes=True),
    "interleave": lambda url: urls(url).interleave(hr.TextLineDataset, 2).map(int),
    "generator": lambda url: Dataset.from_generator(lambda: map(_number, urls(url))),
    "shuffle": lambda url: hr.TextLineDataset(f"{url}/text").shuffle(3, seed=1).map(int),
    "splits": lambda url: hr.TextLineDataset(f"{url}/text").shuffle_splits(1).map(int),
    "cache": lambda url: hr.TextLineDataset(f"{url}/text").cache().map(int),
}


@pytest.fixture
def numbers(web, tmp_path):
    for n in range(COUNT):
        web.files[f"text/c/{n}.txt"] = b"%d\n" % n
        web.files[f"csv/{n}.csv"] = b"n,m\n%d,0\n" % n
        web.files[f"parquet/{n}.parquet"] = parquet([n])
        Dataset.range(n, n + 1).save(tmp_path / str(n))
        for file in (tmp_path / str(n)).iterdir():
            web.files[f"saved/{n}/{file.name}"] = file.read_bytes()
    return web


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(("reader", "status"), [*((name, 503) for name in READERS), ("lines", 403)])
def test_no_row_is_lost_to_a_store_that_fails(numbers, reader, status):
    """Neither by `ignore_errors`, nor by going on after the error, nor by resuming from there."""
    numbers.down = lambda path: (status, {}) if "/3" in path else None
    before, dataset = [], READERS[reader](numbers.url).ignore_errors()
    with iter(dataset) as iterator:
        with pytest.raises(hr.StoreError, match=str(status)):
            before.extend(iterator)
        state = iterator.state_dict()
        numbers.down = lambda path: None
        assert sorted([*before, *iterator]) == list(range(COUNT))
    with iter(dataset) as iterator:
        iterator.load_state_dict(state)
        assert sorted([*before, *iterator]) == list(range(COUNT))


@pytest.mark.usefixtures("impatient")
def test_an_outage_is_not_skipped_as_an_element(numbers):
    numbers.down = lambda path: BUSY if "/0" in path else None
    with pytest.raises(hr.StoreError):
        list(hr.TextLineDataset(f"{numbers.url}/text").skip(1))


def test_a_missing_file_is_still_dropped(numbers):
    del numbers.files["text/c/3.txt"]
    assert list(urls(numbers.url).map(_number).ignore_errors()) == [0, 1, 2, 4, 5]


def test_a_function_may_pass_over_a_store_that_fails(numbers):
    def number(url):
        try:
            return _number(url)
        except hr.StoreError as error:
            raise ValueError(url) from error

    numbers.down = lambda path: (403, {}) if "/3" in path else None
    assert list(urls(numbers.url).map(number).ignore_errors()) == [0, 1, 2, 4, 5]


def stuck(web, silent):
    """Takes the server down. Gives an event for the first request, and one that ends a silence."""
    asked, over = threading.Event(), threading.Event()

    def down(path):
        asked.set()
        if silent:
            over.wait(60)
        return 503, {"Retry-After": "500"}

    web.down = down
    return asked, over


@pytest.mark.parametrize("silent", [False, True])
@pytest.mark.parametrize("reader", ["lines", "parquet", "threads"])
def test_close_ends_the_wait(numbers, reader, silent):
    iterator = iter(READERS[reader](numbers.url))
    asked, over = stuck(numbers, silent)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(next, iterator, "ended")
        assert asked.wait(30)
        iterator.close()
        assert waiting.result(30) == "ended"
    over.set()


def test_ctrl_c_ends_the_wait_and_its_threads(numbers):
    dataset = READERS["lines"](numbers.url)
    assert len(list(dataset)) == COUNT
    busy, iterator, (asked, _) = pool._busy, iter(dataset), stuck(numbers, silent=False)
    main = threading.main_thread().ident
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Thread(target=lambda: asked.wait(30) and signal.pthread_kill(main, 2)).start()
    with pytest.raises(KeyboardInterrupt):
        next(iterator)
    deadline = time.monotonic() + 30
    while pool._busy > busy:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    numbers.down = lambda path: None
    assert list(iterator) == list(range(COUNT))


@pytest.mark.parametrize("name", ["http", "gcs", "hub"])
def test_a_state_asks_for_nothing_that_the_pass_has_learnt(request, name):
    store = request.getfixturevalue(name)
    for n in range(20):
        store.put(f"d/{n:02}.txt", b"%d\n" % n)
    dataset = hr.TextLineDataset(f"{store.url}/d", storage_options=store.options)
    iterator = iter(dataset)
    assert len(list(iterator)) == 20
    store.server.requests.clear()
    state = iterator.state_dict()
    assert store.server.requests == []
    iter(dataset).load_state_dict(state)
    store.put("d/19.txt", b"91\n")
    with pytest.raises(hr.StateError, match="have changed"):
        iter(dataset).load_state_dict(state)


@pytest.mark.parametrize("silent", [False, True])
def test_a_state_is_taken_while_the_store_is_down(web, silent, monkeypatch):
    web.files.update({f"d/{n:03}.txt": b"%d\n" % n for n in range(100)} | {"e/0.txt": b"100\n"})

    def dataset():
        first, second = (hr.TextLineDataset(f"{web.url}/{name}") for name in "de")
        return first.concatenate(second).map(
            lambda n: hr.read_text(f"{web.url}/e/0.txt") and int(n)
        )

    with iter(dataset()) as iterator, monkeypatch.context() as patch:
        assert next(iterator) == 0
        _, over = stuck(web, silent)
        patch.setattr(retrying, "_HURRY_SECONDS", 0.05)
        state = json.loads(json.dumps(iterator.state_dict()))
        assert state["details"].keys() >= {"unlisted", "read"}
        web.down = lambda path: None
        over.set()
        patch.setattr(retrying, "_HURRY_SECONDS", 30)
        patch.setattr(stamps, "_ASK_AGAIN_SECONDS", 0)
        assert "details" not in iterator.state_dict()
    with iter(dataset()) as iterator:
        iterator.load_state_dict(state)
        assert list(iterator) == list(range(1, 101))
    del web.files["d/099.txt"]
    with pytest.raises(hr.StateError, match="have changed"):
        iter(dataset()).load_state_dict(state)
