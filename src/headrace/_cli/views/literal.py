"""An XLA text literal. Its cells come in any order, so every command reads it whole."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np

from headrace._cli.fields import Batch, batch_of, columns_of, plain, whole
from headrace._cli.output import Report, tracked
from headrace._cli.views.view import Top, View, call, suffix_of, summarised
from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError
from headrace._core.settings import settings
from headrace._formats.literal import read_literal
from headrace._formats.literal.shape import Shape

_START = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:pred|(?:[sufc]|bf)\d\w*)[ \t]*\[[^\]\n]*\]\s*(?:[{(]|\Z)", re.I
)


class Literal(View):
    title = "literals"
    takes = frozenset({"fill_value", "max_bytes"})

    def recognises(self, top: Top) -> bool:
        return suffix_of(self.path) == ".literal" or bool(_START.match(top()))

    def inspect(self) -> Report:
        array = self._array()
        return {
            **self.stored(),
            "type": Shape.of(array.dtype, array.shape).type,
            "shape": array.shape,
            "dtype": array.dtype.name,
            "call": call("read_literal", self.path, self.options),
        }

    def head(self, count: int) -> Report:
        rows = np.atleast_1d(self._array())[:count]
        names = [name for name, _ in columns_of(batch_of(rows))]
        return {"columns": names, "rows": plain(rows.reshape(len(rows), len(names)))}

    def stats(self) -> Report:
        return summarised({"cells": np.atleast_1d(part)} for part in self.arrays())

    def batches(self) -> Iterator[Batch]:
        return map(batch_of, self.arrays())

    def features(self) -> Iterator[Batch]:
        return map(whole, self.arrays())

    def arrays(self) -> Iterator[Array]:
        self.named = False
        array = self._array()
        if not array.ndim or not array.size:
            yield array
            return
        # A cell takes several times its size once it is text.
        step = settings().block_bytes // (16 * math.prod(array.shape[1:])) + 1
        parts = (array[start : start + step] for start in range(0, len(array), step))
        yield from tracked(parts, len(array), "rows", len)

    def _array(self) -> Array:
        if len(self.paths) > 1:
            raise ArgumentError(f"{self.path}: it matches several literals, and each is one array")
        return read_literal(self.path, **self.options)
