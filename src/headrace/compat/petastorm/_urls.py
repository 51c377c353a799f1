"""Opening a Parquet catalog from petastorm's URL and file system arguments."""

from __future__ import annotations

from typing import Any

from headrace._core.errors import ArgumentError
from headrace._formats.parquet.catalog import ParquetCatalog
from headrace._storage.paths import as_path
from headrace._storage.urls import StorageOptions, Url
from headrace.compat._reader.opening import with_slashes


def catalog_of(
    urls: Any, storage_options: StorageOptions, filesystem: Any, int96_unit: str = "us"
) -> ParquetCatalog:
    given = list(urls) if isinstance(urls, list | tuple) else [urls]
    if not given:
        raise ArgumentError("the list of dataset URLs is empty")
    paths = [as_path(with_slashes(url)) for url in given]
    schemes = {path.scheme if isinstance(path, Url) else "file" for path in paths}
    if len(schemes) > 1:
        raise ArgumentError(f"the URLs must have one scheme, and they have {sorted(schemes)}")
    if filesystem is not None and schemes != {"file"}:
        storage_options = {**_options_of(filesystem), **(storage_options or {})}
    # Row groups are numbered through the files in the order of their paths.
    return ParquetCatalog(set(paths), storage_options, int96_unit)


def catalog_behind(dataset: Any) -> ParquetCatalog:
    """The catalog of the files that one of pyarrow's datasets has found, or of URLs."""
    if not hasattr(dataset, "files"):
        return catalog_of(dataset, None, None)
    filesystem = dataset.filesystem
    inner = _unwrapped(filesystem)
    if hasattr(inner, "unstrip_protocol"):
        return catalog_of(list(map(inner.unstrip_protocol, dataset.files)), None, filesystem)
    if filesystem.type_name != "local":
        raise ArgumentError(
            f"the dataset must be local or on one of fsspec's file systems, not on "
            f"{type(filesystem).__name__}. Give its URL instead"
        )
    return ParquetCatalog(set(dataset.files))


def _unwrapped(filesystem: Any) -> Any:
    return getattr(getattr(filesystem, "handler", None), "fs", filesystem)


def _options_of(filesystem: Any) -> dict[str, Any]:
    inner = _unwrapped(filesystem)
    if not hasattr(inner, "storage_options"):
        raise ArgumentError(
            f"filesystem must be one of fsspec's, not {type(filesystem).__name__}. "
            "Give its settings as storage_options"
        )
    return dict(inner.storage_options)
