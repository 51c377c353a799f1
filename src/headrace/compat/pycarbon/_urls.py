"""Opening a CarbonData catalog from pycarbon's URL and S3 arguments."""

from __future__ import annotations

from typing import Any

from headrace._core.errors import ArgumentError
from headrace._formats.carbon.catalog import CarbonCatalog
from headrace._storage.paths import as_path
from headrace._storage.urls import SAFE_SCHEMES, Url, is_url
from headrace.compat._reader.errors import UnsupportedError
from headrace.compat._reader.opening import with_slashes

_SCHEMES = SAFE_SCHEMES | {"file", "hdfs"}


def catalog_of(
    url: Any, key: Any, secret: Any, endpoint: Any, proxy: Any, proxy_port: Any
) -> CarbonCatalog:
    """Checks the arguments. The catalog reads nothing until it is used."""
    path = as_path(url := with_slashes(url))
    scheme = path.scheme if isinstance(path, Url) else "file"
    if not is_url(url) or scheme not in _SCHEMES:
        raise ArgumentError(f"{path}: the scheme must be one of {', '.join(sorted(_SCHEMES))}")
    if (proxy is None) != (proxy_port is None):
        raise ArgumentError("give both proxy and proxy_port, or neither")
    if path.endswith(".manifest"):
        raise UnsupportedError(
            f"{path}: a ModelArts .manifest is not read. Give the folder of the CarbonData files, "
            "or give a list of them to headrace.CarbonDataset"
        )
    if scheme not in ("s3", "s3a"):
        return CarbonCatalog(path)
    if scheme == "s3a" and None in (key, secret, endpoint):
        raise ArgumentError(
            f"{path}: an s3a URL needs key, secret and endpoint. With s3:// they may come from "
            "the environment"
        )
    if (key is None) != (secret is None):
        raise ArgumentError("give both key and secret, or neither")
    options: dict[str, Any] = {} if key is None else {"key": key, "secret": secret}
    if endpoint is not None:
        options["endpoint_url"] = _as_url(endpoint, "https")
    if proxy is not None:
        address = f"{_as_url(proxy, 'http')}:{proxy_port}"
        options["config_kwargs"] = {"proxies": {"http": address, "https": address}}
    return CarbonCatalog(path, options or None)


def _as_url(host: str, scheme: str) -> str:
    return (host if "://" in host else f"{scheme}://{host}").rstrip("/")


def settings_of(obs_client: Any) -> dict[str, Any]:
    """The readers' arguments for the store that one of Huawei's `ObsClient`s is set up for."""
    try:
        login, scheme = obs_client.securityProvider, "https" if obs_client.is_secure else "http"
        return {
            "key": login.access_key_id,
            "secret": login.secret_access_key,
            "endpoint": f"{scheme}://{obs_client.server}:{obs_client.port}",
            "proxy": obs_client.proxy_host,
            "proxy_port": obs_client.proxy_port,
        }
    except AttributeError:
        raise ArgumentError(
            f"obs_client must be None or an obs.ObsClient, not {type(obs_client).__name__}"
        ) from None
