"""The input of `pack`, as blocks of one form: a dict of equally long lists of numbers."""

from __future__ import annotations

from dataclasses import field
from typing import Any

import numpy as np

from headrace._core.blocks import Block, Columns, Fields
from headrace._core.errors import SpecError
from headrace._core.ragged import splits_of
from headrace._core.spans import Lists
from headrace._core.tensors import on_host_if_possible
from headrace._ops.elementwise import Elementwise
from headrace._plan.node import operator

ADDED = ("segment_ids", "position_ids")


def by_name(nest: Any) -> dict[str, Any]:
    if isinstance(nest, tuple):
        raise SpecError("pack needs a dict or one array, not a tuple. Make a dict of it with map")
    named = nest if isinstance(nest, dict) else {"input_ids": nest}
    if not named or (taken := named.keys() & ADDED):
        has = f"{taken.pop()!r} already" if named else "no field"
        raise SpecError(f"pack adds {' and '.join(ADDED)} to arrays, and the element has {has}")
    return named


def not_an_array(key: str) -> SpecError:
    return SpecError(
        f"pack needs 1-D arrays of numbers, which {key!r} is not. "
        "Tokenize a text, and leave other fields out with map"
    )


def _lists(key: str, column: Any) -> Lists:
    if type(column) is Columns and column.data.ndim == 2:
        splits = np.arange(len(column) + 1) * column.data.shape[1]
        column = Lists(column.data.ravel(), splits[:-1], splits[1:])
    elif isinstance(column, Block) and not isinstance(column, Lists):
        rows = column.elements()
        if set(map(type, rows)) != {np.ndarray}:
            rows = [np.asarray(on_host_if_possible(row)) for row in rows]
        if {row.ndim for row in rows} != {1}:
            raise not_an_array(key)
        # An empty list has no dtype to speak of.
        filled = [row for row in rows if len(row)] or [np.zeros(0)]
        splits = splits_of(list(map(len, rows)))
        column = Lists(np.concatenate(filled, casting="no"), splits[:-1], splits[1:])
    if not isinstance(column, Lists) or column.buffer.ndim > 1 or column.buffer.dtype.kind in "OSU":
        raise not_an_array(key)
    return column


@operator("documents", stored=False)
class Documents(Elementwise):
    """It is made for one pass. A document that is dropped stays as an empty one."""

    longest: int
    overlong: str
    dtypes: dict[str, Any] = field(default_factory=dict)
    """Those of the first document."""

    only_reads = True

    def transform(self, block: Block) -> Block:
        fields = {key: _lists(key, column) for key, column in by_name(block.by_leaf()).items()}
        (name, first), *others = fields.items()
        lengths = first.lengths()
        for key, other in others:
            if not np.array_equal(own := other.lengths(), lengths):
                raise SpecError(
                    f"pack needs equally long arrays, but {name!r} has {lengths[0]} values and "
                    f"{key!r} has {own[0]}"
                )
        if (longest := lengths.max()) > self.longest:
            if self.overlong == "error":
                raise SpecError(
                    f"a document has {longest:,} tokens, and a row holds {self.longest:,}. "
                    'Pass overlong="split", "truncate" or "drop"'
                )
            lengths[lengths > self.longest] = self.longest * (self.overlong == "truncate")
            fields = {k: Lists(v.buffer, v.starts, v.starts + lengths) for k, v in fields.items()}
        if longest:
            self._require_alike({key: lists.buffer.dtype for key, lists in fields.items()})
        return Fields(fields, len(block))

    def _require_alike(self, dtypes: dict[str, Any]) -> None:
        if not self.dtypes:
            self.dtypes.update(dtypes)
        elif dtypes != self.dtypes:
            then, now = ({k: v.name for k, v in each.items()} for each in (self.dtypes, dtypes))
            raise SpecError(f"a document has {now}, and the first had {then}. Cast them with map")
