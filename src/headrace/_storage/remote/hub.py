"""The Hugging Face Hub. Its file system reads 5 MB for any range, and asks the API each time."""

from __future__ import annotations

from typing import Any

from headrace._storage.remote.http import SILENCE_SECONDS, ranged_reply
from headrace._storage.remote.store import ListingEntry, Reply, Spool, Store
from headrace._storage.urls import ObjectMetadata, Url


class HubStore(Store):
    def __init__(self, url: Url) -> None:
        import fsspec

        super().__init__(url)
        # All threads share one file system, since each new one asks whether the repository exists.
        self.fs = fsspec.filesystem("hf", **self.options | {"skip_instance_cache": True})

    def stat(self, url: Url) -> ObjectMetadata | None:
        reply = self._direct(url, 0, 1)
        return reply.metadata if reply else super().stat(url)

    def fetch(self, url: Url, start: int, stop: int, expected: ObjectMetadata | None) -> Reply:
        return self._direct(url, start, stop) or super().fetch(url, start, stop, expected)

    def entries(self, folder: Url, deep: bool) -> list[ListingEntry]:
        self._resolve(folder)
        return super().entries(folder, deep)

    def infos(self, fs: Any, path: str, deep: bool) -> list[dict[str, Any]]:
        found = (fs.find if deep else fs.ls)(path, detail=True, refresh=True)
        return list(found.values() if deep else found)

    def version(self, info: dict[str, Any]) -> Any:
        """The same as a download reports: the SHA-256 of a large file, or a small one's git ID."""
        return (info.get("lfs") or {}).get("sha256") or info.get("blob_id") or super().version(info)

    def _resolve(self, url: Url) -> Any:
        try:
            return self.fs.resolve_path(url.address)
        except FileNotFoundError as error:
            self.fs.invalidate_cache()  # Otherwise it would remember the repository as missing.
            raise FileNotFoundError from error

    def _direct(self, url: Url, start: int, stop: int) -> Reply | None:
        """Reads by HTTP. None if only the API has the version, as for a bucket or an empty file."""
        import huggingface_hub as hub

        if not hasattr(resolved := self._resolve(url), "repo_id"):
            return None
        if not resolved.path_in_repo:
            raise IsADirectoryError
        target = hub.hf_hub_url(
            resolved.repo_id,
            resolved.path_in_repo,
            repo_type=resolved.repo_type,
            revision=resolved.revision,
            endpoint=self.fs.endpoint,
        )
        headers = hub.utils.build_hf_headers(token=self.fs.token)
        headers |= {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        reply = hub.get_session().get(target, headers=headers, timeout=SILENCE_SECONDS)
        if reply.status_code == 404:
            # Only a listing tells a folder from a missing file. That request is skipped for
            # _common_metadata, which is usually missing.
            listed = not start and not url.endswith("/_common_metadata")
            if listed and self.infos(self.fs, resolved.unresolve(), False):
                raise IsADirectoryError
            raise FileNotFoundError
        if reply.status_code == 416:
            return None
        hub.utils.hf_raise_for_status(reply)
        # The server that a large file is redirected to has tags of its own.
        tags = [each.headers.get("X-Linked-Etag") for each in (*reply.history, reply)]
        if not (tag := next(filter(None, [*tags, reply.headers.get("ETag")]), None)):
            return None
        version, data = tag.removeprefix("W/").strip('"'), reply.content
        if reply.status_code == 206:
            return ranged_reply(reply, data, start, stop, version)
        if len(data) <= stop:
            return Reply(ObjectMetadata(len(data), version), data[start:])
        spool = Spool()
        spool.file.write(data)
        spool.file.flush()
        return Reply(ObjectMetadata(len(data), version), spool)
