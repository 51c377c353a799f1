"""pycarbon's arguments for a store. Every address here is one of our own servers."""

import traceback
from types import SimpleNamespace

import pytest
from carbon_frames import ids, write
from petastorm_frames import IDS

from headrace.compat import pycarbon


@pytest.fixture
def bucket(s3):
    url = write(f"{s3.url}/frames", storage_options=s3.options).replace("s3:", "s3a:")
    login = {"key": s3.options["key"], "secret": s3.options["secret"]}
    return url, login, s3.options["endpoint_url"]


def test_s3a_with_an_endpoint_a_client_or_a_proxy(bucket, web):
    url, login, endpoint = bucket
    host, port = endpoint.removeprefix("http://").split(":")
    assert ids(url, **login, endpoint=endpoint) == IDS
    assert (
        "image"
        in pycarbon.get_schema_from_dataset_url_carbon(url, **login, endpoint=endpoint).fields
    )

    # The endpoint has no such files, so the rows can only have come through the proxy.
    assert ids(url, **login, endpoint=web.url, proxy=host, proxy_port=port) == IDS

    client = SimpleNamespace(
        securityProvider=SimpleNamespace(access_key_id="a-key", secret_access_key="a-secret"),
        is_secure=False,
        server=host,
        port=int(port),
        proxy_host=None,
        proxy_port=None,
    )
    with pycarbon.make_reader(url, obs_client=client, is_batch=False) as reader:
        assert sorted(row.id for row in reader) == IDS


def test_no_message_or_state_shows_the_secret(bucket):
    url, login, endpoint = bucket
    with pytest.raises(FileNotFoundError) as caught:
        pycarbon.make_carbon_reader(f"{url}/absent", **login, endpoint=endpoint)
    with pycarbon.make_carbon_reader(url, **login, endpoint=endpoint) as reader:
        shown = repr((traceback.format_exception(caught.value), reader.state_dict(), vars(reader)))
    assert "absent" in shown
    assert not any(secret in shown for secret in login.values())
