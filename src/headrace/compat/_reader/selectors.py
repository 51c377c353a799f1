"""Choosing whole row groups by a dataset's stored indexes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from headrace._core.errors import ArgumentError
from headrace._formats.columnar.catalog import Catalog
from headrace._schema.stored import INDEX_KEY, load_indexes


class RowGroupSelectorBase(ABC):
    @abstractmethod
    def get_index_names(self) -> list[str]:
        """The indexes that it needs."""

    @abstractmethod
    def select_row_groups(self, index_dict: Mapping[str, Any]) -> set[int]:
        """The numbers of the groups to read."""


class SingleIndexSelector(RowGroupSelectorBase):
    """The groups that hold any of these values."""

    def __init__(self, index_name: str, values_list: Iterable[Any]) -> None:
        self._index_name, self._values = index_name, list(values_list)

    def get_index_names(self) -> list[str]:
        return [self._index_name]

    def select_row_groups(self, index_dict: Mapping[str, Any]) -> set[int]:
        return set().union(*map(index_dict[self._index_name].get_row_group_indexes, self._values))


class _CombinedSelector(RowGroupSelectorBase):
    def __init__(self, single_index_selectors: Iterable[RowGroupSelectorBase]) -> None:
        self._selectors = list(map(_checked, single_index_selectors))
        if not self._selectors:
            raise ArgumentError(f"{type(self).__name__} needs one selector or more")

    def get_index_names(self) -> list[str]:
        return [name for selector in self._selectors for name in selector.get_index_names()]

    def _each(self, index_dict: Mapping[str, Any]) -> list[set[int]]:
        return [set(selector.select_row_groups(index_dict)) for selector in self._selectors]


class IntersectIndexSelector(_CombinedSelector):
    """The groups that all of these selectors choose."""

    def select_row_groups(self, index_dict: Mapping[str, Any]) -> set[int]:
        return set.intersection(*self._each(index_dict))


class UnionIndexSelector(_CombinedSelector):
    """The groups that any of these selectors chooses."""

    def select_row_groups(self, index_dict: Mapping[str, Any]) -> set[int]:
        return set.union(*self._each(index_dict))


def _checked(selector: Any) -> RowGroupSelectorBase:
    if not isinstance(selector, RowGroupSelectorBase):
        raise ArgumentError(
            f"a selector must derive from RowGroupSelectorBase, and {selector!r} does not"
        )
    return selector


def selected(selector: Any, catalog: Catalog) -> set[int]:
    stored = catalog.metadata.get(INDEX_KEY)
    where = f"the _common_metadata above {catalog.files[0]}"
    indexes = {} if stored is None else load_indexes(stored, where)
    if absent := sorted(set(_checked(selector).get_index_names()) - set(indexes)):
        raise ArgumentError(
            f"the dataset has no index named {', '.join(map(repr, absent))}. "
            f"It has {', '.join(map(repr, indexes)) or 'none'}"
        )
    return set(selector.select_row_groups(indexes))
