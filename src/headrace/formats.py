"""Formats for `Dataset.from_files`. docs/formats.md shows how to use them and how to add one."""

from headrace._formats.custom.records import Lines, Records
from headrace._formats.custom.rows import Rows, WholeFile
from headrace._formats.custom.stream import Stream
from headrace._formats.reader import Format

__all__ = ["Format", "Lines", "Records", "Rows", "Stream", "WholeFile"]

# Stored plans then name them by their public names.
for _format in Format, Lines, Records, Rows, Stream, WholeFile:
    _format.__module__ = __name__
