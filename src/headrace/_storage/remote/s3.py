"""S3, whose reply to a read tells the object's size and version, so one request does for both."""

from __future__ import annotations

import errno
from typing import Any

from headrace._core.errors import StoreError
from headrace._core.properties import cached_property
from headrace._storage.remote.retrying import CutShort, in_loop
from headrace._storage.remote.store import REQUESTS, Reply, Store
from headrace._storage.urls import ObjectMetadata, Url


class S3Store(Store):
    def __init__(self, url: Url) -> None:
        if url.access and url.access.login:
            raise StoreError('S3 takes no login in a URL. Give "key" and "secret" as options')
        super().__init__(url)
        self.fs.retries = 1

    def configured(self, from_url: dict[str, Any]) -> dict[str, Any]:
        options: dict[str, Any] = {"use_listings_cache": False} | from_url | self.options
        # The library's own retries ignore Retry-After, and cannot be broken off.
        config = {"max_pool_connections": REQUESTS, "retries": {"total_max_attempts": 1}}
        config |= options.get("config_kwargs") or {}
        return options | {"config_kwargs": config, "skip_instance_cache": True}

    @cached_property
    def _uploader(self) -> Any:
        """A file system with the library's retries, so that a failed part is sent again alone."""
        return type(self.fs)(**self.options)

    def put(self, source: str, url: Url) -> None:
        self._uploader.put_file(source, self.fs._strip_protocol(url.address))

    def fetch(self, url: Url, start: int, stop: int, expected: ObjectMetadata | None) -> Reply:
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
                total = int(span.rpartition("/")[2] or size)
                metadata = ObjectMetadata(total, reply["ETag"].strip('"'))
                try:
                    return Reply(metadata, await reply["Body"].read())
                except Exception as error:
                    raise CutShort(f"the reply was cut short: {error}") from None
            finally:
                reply["Body"].close()

        try:
            return in_loop(self.fs.loop, request())
        except OSError as error:
            # An empty object has no range at all, and a folder is no object.
            if error.errno == errno.EINVAL or isinstance(error, FileNotFoundError):
                metadata = self.stat(url)
                if metadata and metadata.size <= start:
                    return Reply(metadata, b"")
            raise
