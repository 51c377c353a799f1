"""What `make_reader` and `make_batch_reader` return."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import repeat
from operator import length_hint
from typing import Any

from headrace._core.blocks import Failure
from headrace._plan.epochs import next_run
from headrace._plan.iterator import HAS_GIL, DatasetIterator, States
from headrace._plan.node import Node
from headrace._plan.protocol import ALL, After
from headrace._schema.ngram import NGram
from headrace.compat._reader.errors import ReaderError, UnsupportedError
from headrace.compat._reader.rewind import Bookmark
from headrace.compat._reader.stages import RowGroups


class Reader(DatasetIterator):
    """An iterator of namedtuples, or with an NGram of dicts of them, and a context manager."""

    def __init__(
        self, node: Node, rows: RowGroups, ngram: NGram | None, num_epochs: int | None
    ) -> None:
        """`rows` is the source of the plan that ends in `node`."""
        processor = rows.processor
        self.schema, self.ngram, self.num_epochs = processor.given, ngram, num_epochs
        self._undecoded = processor.batched and processor.func is None
        """Whether arrays and images come as the bytes of their cells, whatever `schema` says."""
        self.batched_output = self.is_batched_reader = processor.batched
        self.last_row_consumed = self.stopped = self._by_block = False
        self._rows, self._made = rows, 0
        self._failures = 0
        """How many errors took an item's place, after which reading can continue."""
        super().__init__(node, next_run(node), ALL)

    def _place(self, after: After, elements: Any, size: int) -> None:
        """`elements` is a block, whose rows are made as they are asked for."""
        ready: Iterator[Any] = iter(())
        left = ready
        if elements and self._by_block:
            left = repeat(None, size)
        elif elements:
            ready, left = elements.tuples(self.schema)
            if not HAS_GIL:  # Two threads could each get some fields of a row.
                ready = left = iter(deque(ready))
        self._hold(after, size, left)
        self._block, self._ready, self._left = elements, ready, left
        self._made += size

    def __next__(self) -> Any:
        for row in self._ready:
            return row
        try:
            return super().__next__()
        except StopIteration:
            self._at_end()
            raise

    def _refill(self) -> Failure | None:
        failure = super()._refill()
        self._failures += failure is not None
        return failure

    def _at_end(self) -> None:
        if self.stopped:
            raise ReaderError("this reader has been stopped. Make another to read again") from None
        self.last_row_consumed = True

    def _blocks(self) -> Iterator[tuple[dict[Any, Any], int]]:
        """What is left of a row reader's pass, as columns and their length."""
        self._leave_parent()
        while True:
            with self._lock:
                while not (left := length_hint(self._left)):
                    if self._ended or self._closing:
                        self.close()
                        return self._at_end()
                    self._next_block()
                after, size, _, _ = self._chunk
                block = self._block.cut(size - left, size)
                self._ready = self._left = iter(())
                self._hold(after, size, self._left)
            if self.ngram:
                yield block.columns(), left
            else:
                yield {name: block.column(name) for name in self.schema.fields}, left

    def _next_block(self) -> None:
        self._by_block = True
        try:
            if failure := self._refill():
                raise failure.release()
        finally:
            self._by_block = False

    def _progress(self) -> object:
        """A value that stays equal for as long as nothing reads or moves the reader."""
        return self._chunk, length_hint(self._left)

    def _bookmark(self) -> Bookmark:
        """A function that rewinds to here, or to some rows earlier in the latest block."""
        (after, taken), consumed = self._now(), self._made - length_hint(self._left)

        def go_back(rows: int) -> None:
            with self._lock:
                if not self.stopped:
                    self.close()
                    self._place(lambda _: after(taken - rows), [], 0)
                    self._made = consumed - rows
                    self._ended = self.last_row_consumed = False

        return go_back

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {
            "row_groups": len(self._rows.numbers),
            "reader_pool_type": self._rows.pool,
            "items_consumed": self._made - length_hint(self._left),
        }

    def reset(self) -> None:
        """After the last row, starts all the epochs again, with new orders."""
        if not self.last_row_consumed:
            raise UnsupportedError("a reader can be reset only after its last row has been read")
        self.last_row_consumed = False
        if not self.stopped:
            super().__init__(self._node, next_run(self._node), ALL)

    def load_state_dict(
        self, state: States, *, check_files: bool = True, strict: bool = True
    ) -> None:
        """Continues from the `state_dict()` of a reader that was made with the same arguments."""
        super().load_state_dict(state, check_files=check_files, strict=strict)
        self.last_row_consumed = self.stopped = False

    def stop(self) -> None:
        """Frees the threads, processes and files."""
        self.stopped = True
        self._made -= length_hint(self._left)
        self.close()
        self.cleanup_cache()

    def cleanup_cache(self) -> None:
        """Empties a cache in memory, and one on disk if `cache_extra_settings` asks for that."""
        if self._rows.cache:
            self._rows.cache.close()

    def join(self) -> None:
        """There is nothing to wait for: `stop` has done it all."""

    def __exit__(self, *exception: object) -> None:
        self.stop()
