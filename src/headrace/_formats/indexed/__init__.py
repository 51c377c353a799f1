"""Random access to the records of local files."""

from headrace._formats.indexed import source, splits

__all__ = ["source", "splits"]
