"""Choosing row groups by stored indexes."""

from headrace.compat._reader.selectors import IntersectIndexSelector as IntersectIndexSelector
from headrace.compat._reader.selectors import RowGroupSelectorBase as RowGroupSelectorBase
from headrace.compat._reader.selectors import SingleIndexSelector as SingleIndexSelector
from headrace.compat._reader.selectors import UnionIndexSelector as UnionIndexSelector
