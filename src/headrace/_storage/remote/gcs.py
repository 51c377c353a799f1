"""Google Cloud Storage, whose reply to a read tells the object's size and generation."""

from __future__ import annotations

from typing import Any

from headrace._storage.remote.http import SILENCE_SECONDS, download, ranged_reply
from headrace._storage.remote.retrying import BadStatus, in_loop, is_transient
from headrace._storage.remote.store import Reply, Store
from headrace._storage.urls import ObjectMetadata, Url


class GcsStore(Store):
    def fetch(self, url: Url, start: int, stop: int, expected: ObjectMetadata | None) -> Reply:
        try:
            # With no key it is a bucket, which is a folder.
            if self.fs.split_path(url.address)[1] and (reply := self._direct(url, start, stop)):
                return reply
        except BadStatus as error:
            if is_transient(error):
                raise
        # gcsfs tells what is wrong, renews a token, and reads buckets that have no HTTP API.
        return super().fetch(url, start, stop, expected)

    def _direct(self, url: Url, start: int, stop: int) -> Reply | None:
        import aiohttp

        # Unless gzip is accepted, an object that is stored so comes unpacked, and without ranges.
        headers = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "gzip"}
        silence = aiohttp.ClientTimeout(sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS)
        options: dict[str, Any] = {
            "headers": self.fs._get_headers(headers),
            "params": self.fs._get_params({}),
            "timeout": self.fs.requests_timeout or silence,
        }

        async def request() -> Reply | None:
            await self.fs._set_session()
            target = self.fs.url(url.address)
            async with self.fs.session.get(target, auto_decompress=False, **options) as reply:
                if reply.status == 416 and not start and url.metadata and not url.metadata.size:
                    return Reply(url.metadata, b"")
                if reply.status not in (200, 206):
                    raise BadStatus(reply.status, reply.reason, reply.headers)
                if not (generation := reply.headers.get("X-Goog-Generation")):
                    return None
                if reply.status == 200:
                    return await download(reply, start, stop, generation)
                return ranged_reply(reply, await reply.read(), start, stop, generation)

        return in_loop(self.fs.loop, request())
