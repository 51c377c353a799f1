"""Web servers. This uses fsspec's session, but not its reads: they take any reply for the range
that was asked, and cannot tell that a file has changed."""

from __future__ import annotations

import html
import re
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

from headrace._core.errors import StoreError
from headrace._storage.remote.retrying import BadStatus, CutShort, in_loop, is_transient
from headrace._storage.remote.store import ListingEntry, Reply, Spool, Store
from headrace._storage.urls import ObjectMetadata, Url

T = TypeVar("T")

SILENCE_SECONDS = 60

_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_MOST_INDEX_BYTES = 256 << 20
_CHANGED = ObjectMetadata(0, "")
"""Metadata that equals no other, for a file whose reply no longer has a version or a length."""
_LINK = re.compile(r"""<a\s[^<>]*?href=(?:"([^<>"]*)"|'([^<>']*)'|([^<>\s]+))""", re.IGNORECASE)
_NO_FILE = (
    "its folder's index links to it as to a file, but it is a web page. "
    'Name the files and folders in a list, and end each folder in "/"'
)
_PAGE_NAME = re.compile(r"\.[sx]?html?$", re.IGNORECASE)
_MARKUP = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zX", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"PAR1")
"""The magics of gzip, bzip2, xz, zstd, zip and Parquet. No reader expects these inside gzip."""
_gunzip = partial(zlib.decompressobj, 16 + zlib.MAX_WBITS)


class HttpStore(Store):
    lists_deep = False

    def stat(self, url: Url) -> ObjectMetadata | None:
        async def look(reply: Any) -> tuple[ObjectMetadata | None, bool]:
            _refuse_folder(reply)
            if _content_encoding(reply):
                metadata = None
            elif reply.status == 200 and reply.content_length is not None and _etag(reply):
                metadata = ObjectMetadata(reply.content_length, _etag(reply))
            else:
                metadata = _ranged_metadata(reply)
            return metadata, _may_be_index(url, reply)

        # This is a GET, since a signed URL allows one method, and HEAD does not prove ranges work.
        metadata, may_be_index = self._get(url, look, "bytes=0-0")
        if may_be_index and self._has_index(url):
            raise IsADirectoryError
        return metadata

    def _has_index(self, url: Url) -> bool:
        """A page that the user named, and that links to nothing below it, is not a folder."""
        try:
            return bool(self.entries(url.folder, False) or url.origin)
        except (FileNotFoundError, NotADirectoryError, BadStatus) as error:
            if is_transient(error):
                raise
            return False

    def fetch(self, url: Url, start: int, stop: int, expected: ObjectMetadata | None) -> Reply:
        async def whole(reply: Any) -> Reply:
            _refuse_folder(reply, linked=bool(url.origin))
            return no_page(reply, await download(reply, start, stop, _etag(reply)))

        async def part(reply: Any) -> Reply | None:
            if reply.status == 200:
                return await whole(reply)
            _refuse_folder(reply, linked=bool(url.origin))
            if not (metadata := _ranged_metadata(reply)):
                return Reply(_CHANGED, b"") if expected else None
            data = await reply.read()
            got = ranged_reply(reply, data, start, stop, metadata.version)
            if not start and _is_double_compressed(reply, data):
                return None
            return no_page(reply, got)

        def no_page(reply: Any, got: Reply) -> Reply:
            if url.origin and not start and _may_be_index(url, reply):
                top = got.data.read(0, 1024) if isinstance(got.data, Spool) else got.data
                if _MARKUP.match(top):
                    raise StoreError(_NO_FILE)
            return got

        # Without a version, ranges could come from different files, so all of it is downloaded.
        return self._get(url, part, f"bytes={start}-{stop - 1}") or self._get(url, whole)

    def entries(self, folder: Url, deep: bool) -> list[ListingEntry]:
        async def links(reply: Any) -> list[ListingEntry]:
            if reply.content_type != "text/html":
                raise NotADirectoryError
            page = await download(reply, 0, _MOST_INDEX_BYTES, "", unpack=True)
            if isinstance(page.data, Spool):
                raise StoreError(f"its index page is over {_MOST_INDEX_BYTES >> 20} MiB")
            found = _LINK.findall(page.data.decode(errors="replace"))
            base = str(reply.url.with_query(None).with_user(None))
            names = {_name_in(base, html.unescape("".join(link))) for link in found}
            return [(name, None) for name in names if name]

        try:
            return self._get(folder, links)
        except FileNotFoundError:  # Some servers know a folder only without its "/".
            bare = Url(folder[:-1], folder.access)
            if folder.count("/") > 3 and (found := self._get(bare, links)):
                return found
            raise

    def require_writable(self) -> None:
        raise StoreError("a web server can only be read. Write to an object store or a folder")

    def _get(self, url: Url, use: Callable[[Any], Awaitable[T]], span: str = "") -> T:
        import aiohttp

        options = dict(self.fs.kwargs)
        options["headers"] = {**(options.get("headers") or {}), "Accept-Encoding": "identity"}
        if span:
            options["headers"]["Range"] = span
        if "timeout" not in self.fs.client_kwargs:  # The default limits the whole download.
            limit = aiohttp.ClientTimeout(sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS)
            options.setdefault("timeout", limit)

        async def request() -> T:
            session = await self.fs.set_session()
            target = self.fs.encode_url(url.address)
            async with session.get(target, auto_decompress=False, **options) as reply:
                if reply.status in (404, 410):
                    raise FileNotFoundError
                if reply.status not in ((200, 206, 416) if span else (200,)):
                    raise BadStatus(reply.status, reply.reason, reply.headers)
                return await use(reply)

        return in_loop(self.fs.loop, request())


