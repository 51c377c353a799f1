"""Writing an archive, and reading any range of its rows."""

from __future__ import annotations

import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np

from headrace._core import specs
from headrace._core.blocks import Block, Failure, Rows, layout
from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError, SpecError
from headrace._core.pool import in_order
from headrace._core.settings import Settings, settings
from headrace._core.specs import Spec
from headrace._formats.archive.packing import pack, pack_block, unpack
from headrace._ops.cache import BlockMerger
from headrace._ops.calls import call
from headrace._ops.memory import Stored
from headrace._plan.protocol import After, Chunk, Chunks
from headrace._plan.stored.decoding import reporting
from headrace._storage.frames import Frame, FrameReader, FrameWriter
from headrace._storage.urls import Url

SUFFIX = ".headrace"

_REQUESTS = 16
_MOST_BLOCK_BYTES = 16 << 20
"""A shuffle reads a whole block to get one of its rows."""
_COMPRESSES = {"": False, "NONE": False, "AUTO": False, "GZIP": True, "ZLIB": True, "SNAPPY": True}


def compresses(name: str, compression: Any) -> bool:
    """Whether one of tf.data's names asks for compression. There is one codec, deflate."""
    if compression is None:
        return False
    if not isinstance(compression, str) or compression.upper() not in _COMPRESSES:
        raise ArgumentError(
            f'{name} must be None, "AUTO", "GZIP", "ZLIB" or "SNAPPY", not {compression!r}'
        )
    return _COMPRESSES[compression.upper()]


class ArchiveWriter:
    """A `CacheWriter`. `producer` names the plan and seeds that can make these rows again, if any.

    `inputs` tells, once the pass is whole, what else a later reader must find unchanged.
    """

    def __init__(
        self,
        path: str,
        settings: Settings,
        compress: bool = False,
        shard_func: Callable[..., Any] | None = None,
        producer: str = "",
        observe: bool = False,
        inputs: Callable[[], dict[str, Any]] | None = None,
    ) -> None:
        self._compress, self._shard_func, self._producer = compress, shard_func, producer
        self._observe, self._inputs = observe, inputs
        self.observed: list[Spec] = []
        """With `observe`, the one spec that covers all rows so far, once there are any."""
        self._mergers: dict[int, BlockMerger] = defaultdict(
            partial(BlockMerger, settings.block_bytes)
        )
        self._room, self._added = settings.queue_bytes, 0
        self._blocks: list[tuple[int, ...]] = []
        self._frames = FrameWriter(path)

    def add(self, block: Block) -> None:
        if self._shard_func is None:
            self._write(0, self._mergers[0].add(block))
            return
        rows: defaultdict[int, list[int]] = defaultdict(list)
        for row, element in enumerate(block.lent().owned().elements()):
            rows[_shard(call(self._shard_func, element))].append(row)
        for shard, chosen in rows.items():
            self._write(shard, self._mergers[shard].add(block.take(np.array(chosen))))
        self._added += block.nbytes
        if self._added > self._room:  # There may be any number of shards, each with rows waiting.
            self.flush()

    def flush(self) -> None:
        for shard, merger in self._mergers.items():
            self._write(shard, merger.flush())
        self._added = 0

    def _write(self, shard: int, blocks: list[Block]) -> None:
        for block in chain.from_iterable(map(_cut, blocks)):
            frame = self._frames.add(pack_block(block), self._compress)
            self._blocks.append((shard, len(block), *frame))
            if self._observe:
                self._note_spec(block)

    def _note_spec(self, block: Block) -> None:
        if not block.regular:
            block = Rows(list({layout(row): row for row in block.elements()}.values()))
        try:
            self.observed = [reduce(specs.covering, [*self.observed, Stored(block).spec(True)])]
        except SpecError:
            self.observed, self._observe = [specs.UNSEEN], False

    def commit(self, spec: Spec = specs.UNSEEN) -> None:
        self.flush()
        blocks = np.array(sorted(self._blocks, key=lambda block: block[0]), "<i8").reshape(-1, 6)
        index = {"spec": spec, "maker": self._producer, "blocks": blocks}
        self._frames.commit(pack(index | ({"inputs": self._inputs()} if self._inputs else {})))

    def close(self) -> None:
        self._frames.close()


