"""`from_generator`, which resumes by replay."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from headrace._core import nests, specs, values
from headrace._core.arrays import encode, encoded
from headrace._core.blocks import Failure, Item, Rows
from headrace._core.errors import SpecError, StateError
from headrace._core.specs import Spec
from headrace._ops.calls import ROWS_AT_HAND
from headrace._plan import checks
from headrace._plan.cursor import numbered
from headrace._plan.infer import inferred
from headrace._plan.node import Node, Resume, arg, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run


def _as_bytes(leaf: Any) -> Any:
    return encoded(leaf) if isinstance(leaf, np.ndarray) and leaf.dtype.hasobject else encode(leaf)


@operator("from_generator")
class FromGenerator(Node):
    generator: Callable[..., Any] = arg(checks.function)
    output_signature: Spec = arg(checks.optional(specs.check_spec), None)
    args: tuple[Any, ...] = ()

    def resume(self) -> Resume:
        return Resume.REPLAY

    def spec(self, guess: bool) -> Spec:
        if self.output_signature is not None:
            return self.output_signature
        return inferred(self, self) if guess else specs.UNSEEN

    def advice(self) -> str:
        return "Yield many rows at once and unbatch, or move its work to a parallel map."

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return numbered(self, self.blamed(self._items(run, demand)), at, demand)

    def _start(self) -> Iterator[Any]:
        source: Iterator[Any] = iter(self.generator(*values.copy(self.args)))
        return source

    def _element(self, value: Any) -> Any:
        if self.output_signature is None:
            return values.convert(value)
        try:
            element = values.conform(self.output_signature, value, exact=False)
        except SpecError as error:
            raise SpecError(f"a yielded value does not fit output_signature: {error}") from None
        return element if type(element) in values.SCALARS else nests.map_leaves(_as_bytes, element)

    def _items(self, run: Run, demand: Demand) -> Generator[Item, None, None]:
        if run.trial and self._start() is self._start():
            raise SpecError(
                "the generator can be read only once, so its elements cannot be looked at. "
                "Declare each stage's spec with output_signature="
            )
        try:
            source = self._start()
        except Exception as error:
            yield Failure(error)
            return
        # Only its address is kept, which a new iterator may have too, so that a file can close.
        seen, self.__dict__["_started"] = self.__dict__.get("_started"), id(source)
        if run.resumed and seen == id(source) and self._start() is source:
            raise StateError(
                "resuming needs the generator from its start, but the function gives the same "
                "iterator at each call, which has been read from. Make a new one in the function"
            )
        try:
            while (yield from self._some(source, run, min(demand.want, ROWS_AT_HAND))):
                pass
        finally:
            if isinstance(source, Generator):
                source.close()

    def _some(self, source: Iterator[Any], run: Run, want: int) -> Generator[Item, None, bool]:
        """A block of at most `want` rows, and any failure that cut it short. Tells whether more
        may follow: a value that does not fit leaves the generator alive, unlike its own error."""
        rows: list[Any] = []
        size, failure, alive = 0, None, True
        try:
            while len(rows) < want and size <= run.settings.block_bytes:
                alive = False
                value = next(source)
                alive = True
                rows.append(self._element(value))
                size += values.size_of(rows[-1])
        except StopIteration:
            pass
        except Exception as error:
            failure = Failure(error)
        if rows:
            yield Rows(rows)
        if failure:
            yield failure
        return alive
