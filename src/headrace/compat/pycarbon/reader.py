"""pycarbon's front end."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from headrace._core.errors import ArgumentError
from headrace.compat._reader.errors import UnsupportedError
from headrace.compat.pycarbon._urls import settings_of
from headrace.compat.pycarbon.core.carbon_reader import (
    CarbonDataReader,
    make_batch_carbon_reader,
    make_carbon_reader,
)
from headrace.compat.pycarbon.core.carbon_tf_utils import make_pycarbon_dataset as make_dataset
from headrace.compat.pycarbon.core.carbon_tf_utils import tf_tensors as make_tensor
from headrace.compat.pycarbon.integration.pytorch import DataLoader, decimal_friendly_collate

__all__ = ["make_data_loader", "make_dataset", "make_reader", "make_tensor"]

_CACHE_KEYS = ("type", "location", "size_limit", "row_size_estimate", "extra_settings")
_NO_CACHE: Mapping[str, Any] = MappingProxyType({f"cache_{key}": None for key in _CACHE_KEYS})


def make_reader(
    dataset_url: Any = None,
    workers_count: int = 10,
    results_queue_size: int = 100,
    num_epochs: int | None = 1,
    obs_client: Any = None,
    shuffle: bool = True,
    schema_fields: Any = None,
    is_batch: bool = True,
    reader_pool_type: str = "thread",
    data_format: str = "carbon",
    cache_properties: Mapping[str, Any] = _NO_CACHE,
    **properties: Any,
) -> CarbonDataReader:
    """`make_batch_carbon_reader`, or else `make_carbon_reader`, which gets `properties` too."""
    if not isinstance(is_batch, bool):
        raise ArgumentError(f"is_batch must be True or False, not {is_batch!r}")
    if data_format != "carbon":
        raise UnsupportedError(
            f"data_format must be 'carbon', not {data_format!r}. "
            "headrace.compat.petastorm reads Parquet"
        )
    if not isinstance(cache_properties, Mapping) or cache_properties.keys() - _NO_CACHE.keys():
        raise ArgumentError(f"cache_properties must be a dict with keys among {list(_NO_CACHE)}")
    given = {**cache_properties, **({} if obs_client is None else settings_of(obs_client))}
    return (make_batch_carbon_reader if is_batch else make_carbon_reader)(
        dataset_url,
        schema_fields=schema_fields,
        reader_pool_type=reader_pool_type,
        workers_count=workers_count,
        results_queue_size=results_queue_size,
        num_epochs=num_epochs,
        **{"shuffle_blocklets": shuffle, **given, **properties},
    )


def make_data_loader(
    reader: Any, batch_size: int = 1, collate_fn: Callable[[Any], Any] = decimal_friendly_collate
) -> DataLoader:
    """Dicts of PyTorch's tensors, of `batch_size` rows each but for the last."""
    return DataLoader(reader, batch_size, collate_fn)
