"""A dataset's stored schema."""

from typing import Any, NoReturn

from headrace._formats.columnar.catalog import Catalog
from headrace._schema.unischema import Unischema
from headrace._storage.urls import StorageOptions
from headrace.compat._reader.errors import PetastormMetadataError, UnsupportedError
from headrace.compat.petastorm._urls import catalog_behind, catalog_of

__all__ = [
    "PetastormMetadataError",
    "get_schema",
    "get_schema_from_dataset_url",
    "infer_or_load_unischema",
    "materialize_dataset",
]


def get_schema_from_dataset_url(
    dataset_url_or_urls: str | list[str],
    hdfs_driver: str = "libhdfs3",
    storage_options: StorageOptions = None,
    filesystem: Any = None,
) -> Unischema:
    """The stored schema of the dataset at a URL."""
    return _stored(catalog_of(dataset_url_or_urls, storage_options, filesystem))


def get_schema(dataset: Any) -> Unischema:
    """The stored schema of a `pyarrow.parquet.ParquetDataset`, or of a URL."""
    return _stored(catalog_behind(dataset))


def infer_or_load_unischema(dataset: Any) -> Unischema:
    """As `get_schema`, but plain Parquet gets the schema that `make_batch_reader` infers."""
    catalog = catalog_behind(dataset)
    return catalog.unischema or Unischema.from_arrow_schema(catalog)


def _stored(catalog: Catalog) -> Unischema:
    if catalog.unischema is None:
        raise PetastormMetadataError(
            f"{catalog.files[0]}: there is no _common_metadata with a Unischema above this file. "
            "make_batch_reader and ParquetDataset read plain Parquet"
        )
    return catalog.unischema


def materialize_dataset(*arguments: Any, **options: Any) -> NoReturn:
    """Raises `NotImplementedError`. Use `hr.write_dataset`."""
    raise UnsupportedError(
        "headrace writes without Spark. In the place of this whole block, call "
        "headrace.write_dataset(url, rows, schema) with an iterable of dicts"
    )
