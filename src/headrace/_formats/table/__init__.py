"""Tables of numbers in text."""

from headrace._formats.table.dialect import Dialect
from headrace._formats.table.reader import TableFormat, TableReader
from headrace._formats.table.stack import common_shape, read_stack, read_tables
from headrace._formats.table.whole import read_table
from headrace._plan.stored.kinds import record

record("table", TableFormat)

__all__ = [
    "Dialect",
    "TableFormat",
    "TableReader",
    "common_shape",
    "read_stack",
    "read_table",
    "read_tables",
]
