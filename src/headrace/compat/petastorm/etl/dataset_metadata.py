"""A dataset's stored schema."""

from typing import Any, NoReturn

from headrace.compat._reader.errors import PetastormMetadataError, UnsupportedError
from headrace.compat.petastorm._urls import catalog_of
from headrace.schema.unischema import Unischema
from headrace.storage.urls import StorageOptions

__all__ = ["PetastormMetadataError", "get_schema_from_dataset_url", "materialize_dataset"]


def get_schema_from_dataset_url(
    dataset_url_or_urls: str | list[str],
    hdfs_driver: str = "libhdfs3",
    storage_options: StorageOptions = None,
    filesystem: Any = None,
) -> Unischema:
    catalog = catalog_of(dataset_url_or_urls, storage_options, filesystem)
    if catalog.unischema is None:
        raise PetastormMetadataError(
            f"{catalog.files[0]}: there is no _common_metadata with a Unischema above this file. "
            "make_batch_reader and ParquetDataset read plain Parquet"
        )
    return catalog.unischema


def materialize_dataset(*arguments: Any, **options: Any) -> NoReturn:
    raise UnsupportedError(
        "headrace writes without Spark. In the place of this whole block, call "
        "headrace.write_dataset(url, rows, schema) with an iterable of dicts"
    )
