"""URLs as paths that carry their `storage_options`, and show no credentials."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote, unquote

from headrace._core.errors import ArgumentError, ArgumentTypeError

StorageOptions: TypeAlias = Mapping[str, Any] | None

WEB = frozenset({"http", "https"})
OBJECT_STORES = frozenset({"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss"})
SAFE_SCHEMES = WEB | OBJECT_STORES | {"memory"}
"""Schemes that only fetch bytes. Others of fsspec's start programs or evaluate templates."""

_SCHEME = re.compile(r"((?:[A-Za-z][\w+.-]*::)*[A-Za-z][\w+.-]*)://")
# A password may hold a slash, which a port number before a slash does not.
_LOGIN = re.compile(r"[^/?#]*@|[^/:@[]+:(?!\d*[/?]|:)[^@]*@")
_WEB_TAIL, _STORE_TAIL, _OTHER_TAIL = map(re.compile, (r"[?#]", r"\?\w+=", r"\?\w+=|::"))

_withheld: ContextVar[bool] = ContextVar("headrace_credentials_withheld", default=False)


@dataclass(frozen=True, slots=True)
class ObjectMetadata:
    size: int
    version: str
    """An ETag, a hash or a time, which changes whenever the content does."""


class Observation(NamedTuple):
    """The latest metadata that this process has seen for an object. States record it."""

    metadata: ObjectMetadata | None
    """None for a file that was missing."""
    time: float


class Origin(NamedTuple):
    """The folder listing that gave an object's metadata, and that can refresh it."""

    folder: Url
    deep: bool


class Credentials:
    """A URL's storage options, login and query, which are never shown. A plan can hold them only
    as a pickle, which needs `allow_code`, so having them also permits a scheme that is not safe."""

    def __init__(self, options: StorageOptions = None, login: str = "", tail: str = "") -> None:
        if not isinstance(options, Mapping | None):
            raise ArgumentTypeError(f"storage_options must be a dict, not {type(options).__name__}")
        self.options, self.login, self.tail = dict(options or {}), login, tail

    def __reduce__(self) -> tuple[Any, ...]:
        if _withheld.get() and (self.options or self.login or self.tail):
            raise ArgumentError(
                "the plan has storage_options, or a URL with a login or a query, which may hold "
                "credentials. Let the store take them from the environment, or write them with "
                "to_json(credentials=True)"
            )
        return Credentials, (self.options, self.login, self.tail)


@contextmanager
def credentials_withheld(withheld: bool) -> Iterator[None]:
    """In this block, pickling credentials is an error, even deep inside a closure."""
    token = _withheld.set(withheld)
    try:
        yield
    finally:
        _withheld.reset(token)


@dataclass(init=False, repr=False, eq=False)
class Url(str):
    """As a string it has no login and no query, so it is fit for messages and ends in its suffix.

    String operations lose the `access`: use `plus` and `child`.
    """

    text: str
    access: Credentials | None = None

    def __new__(cls, text: str, access: Credentials | None = None) -> Url:
        return super().__new__(cls, text)

    def __init__(self, text: str, access: Credentials | None = None) -> None:
        if not (_SCHEME.match(text) and isinstance(access, Credentials | None)):
            raise ArgumentError("this is not a URL")
        self.text, self.access = text, access
        self.metadata: ObjectMetadata | None = None
        """As it was when the object was listed."""
        self.origin: Origin | None = None
        self.seen: Observation | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Url, (self.text, self.access), {"facts": self.metadata, "origin": self.origin}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Stored plans have these keys, so they cannot change."""
        self.metadata, self.origin = state["facts"], state["origin"]

    def __eq__(self, other: object) -> bool:
        """Two that look the same may differ in their queries."""
        return isinstance(other, str) and self.address == address_of(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.address)

    @property
    def scheme(self) -> str:
        return self.partition("://")[0]

    @property
    def address(self) -> str:
        """The full URL, with its login and query."""
        if self.access is None:
            return self.text
        return self.replace("://", f"://{self.access.login}", 1) + self.access.tail

    @property
    def decoded(self) -> str:
        """The URL with a web server's percent escapes decoded."""
        return unquote(self.text) if self.scheme in WEB else self.text

    @property
    def is_listed(self) -> bool:
        """Whether its metadata came from a listing, and so must be refreshed by listing."""
        return bool(self.origin and self.metadata)

    @property
    def folder(self) -> Url:
        return self if self.endswith("/") else self.plus("/")

    def observe(self, metadata: ObjectMetadata | None) -> None:
        self.seen = Observation(metadata, time.monotonic())

    def plus(self, text: str) -> Url:
        return Url(self.text + text, self.access)

    def child(self, name: str) -> Url:
        return self.folder.plus(quote(name) if self.scheme in WEB else name)


def is_url(path: str) -> bool:
    return "://" in path and bool(_SCHEME.match(path))


def parse_path(path: str, options: StorageOptions = None, trusted: bool = False) -> str:
    """A `Url` if `path` is one, and otherwise a local path.

    `trusted` means that the user's code named it, and not data or a stored plan.
    """
    if isinstance(path, Url):
        if options is None:
            return path
        path = path.address
    if "://" not in path or not (found := _SCHEME.match(path)):
        return path
    scheme, rest = found[1].lower(), path[found.end() :]
    if scheme in ("file", "local"):
        rest = rest.removeprefix("localhost") if rest.startswith("localhost/") else rest
        # fsspec takes the path as it stands, and Path.as_uri quotes it.
        return rest if os.path.lexists(rest) else unquote(rest, errors="surrogateescape")
    login = "" if scheme == "memory" or not (found := _LOGIN.match(rest)) else found[0]
    rest = rest[len(login) :]
    tails = _WEB_TAIL if scheme in WEB else _STORE_TAIL if scheme in SAFE_SCHEMES else _OTHER_TAIL
    end = found.start() if (found := tails.search(rest)) else len(rest)
    text, tail = f"{scheme}://{rest[:end]}", rest[end:]
    if scheme not in SAFE_SCHEMES and not trusted and options is None:
        raise untrusted_scheme(text)
    needed = options or login or tail or scheme not in SAFE_SCHEMES
    return Url(text, Credentials(options, login, tail) if needed else None)


def untrusted_scheme(text: str) -> ArgumentError:
    return ArgumentError(
        f"{text}: a URL that comes from data or from a stored plan must start with one of "
        f"{', '.join(sorted(SAFE_SCHEMES))}. To allow others, give the reader storage_options={{}}"
    )


def address_of(path: str) -> str:
    """The path with any login and query, since two URLs may differ only in those."""
    return path.address if isinstance(path, Url) else path


def join(folder: str, *names: str) -> str:
    if isinstance(folder, Url):
        return reduce(Url.child, names, folder)
    return os.path.join(folder, *names)
