"""CSV with a header, quotes and mixed types. Only reading a file imports pyarrow."""

from headrace._formats.csv.source import CsvFormat, ReadCsv

__all__ = ["CsvFormat", "ReadCsv"]