def _refuse_folder(reply: Any, linked: bool = False) -> None:
    """`linked` means that an index page has listed it as a file."""
    if reply.url.path.endswith("/") and reply.content_type == "text/html":
        raise StoreError(_NO_FILE) if linked else IsADirectoryError


def _may_be_index(url: Url, reply: Any) -> bool:
    return reply.content_type == "text/html" and not _PAGE_NAME.search(url)


def _content_encoding(reply: Any) -> str:
    """The compression that a server applied without being asked. It looks just like a file that
    was stored compressed, so it is left for the file's reader to decompress."""
    coding: str = reply.headers.get("Content-Encoding", "").lower().removeprefix("x-")
    if coding in ("br", "deflate", "compress"):
        raise StoreError(
            f"the server sends it with Content-Encoding: {coding}, which headrace cannot unpack. "
            "Download it with curl --compressed, and read the copy"
        )
    return coding if coding in ("gzip", "zstd") else ""


def _is_double_compressed(reply: Any, top: bytes) -> bool:
    with suppress(zlib.error):
        if _content_encoding(reply) == "gzip":
            return _gunzip().decompress(top, 4).startswith(_COMPRESSED)
    return False


def _etag(reply: Any) -> str:
    """A weak ETag is ignored, since it may stay the same when the bytes change."""
    tag: str = reply.headers.get("ETag", "")
    return "" if tag.startswith("W/") else tag.strip('"')


def _ranged_metadata(reply: Any) -> ObjectMetadata | None:
    span = _RANGE.fullmatch(reply.headers.get("Content-Range", ""))
    if reply.status != 206 or not span:
        return None
    if _content_encoding(reply) and reply.content_length != int(span[2]) + 1 - int(span[1]):
        return None  # The server compressed this range alone, not the whole file.
    if tag := _etag(reply):
        return ObjectMetadata(int(span[3]), tag)
    now, then = (parsedate_tz(reply.headers.get(name, "")) for name in ("Date", "Last-Modified"))
    # A time in whole seconds tells versions apart only once that second is well past.
    if now and then and mktime_tz(now) - mktime_tz(then) > 1:
        return ObjectMetadata(int(span[3]), str(mktime_tz(then)))
    return None


def ranged_reply(reply: Any, data: bytes, start: int, stop: int, version: str) -> Reply:
    """Checks that a 206 reply holds the range that was asked for, or the start of that range."""
    if not (span := _RANGE.fullmatch(reply.headers.get("Content-Range", ""))):
        raise StoreError("it sent a part of the file, and did not say which")
    first, last, size = map(int, span.groups())
    if first != start or last >= stop:
        raise StoreError(f"asked for bytes {start}-{stop - 1}, it sent {first}-{last}")
    if len(data) != last + 1 - first:
        raise CutShort("the reply was cut short")
    return Reply(ObjectMetadata(size, version), data)


async def _body(reply: Any, unpack: bool) -> AsyncIterator[bytes]:
    top = b""
    while len(top) < 1024 and (piece := await reply.content.readany()):
        top += piece
    if not (_is_double_compressed(reply, top) or (unpack and _content_encoding(reply) == "gzip")):
        yield top
        async for piece in reply.content.iter_any():
            yield piece
        return
    unpacker = _gunzip()
    while top:
        unpacker = _gunzip() if unpacker.eof else unpacker
        yield unpacker.decompress(top, 1 << 20)
        top = unpacker.unused_data or unpacker.unconsumed_tail or await reply.content.readany()
    yield unpacker.flush()
    if not unpacker.eof:
        raise CutShort("the reply was cut short")


async def download(reply: Any, start: int, stop: int, version: str, unpack: bool = False) -> Reply:
    """Reads a reply that holds the whole file. Without a `version`, a checksum serves as one."""
    chunked = "chunked" in reply.headers.get("Transfer-Encoding", "").lower()
    if reply.content_length is None and not chunked:
        raise StoreError(
            "the server sends neither a length nor chunks, so a reply that was cut short would "
            "pass for the whole file. Download it, check it, and read the copy"
        )
    held: list[bytes] = []
    spool, size, checksum = None, 0, 0
    async for piece in _body(reply, unpack):
        held.append(piece)
        size, checksum = size + len(piece), zlib.crc32(piece, checksum)
        if size > stop - start:
            spool = spool or Spool()
            spool.file.writelines(held)
            held.clear()
    if spool:
        spool.file.flush()
    metadata = ObjectMetadata(size, version or f"#{checksum:08x}")
    return Reply(metadata, spool or b"".join(held)[start:])


def _name_in(page: str, link: str) -> str:
    """The name of what `link` leads to, if that lies directly in the folder that `page` shows."""
    target = urlsplit(urljoin(page, link))._replace(query="", fragment="").geturl()
    folder = f"{page.removesuffix('/')}/"
    name = target[len(folder) :] if target.startswith(folder) else ""
    return "" if "/" in name[:-1] or name == "/" else name
