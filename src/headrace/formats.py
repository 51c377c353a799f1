"""Formats for `Dataset.from_files`. docs/formats.md shows how to use them and how to add one."""

from headrace._formats.custom.records import Lines, Records
from headrace._formats.custom.rows import Rows, WholeFile
from headrace._formats.custom.stream import Stream
from headrace._formats.reader import Format

__all__ = ["Format", "Lines", "Records", "Rows", "Stream", "WholeFile"]
