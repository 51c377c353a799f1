"""Opening what petastorm's users name."""

from __future__ import annotations

import os
from typing import Any

from headrace.core.errors import ArgumentError
from headrace.formats.parquet.catalog import ParquetCatalog
from headrace.storage.paths import as_path
from headrace.storage.urls import StorageOptions, Url


def catalog_of(
    urls: Any, storage_options: StorageOptions, filesystem: Any, int96_unit: str = "us"
) -> ParquetCatalog:
    given = list(urls) if isinstance(urls, list | tuple) else [urls]
    if not given:
        raise ArgumentError("the list of dataset URLs is empty")
    paths = [as_path(_with_slashes(url)) for url in given]
    schemes = {path.scheme if isinstance(path, Url) else "file" for path in paths}
    if len(schemes) > 1:
        raise ArgumentError(f"the URLs must have one scheme, and they have {sorted(schemes)}")
    if filesystem is not None and schemes != {"file"}:
        storage_options = {**_options_of(filesystem), **(storage_options or {})}
    # Row groups are numbered through the files in the order of their paths.
    return ParquetCatalog(set(paths), storage_options, int96_unit)


def _with_slashes(url: Any) -> str:
    if isinstance(url, str) and "://" in url:
        return url
    if isinstance(url, str) and url.startswith("file:/"):
        return "file://" + url.removeprefix("file:")
    if isinstance(url, str | os.PathLike):
        raise ArgumentError(
            f"a dataset URL needs a scheme, as in {'file://' + os.path.abspath(url)!r}"
        )
    raise ArgumentError(f"a dataset URL must be a string, not {type(url).__name__}")


def _options_of(filesystem: Any) -> dict[str, Any]:
    inner = getattr(getattr(filesystem, "handler", None), "fs", filesystem)
    if not hasattr(inner, "storage_options"):
        raise ArgumentError(
            f"filesystem must be one of fsspec's, not {type(filesystem).__name__}. "
            "Give its settings as storage_options"
        )
    return dict(inner.storage_options)
