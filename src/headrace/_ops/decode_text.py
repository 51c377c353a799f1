"""`decode_text`."""

from __future__ import annotations

import codecs
from itertools import repeat
from typing import Any

import numpy as np

from headrace._core import nests, specs
from headrace._core.arrays import objects
from headrace._core.blocks import Block, Columns, Rows
from headrace._core.composite import Composite
from headrace._core.errors import ArgumentError
from headrace._core.values import Optional
from headrace._ops.elementwise import Elementwise
from headrace._ops.fields import key_in
from headrace._plan import checks
from headrace._plan.fields import arg
from headrace._plan.handle import Handle, wrap
from headrace._plan.node import Stage, operator


def _fields(name: str, value: Any) -> tuple[str | int, ...]:
    def field(name: str, key: Any) -> str | int:
        return key if isinstance(key, str) else checks.whole(name, key)

    return checks.each(field)(name, [value] if isinstance(value, str | int) else value)


@operator("decode_text")
class DecodeText(Elementwise):
    encoding: str = arg(checks.text, "utf-8")
    errors: str = arg(checks.text, "strict")
    fields: tuple[str | int, ...] | None = arg(checks.optional(_fields), None)

    spec = Stage.spec

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "a".encode(self.encoding)
            codecs.lookup_error(self.errors)
        except LookupError as error:
            raise ArgumentError(f"decode_text cannot use this: {error}") from None
        if self.fields is not None and not specs.is_unseen(spec := self.spec(guess=False)):
            self._chosen(spec)

    def transform(self, block: Block) -> Block:
        try:
            if block.regular:
                return Columns(self._element(block.columns()), len(block), block.shared)
            return Rows(list(map(self._element, block.elements())), block.shared)
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 20, 0) : error.end + 20]
            error.add_note(f"The bytes there are {near!r}. Pass their encoding=, or fields=.")
            raise

    def _chosen(self, nest: Any) -> set[Any]:
        return {key_in(nest, field) for field in self.fields or ()}

    def _element(self, nest: Any) -> Any:
        if self.fields is None:
            return self._decoded(nest)
        chosen, keys = self._chosen(nest), nests.keys_of(nest)
        return nests.rebuild(
            nest, [self._decoded(nest[k]) if k in chosen else nest[k] for k in keys]
        )

    def _decoded(self, value: Any) -> Any:
        if isinstance(value, bytes):
            return value.decode(self.encoding, self.errors)
        if nests.is_nest(value):
            return nests.map_leaves(self._decoded, value)
        if isinstance(value, np.ndarray) and value.dtype == object:
            cells = value.ravel().tolist()
            if set(map(type, cells)) == {bytes}:
                texts = map(bytes.decode, cells, repeat(self.encoding), repeat(self.errors))
            else:
                texts = map(self._decoded, cells)
            return objects(texts, len(cells)).reshape(value.shape)
        if isinstance(value, Composite):
            return value._with_values(self._decoded(value.values))
        if isinstance(value, Optional) and value.has_value():
            return Optional((self._decoded(value.get_value()),))
        if isinstance(value, Handle):
            return wrap(DecodeText(value._node, self.encoding, self.errors, origin=self.origin))
        return value
