"""The datasets that read files."""

from headrace._sources.base import FileDataset
from headrace._sources.csv import CsvDataset
from headrace._sources.records import FixedLengthRecordDataset, TFRecordDataset
from headrace._sources.tables import TableDataset, table_dataset_from_directory
from headrace._sources.text import TextLineDataset

__all__ = [
    "CsvDataset",
    "FileDataset",
    "FixedLengthRecordDataset",
    "TFRecordDataset",
    "TableDataset",
    "TextLineDataset",
    "table_dataset_from_directory",
]
