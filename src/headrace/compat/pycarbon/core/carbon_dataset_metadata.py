"""A dataset's stored schema."""

from typing import Any, NoReturn

from headrace._core.errors import HeadraceError
from headrace._schema.unischema import Unischema, sorted_by_name
from headrace.compat._reader.errors import UnsupportedError
from headrace.compat.pycarbon._urls import catalog_of

__all__ = [
    "PycarbonMetadataError",
    "get_schema_from_dataset_url_carbon",
    "materialize_dataset_carbon",
]


class PycarbonMetadataError(HeadraceError):
    """A dataset has no stored Unischema."""


def get_schema_from_dataset_url_carbon(
    dataset_url: str,
    key: str | None = None,
    secret: str | None = None,
    endpoint: str | None = None,
    proxy: str | None = None,
    proxy_port: int | str | None = None,
    filesystem: Any = None,
) -> Unischema:
    """The stored schema, with its fields sorted as a reader has them. `filesystem` is ignored."""
    catalog = catalog_of(dataset_url, key, secret, endpoint, proxy, proxy_port)
    if catalog.unischema is None:
        raise PycarbonMetadataError(
            f"{catalog.files[0]}: there is no _common_metadata with a Unischema for this file. "
            "make_batch_carbon_reader and CarbonDataset read plain CarbonData"
        )
    return sorted_by_name(catalog.unischema)


def materialize_dataset_carbon(*arguments: Any, **options: Any) -> NoReturn:
    """Raises `NotImplementedError`. Use `hr.write_dataset` with `format="carbon"`."""
    raise UnsupportedError(
        "headrace writes without Spark. In the place of this whole block, call "
        'headrace.write_dataset(url, rows, schema, format="carbon") with an iterable of dicts'
    )
