"""Writing CarbonData."""

from headrace._formats.carbon.writing.table import Request, write_batches, write_rows

__all__ = ["Request", "write_batches", "write_rows"]
