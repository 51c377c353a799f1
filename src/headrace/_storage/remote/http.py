"""Web servers. This uses fsspec's session, but not its reads: they take any reply for the range
that was asked, cannot tell that a file has changed, and never retry."""

from __future__ import annotations

import html
import re
import zlib
from collections.abc import Awaitable, Callable
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

from headrace._storage.remote.store import Entry, Reply, Spool, Store, StoreError, retrying
from headrace._storage.urls import Facts, Url

T = TypeVar("T")

_BUSY = frozenset({408, 429, 500, 502, 503, 504})
_SILENCE_SECONDS = 60
_MOST_INDEX_BYTES = 256 << 20
_ANOTHER = Facts(0, "")
"""Stands for a file that has lost the version, or the length, that it had."""
_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_LINK = re.compile(r"""<a\s[^<>]*?href=(["'])([^<>]*?)\1""", re.IGNORECASE)


class _Transient(StoreError):
    pass


class HttpStore(Store):
    lists_deep = False

    def stat(self, url: Url) -> Facts | None:
        async def facts_of(reply: Any) -> Facts | None:
            _refuse_folder(reply)
            if reply.status == 200 and reply.content_length is not None and _tag(reply):
                return Facts(reply.content_length, _tag(reply))
            return _ranged_facts(reply)

        # Not HEAD: a signed URL allows one method, and only this shows whether ranges work.
        return self._get(url, facts_of, "bytes=0-0")

    def fetch(self, url: Url, start: int, stop: int, expected: Facts | None) -> Reply:
        async def whole(reply: Any) -> Reply:
            _refuse_folder(reply)
            return await _download(reply, start, stop)

        async def part(reply: Any) -> Reply | None:
            if reply.status == 200:
                return await whole(reply)
            _refuse_folder(reply)
            if not (facts := _ranged_facts(reply)):
                return Reply(_ANOTHER, b"") if expected else None
            first, last = map(int, _RANGE.findall(reply.headers["Content-Range"])[0][:2])
            if first != start or last >= stop:
                raise StoreError(f"asked for bytes {start}-{stop - 1}, it sent {first}-{last}")
            if len(data := await reply.read()) != last + 1 - first:
                raise _Transient("the reply was cut short")
            return Reply(facts, data)

        # Ranges that cannot be shown to be of one version are not put together.
        return self._get(url, part, f"bytes={start}-{stop - 1}") or self._get(url, whole)

    def entries(self, folder: Url, deep: bool) -> list[Entry]:
        async def links(reply: Any) -> list[Entry]:
            if reply.content_type != "text/html":
                raise NotADirectoryError
            page = await _download(reply, 0, _MOST_INDEX_BYTES)
            if isinstance(page.data, Spool):
                raise StoreError(f"its index page is over {_MOST_INDEX_BYTES >> 20} MiB")
            found = _LINK.findall(page.data.decode(errors="replace"))
            base = str(reply.url.with_query(None).with_user(None))
            names = {_name_in(base, html.unescape(link)) for _, link in found}
            return [(name, None) for name in names if name]

        return self._get(folder, links)

    def require_writable(self) -> None:
        raise StoreError("a web server can only be read. Write to an object store or a folder")

    def _get(self, url: Url, use: Callable[[Any], Awaitable[T]], span: str = "") -> T:
        import aiohttp
        from fsspec.asyn import sync

        options = dict(self.fs.kwargs)
        options["headers"] = {**(options.get("headers") or {}), "Accept-Encoding": "identity"}
        if span:
            options["headers"]["Range"] = span
        if "timeout" not in self.fs.client_kwargs:  # The default limits the whole download.
            silence = _SILENCE_SECONDS
            limit = aiohttp.ClientTimeout(sock_connect=silence, sock_read=silence)
            options.setdefault("timeout", limit)

        async def request() -> T:
            session = await self.fs.set_session()
            target = self.fs.encode_url(url.address)
            async with session.get(target, auto_decompress=False, **options) as reply:
                if reply.status in (404, 410):
                    raise FileNotFoundError
                if reply.status not in ((200, 206, 416) if span else (200,)):
                    kind = _Transient if reply.status in _BUSY else StoreError
                    raise kind(f"the server answered {reply.status} {reply.reason}")
                return await use(reply)

        def transient(error: Exception) -> bool:
            lost = (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, TimeoutError)
            lasting = isinstance(error, aiohttp.ClientSSLError)
            return isinstance(error, (_Transient, *lost)) and not lasting

        result: T = retrying(lambda: sync(self.fs.loop, request), transient)
        return result


def _refuse_folder(reply: Any) -> None:
    if reply.url.path.endswith("/") and reply.content_type == "text/html":
        raise IsADirectoryError


def _tag(reply: Any) -> str:
    """A weak tag may stay the same when the bytes change."""
    tag: str = reply.headers.get("ETag", "")
    return "" if tag.startswith("W/") else tag.strip('"')


def _ranged_facts(reply: Any) -> Facts | None:
    span = _RANGE.fullmatch(reply.headers.get("Content-Range", ""))
    if reply.status != 206 or not span:
        return None
    if tag := _tag(reply):
        return Facts(int(span[3]), tag)
    now, then = (parsedate_tz(reply.headers.get(name, "")) for name in ("Date", "Last-Modified"))
    # A time in whole seconds tells versions apart only once that second is well past.
    if now and then and mktime_tz(now) - mktime_tz(then) > 1:
        return Facts(int(span[3]), str(mktime_tz(then)))
    return None


async def _download(reply: Any, start: int, stop: int) -> Reply:
    chunked = "chunked" in reply.headers.get("Transfer-Encoding", "").lower()
    if reply.content_length is None and not chunked:
        raise StoreError(
            "the server sends neither a length nor chunks, so a reply that was cut short would "
            "pass for the whole file. Download it, check it, and read the copy"
        )
    held: list[bytes] = []
    spool, size, checksum = None, 0, 0
    async for piece in reply.content.iter_any():
        held.append(piece)
        size, checksum = size + len(piece), zlib.crc32(piece, checksum)
        if size > stop - start:
            spool = spool or Spool()
            spool.file.writelines(held)
            held.clear()
    if spool:
        spool.file.flush()
    facts = Facts(size, _tag(reply) or f"#{checksum:08x}")
    return Reply(facts, spool or b"".join(held)[start:])


def _name_in(folder: str, link: str) -> str:
    """The name of what `link` leads to, if that lies directly in `folder`."""
    target = urlsplit(urljoin(folder, link))._replace(query="", fragment="").geturl()
    name = target[len(folder) :] if target.startswith(folder) else ""
    return "" if "/" in name[:-1] or name == "/" else name
