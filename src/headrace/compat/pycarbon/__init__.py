"""pycarbon's API, with no JVM. Put `headrace.compat.` before `pycarbon` in each import."""

from headrace.compat.pycarbon.core.carbon_dataset_metadata import (
    PycarbonMetadataError,
    get_schema_from_dataset_url_carbon,
    materialize_dataset_carbon,
)
from headrace.compat.pycarbon.core.carbon_reader import (
    CarbonDataReader,
    make_batch_carbon_reader,
    make_carbon_reader,
)
from headrace.compat.pycarbon.core.carbon_tf_utils import (
    make_pycarbon_dataset,
    schema_to_tf_dtypes,
    tf_tensors,
)
from headrace.compat.pycarbon.integration.pytorch import DataLoader, decimal_friendly_collate
from headrace.compat.pycarbon.reader import make_data_loader, make_dataset, make_reader, make_tensor

__all__ = [
    "CarbonDataReader",
    "DataLoader",
    "PycarbonMetadataError",
    "decimal_friendly_collate",
    "get_schema_from_dataset_url_carbon",
    "make_batch_carbon_reader",
    "make_carbon_reader",
    "make_data_loader",
    "make_dataset",
    "make_pycarbon_dataset",
    "make_reader",
    "make_tensor",
    "materialize_dataset_carbon",
    "schema_to_tf_dtypes",
    "tf_tensors",
]
