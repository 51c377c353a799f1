"""Writing Parquet."""

from headrace._formats.parquet.writing.dataset import Request, write

__all__ = ["Request", "write"]
