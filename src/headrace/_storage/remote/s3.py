"""S3, whose reply to a read tells the object's size and version, so one request does for both."""

from __future__ import annotations

import errno
from typing import Any

from headrace._storage.remote.store import REQUESTS, Reply, Store, StoreError, retrying
from headrace._storage.urls import Facts, Url


class _CutShort(StoreError):
    """s3fs retries a request, but the body is read after that."""


class S3Store(Store):
    def __init__(self, url: Url) -> None:
        if url.access and url.access.login:
            raise StoreError('S3 takes no login in a URL. Give "key" and "secret" as options')
        super().__init__(url)

    def configured(self, from_url: dict[str, Any]) -> dict[str, Any]:
        options: dict[str, Any] = {"use_listings_cache": False} | from_url | self.options
        pool = {"max_pool_connections": REQUESTS}
        return options | {"config_kwargs": pool | (options.get("config_kwargs") or {})}

    def fetch(self, url: Url, start: int, stop: int, expected: Facts | None) -> Reply:
        from fsspec.asyn import sync

        bucket, key, version = self.fs.split_path(url.address)
        if not key or key.endswith("/"):
            raise IsADirectoryError
        asked = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{stop - 1}"}
        asked |= self.fs.req_kw | ({"VersionId": version} if version else {})

        async def request() -> Reply:
            reply = await self.fs._call_s3("get_object", **asked)
            try:
                span, size = reply.get("ContentRange") or "", reply["ContentLength"]
                if not (span.startswith(f"bytes {start}-") if span else not start and size <= stop):
                    raise StoreError("the store ignores byte ranges")
                facts = Facts(int(span.rpartition("/")[2] or size), reply["ETag"].strip('"'))
                try:
                    return Reply(facts, await reply["Body"].read())
                except Exception as error:
                    raise _CutShort(f"the reply was cut short: {error}") from None
            finally:
                reply["Body"].close()

        try:
            result: Reply = retrying(
                lambda: sync(self.fs.loop, request), lambda error: isinstance(error, _CutShort)
            )
        except OSError as error:
            # An empty object has no range at all, and a folder is no object.
            if error.errno == errno.EINVAL or isinstance(error, FileNotFoundError):
                facts = self.stat(url)
                if facts and facts.size <= start:
                    return Reply(facts, b"")
            raise
        return result