def _cut(block: Block) -> list[Block]:
    step = max(len(block) * _MOST_BLOCK_BYTES // max(block.nbytes, 1), 1)
    if step >= len(block):
        return [block]
    return [block.cut(at, min(at + step, len(block))) for at in range(0, len(block), step)]


def _shard(result: Any) -> int:
    number = np.asarray(result)
    if number.ndim or number.dtype.kind not in "iub":
        raise ArgumentTypeError(f"shard_func must return one integer, not {result!r}")
    return int(number.astype(np.int64))


class Archive:
    """An open archive. Its rows are numbered shard after shard."""

    def __init__(self, path: str) -> None:
        self._frames = frames = FrameReader(path)
        self.path = path
        stored = frames.read(frames.index)
        with reporting(partial(frames.damaged, frames.index.offset)):
            index = unpack(stored)
            self.spec: Spec = specs.check_spec("its spec", index["spec"])
            self.identity: str = index["maker"] or f"{frames.index.checksum:08x}"
            """What a position belongs to. The index's checksum covers those of all blocks."""
            self.inputs: dict[str, Any] = dict(index.get("inputs", {}))
            self.reads: dict[str, str] = dict(json.loads(self.inputs.get("reads", "{}")))
            self._blocks = index["blocks"][:, 2:6]
            shards, rows = index["blocks"][:, :2].T
            if (rows < 1).any():
                raise ValueError("a block has no rows")
        firsts = np.concatenate([[0], np.cumsum(rows)])
        self._firsts: list[int] = firsts.tolist()
        self.rows = self._firsts[-1]
        starts = firsts[1 + np.flatnonzero(shards[1:] != shards[:-1])]
        self.shard_bounds: list[int] = [0, *starts.tolist(), self.rows]

    def read(self, start: int, stop: int) -> Chunks:
        """A position is `[the next row, the archive's identity]`. A damaged block is a failure."""

        def cut(number: int) -> Chunk:
            first, last = self._firsts[number : number + 2]
            low, high = max(first, start), min(last, stop)
            try:
                block = self.block(number)
            except FormatError as error:
                return Failure(error), self.after(high - 1)
            if high - low < len(block):
                block = block.cut(low - first, high - first)
            return block, self.after(low)

        if start < stop:
            numbers = range(bisect_right(self._firsts, start) - 1, bisect_left(self._firsts, stop))
            yield from in_order(cut, numbers, self._requests())

    def after(self, first: int) -> After:
        """The positions within a chunk that starts at this row or shard."""
        mark = self.identity
        return lambda rows: [first + rows, mark]

    def _requests(self) -> int:
        """How many blocks to read at once. Twice as many are held."""
        if not isinstance(self.path, Url):
            return 1
        largest = int(self._blocks[:, 1:3].max())
        return max(min(settings().queue_bytes // (4 * max(largest, 1)), _REQUESTS), 1)

    def block_sizes(self) -> tuple[list[int], list[int]]:
        """The rows of each block, and its bytes when it is not compressed."""
        return np.diff(self._firsts).tolist(), self._blocks[:, 1:3].max(axis=1).tolist()

    def block(self, number: int) -> Block:
        frame = Frame(*self._blocks[number].tolist())
        rows = self._firsts[number + 1] - self._firsts[number]
        stored = self._frames.read(frame)
        with reporting(partial(self._frames.damaged, frame.offset)):
            block = unpack(stored)
            if not isinstance(block, Block) or len(block) != rows:
                raise ValueError("a block does not have the rows that the index lists")
        return block
