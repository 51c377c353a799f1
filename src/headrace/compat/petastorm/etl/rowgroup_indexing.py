"""Stored indexes are read, by the selectors, but not built."""

from typing import Any, NoReturn

from headrace.compat._reader.errors import UnsupportedError

__all__ = ["build_rowgroup_index"]


def build_rowgroup_index(*arguments: Any, **options: Any) -> NoReturn:
    """Raises `NotImplementedError`. Use `filters` on sorted or partitioned rows."""
    raise UnsupportedError(
        "headrace builds no row-group index. A reader's filters= skips groups by their folders "
        "and statistics, so sort or partition the rows that you give to headrace.write_dataset"
    )
