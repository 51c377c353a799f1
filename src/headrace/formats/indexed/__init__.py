"""Random access to the records of local files."""

from headrace.formats.indexed import source

__all__ = ["source"]
