"""The datasets that read files."""

from headrace._sources.csv import CsvDataset as CsvDataset
from headrace._sources.records import FixedLengthRecordDataset as FixedLengthRecordDataset
from headrace._sources.records import TFRecordDataset as TFRecordDataset
from headrace._sources.tables import TableDataset as TableDataset
from headrace._sources.tables import table_dataset_from_directory as table_dataset_from_directory
from headrace._sources.text import TextLineDataset as TextLineDataset
