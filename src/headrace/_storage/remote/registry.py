"""Finding the `Store` for a URL, calling it, and removing credentials from its errors."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote

from headrace._core.errors import ArgumentError, FileChangedError, StoreError
from headrace._storage.errors import missing
from headrace._storage.remote.retrying import SETTING, http_reply_of, is_transient, with_retries
from headrace._storage.remote.store import Store
from headrace._storage.urls import SAFE_SCHEMES, WEB, Url, untrusted_scheme

T = TypeVar("T")

_EXTRAS = dict.fromkeys(WEB, "http") | {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_LOGINS_AND_QUERIES = re.compile(r"(?<=://)[^/\s]*(?=@)|(?<=\S\?)[^\s'\"]+")
_SHORTEST_SECRET = 4

# A forked child makes its own stores. It keeps its parent's, as dropping them closes their sockets.
_stores: dict[tuple[Any, ...], Store] = {}
_locks: dict[int, threading.Lock] = {}


class IsFolder(ArgumentError):
    pass


class AccessDenied(StoreError, PermissionError):
    """A store also answers this for a missing file, if the caller may not list its folder."""


def call_store(url: Url, request: Callable[[Store], T]) -> T:
    """Calls `request` with the URL's store, and retries while the store is down."""
    if url.scheme not in SAFE_SCHEMES and url.access is None:
        raise untrusted_scheme(url)
    try:
        return with_retries("/".join(url.split("/", 3)[:3]), partial(request, _store(url)))
    except (FileNotFoundError, NotADirectoryError):
        raise missing(url) from None
    except IsADirectoryError:
        raise IsFolder(
            f"{url}: this is a folder, and one file is needed. "
            'Where a folder will do, end it in "/"'
        ) from None
    except ImportError as error:
        extra = _EXTRAS.get(url.scheme)
        advice = f'pip install "headrace[{extra}]"' if extra else str(error)
        raise ArgumentError(f"{url}: the library for this store is missing: {advice}") from None
    except (MemoryError, FileChangedError):
        raise
    except Exception as error:
        why = str(error) if isinstance(error, StoreError) else f"{type(error).__name__}: {error}"
        message, (status, headers) = f"{url}: {_redacted(why, url)}", http_reply_of(error)
        if is_transient(error):
            pause = headers.get("retry-after")
            asked = f", and asks for a pause: {pause}" if pause else ""
            message += f". The store is down or busy{asked}. To wait longer, raise {SETTING}"
        # gcsfs keeps nothing of a 403 but this word.
        elif status in (400, 401, 403) or str(error).startswith("Forbidden"):
            raise AccessDenied(message) from None
        kind = AccessDenied if isinstance(error, PermissionError) else StoreError
        raise kind(message) from None


def _store(url: Url) -> Store:
    process, access = os.getpid(), url.access
    key: tuple[Any, ...] = (process, url.scheme, repr(access.options) if access else "{}")
    if url.scheme not in WEB:  # The rest of such a URL may configure the file system.
        key += (url.split("/", 3)[2], access and (access.login, bool(access.tail)))
    if key not in _stores:
        with _locks.setdefault(process, threading.Lock()):
            if key not in _stores:
                _stores[key] = _store_class(url.scheme)(url)
    return _stores[key]


def _store_class(scheme: str) -> type[Store]:
    from headrace._storage.remote.gcs import GcsStore
    from headrace._storage.remote.http import HttpStore
    from headrace._storage.remote.hub import HubStore
    from headrace._storage.remote.s3 import S3Store

    classes = {"http": HttpStore, "s3": S3Store, "gcs": GcsStore, "hf": HubStore}
    return classes.get(_EXTRAS.get(scheme, scheme), Store)


def _redacted(text: str, url: Url) -> str:
    if access := url.access:
        in_url = [access.tail[1:], *access.login[:-1].split(":")]
        secrets = [*in_url, *map(unquote, in_url), *_strings(access.options)]
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
    return _LOGINS_AND_QUERIES.sub("***", text)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from (value, repr(value)[1:-1])
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(part)
