"""Formats for `Dataset.from_files`. See docs/formats.md."""

from headrace._formats.custom.records import Lines, Records
from headrace._formats.custom.rows import Rows, WholeFile
from headrace._formats.custom.stream import Stream
from headrace._formats.reader import Format

__all__ = ["Format", "Lines", "Records", "Rows", "Stream", "WholeFile"]
