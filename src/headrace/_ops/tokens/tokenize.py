"""`tokenize`."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._core.blocks import Block
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.ragged import splits_of
from headrace._core.spans import Lists
from headrace._core.specs import Spec, TensorSpec
from headrace._core.tensors import on_host_if_possible
from headrace._ops.elementwise import Elementwise
from headrace._ops.fields import field_key, field_of
from headrace._ops.parallel import TaskSizer, parallel_map, threads_for
from headrace._ops.tokens.encoders import encoder_of
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.fields import arg, function_name
from headrace._plan.node import operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run

_TASK_SECONDS = 0.05
_FIRST_TEXTS = 8
_INT32 = np.iinfo(np.int32)


def _token(name: str, value: Any) -> int:
    if (token := checks.at_least(0)(name, value)) > _INT32.max:
        raise ArgumentError(f"{name} must fit in int32, unlike {token}")
    return token


@operator("tokenize")
class Tokenize(Elementwise):
    tokenizer: Callable[[list[str]], Sequence[Any]] = arg(encoder_of)
    field: str | int | None = arg(field_key, None)
    bos: int | None = arg(checks.optional(_token), None)
    eos: int | None = arg(checks.optional(_token), None)
    num_parallel_calls: int | None = arg(checks.parallelism, None, tuning=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        function_name(self.tokenizer)  # This tries a library's tokenizer.

    def spec(self, guess: bool) -> Spec:
        return TensorSpec((None,), np.int32)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        threads = threads_for(run, self.num_parallel_calls or checks.AUTOTUNE)
        sizer = TaskSizer(run.settings.block_bytes, _TASK_SECONDS, _FIRST_TEXTS)
        with Cursor(self.source, run, at) as source:
            yield from parallel_map(
                run, source, demand, self.transformed, threads, sizer, first=_FIRST_TEXTS
            )

    def transform(self, block: Block) -> Block:
        texts = list(self._texts(field_of(block, self.field).elements()))
        if isinstance(made := self._ids(texts), Mapping) or len(made) != len(texts):
            raise SpecError(
                "the tokenizer must give a list with a sequence of ids for each text, and gave "
                f"a {type(made).__name__} of {len(made)} for {len(texts)}"
            )
        bos, eos = (array("i", [] if token is None else [token]) for token in (self.bos, self.eos))
        pieces = list(map(_as_int32, made))
        splits = splits_of(np.fromiter(map(len, pieces), np.int64, len(pieces)) + len(bos + eos))
        # `np.concatenate` would give up the GIL for each piece, and then wait for it.
        ids = bytearray().join([part for piece in pieces for part in (bos, piece, eos)])
        return Lists(np.frombuffer(ids, np.int32), splits[:-1], splits[1:])

    def _ids(self, texts: list[str]) -> Sequence[Any]:
        try:
            return self.tokenizer(texts)
        except Exception:
            # JSON can hold half of a surrogate pair, which UTF-8 cannot. tiktoken does the same.
            whole = [t.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for t in texts]
            if whole == texts:
                raise
        return self.tokenizer(whole)

    def _texts(self, cells: list[Any]) -> Iterator[str]:
        for cell in cells:
            if isinstance(cell, str | bytes):
                yield cell if isinstance(cell, str) else cell.decode()
                continue
            what = "the element" if self.field is None else f"the field {self.field!r}"
            found, remedy = f"a {type(cell).__name__}", "Make one text of it with map"
            if cell is None:
                found, remedy = "None", "Leave such rows out with filter or ignore_errors"
            elif self.field is None and nests.is_nest(cell):
                remedy = f"Name one of {list(nests.keys_of(cell))} with field="
            raise SpecError(f"tokenize needs a text, but {what} is {found}. {remedy}")


def _as_int32(sequence: Any) -> Any:
    """A contiguous buffer."""
    if type(sequence) is list:
        with suppress(TypeError, OverflowError):  # The cause is named below.
            return array("i", sequence)
    if not (ids := np.asarray(on_host_if_possible(sequence))).size:
        return b""
    if ids.ndim != 1 or ids.dtype.kind not in "iu":
        raise SpecError(f"the tokenizer must give integers along one axis, not {ids.dtype}")
    if ids.dtype != np.int32 and not _INT32.min <= int(ids.min()) <= int(ids.max()) <= _INT32.max:
        raise SpecError("the tokenizer gave an id that does not fit in int32")
    return np.ascontiguousarray(ids, np.int32)
