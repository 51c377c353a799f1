import logging
import threading
import uuid
from types import SimpleNamespace

import fsspec
import pytest
from stores.web import Web

from headrace._core.settings import tuned
from headrace._storage.remote import store as stores


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    """Small blocks, so that a small file takes many requests, and short pauses between retries."""
    monkeypatch.setattr(stores, "_FIRST_PAUSE_SECONDS", 0.001)
    with tuned(block_bytes=1 << 16):
        yield


@pytest.fixture
def web():
    with Web() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def _moto():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3(_moto):
    from moto.core import DEFAULT_ACCOUNT_ID
    from moto.s3.models import s3_backends

    # Straight into the server's memory, since a request for each file would take seconds.
    backend, bucket = s3_backends[DEFAULT_ACCOUNT_ID]["aws"], uuid.uuid4().hex
    backend.create_bucket(bucket, "us-east-1")
    return SimpleNamespace(
        url=f"s3://{bucket}",
        options={"key": "dummy-key", "secret": "dummy-secret", "endpoint_url": _moto},
        put=lambda name, data: backend.put_object(bucket, name, data),
    )


@pytest.fixture
def memory():
    files, url = fsspec.filesystem("memory"), f"memory://{uuid.uuid4().hex}"
    files.mkdir(url)
    yield SimpleNamespace(
        url=url, options=None, put=lambda n, data: files.pipe_file(f"{url}/{n}", data)
    )
    files.rm(url, recursive=True)


@pytest.fixture
def http(web):
    web.allows = lambda request: request.headers["X-Token"] == "dummy-token"
    options = {"headers": {"X-Token": "dummy-token"}}
    return SimpleNamespace(url=web.url, options=options, put=web.files.__setitem__)


@pytest.fixture(params=["http", "s3", "memory"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["s3", "memory"])
def writable(request):
    return request.getfixturevalue(request.param)
