"""A loader's pass over a stream, which one process reads for all the workers.

The reader has a process of its own, so that it never takes the GIL from the training loop. It sends
the rows of each step to the workers in turn, with no position: it keeps those itself.
"""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import cycle
from multiprocessing.connection import Connection, Pipe
from typing import Any, Self

from headrace._core.blocks import Block, Item, Rows
from headrace._core.errors import WorkerError
from headrace._ops.parallel import TaskSizer, parallel_map
from headrace._ops.ranks.handover import handover
from headrace._ops.workers import dumps, portable
from headrace._plan.cursor import Cursor, Source, unrepeatable
from headrace._plan.iterator import DatasetIterator
from headrace._plan.node import Node, Stage
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.ranks import State
from headrace._plan.run import Run
from headrace._plan.walks import walk
from headrace._storage.reads import Reads
from headrace.bridges._torch.dataset import WorkerDataset
from headrace.bridges._torch.epochs import Epochs, Start
from headrace.bridges._torch.ranks import RankWorker
from headrace.bridges._torch.workers import StageCall, Workers, sendable

_TASK_SECONDS = 0.02
"""Long enough to hide the hand-over to a process."""


class ReadOnce:
    """The steps, each with what gives the state after it."""

    def __init__(
        self,
        loader: Any,
        node: Node,
        start: Start,
        collate: Callable[[Any], Any],
        started: Callable[..., Iterator[Any]],
    ) -> None:
        """`started` gives the iterator of a DataLoader with this many processes."""
        links = [Pipe() for _ in range(loader.num_workers)]
        readers, ahead = [ends[0] for ends in links], len(links) * loader.prefetch_factor
        # Each end stays open in one process alone, so that the other side sees that one end.
        with ExitStack() as ours:
            with ExitStack() as theirs:
                for reader, worker in links:
                    ours.enter_context(reader), theirs.enter_context(worker)
                dataset = Workers(node, start[0], collate, links, loader.worker_init_fn)
                workers = started(dataset, len(links), worker_init_fn=None)
            self._reader = started(_Reader(node, loader.dataset.trials, start, readers, ahead), 1)
        self._workers = workers
        """They hold the batches' shared memory until it has been opened here."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[Any, Callable[[], State]]:
        if (step := next(self._reader, None)) is None:
            self._reader = self._workers = iter(())
            raise StopIteration
        made, state = step
        if state is None:
            raise pickle.loads(made)
        return pickle.loads(made), state.copy


class _Link:
    """The way to one worker, which answers in the order that it is asked."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._thread = connection, ThreadPoolExecutor(1, "headrace-reader")

    def ask(self, call: StageCall | None, item: Item) -> Future[bytes]:
        return self._thread.submit(self._exchange, sendable((call, item)))

    def _exchange(self, request: memoryview) -> bytes:
        try:
            self._connection.send_bytes(request)
            return self._connection.recv_bytes()
        except (EOFError, OSError):
            raise WorkerError(
                "a DataLoader worker has ended. It may have run out of memory or crashed in "
                "native code: try fewer workers, or num_workers=0 to see where"
            ) from None

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


def _answer(reply: Future[bytes], reads: Reads | None) -> Any:
    answer, paths = pickle.loads(reply.result())
    for path in paths if reads else ():
        assert reads
        reads.add(path)
    if isinstance(answer, Exception):
        raise answer
    return answer


@dataclass(frozen=True)
class _InWorkers:
    """An elementwise stage whose rows the reader needs back, as for a `filter`."""

    stage: Stage
    number: int
    links: Sequence[_Link]

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        call, turns = StageCall.of(self.stage, self.number, run), cycle(self.links)

        def work(block: Block) -> list[Item]:
            items: list[Item] = _answer(next(turns).ask(call, block), run.reads)
            return items

        sizer = TaskSizer(4 * run.settings.block_bytes, _TASK_SECONDS)
        with Cursor(self.stage.source, run, at) as source:
            yield from parallel_map(run, source, demand, work, 2 * len(self.links), sizer)


class _Reader(WorkerDataset):
    """Gives each batch pickled, with its state, or an error pickled, with None."""

    def __init__(
        self, node: Node, epochs: Epochs, start: Start, ends: Sequence[Connection], ahead: int
    ) -> None:
        super().__init__(node, epochs)
        self._start, self._ends, self._ahead = start, ends, ahead

    def _iterator(self, run: Run, at: Position, count: int, index: int) -> DatasetIterator:
        links = self._links
        numbers = {node: at for at, node in enumerate(walk(self._node)) if _can_move(node)}

        def delegate(source: Source) -> Source:
            if isinstance(source, Stage) and source.original in numbers:
                stage = source.hoisted()
                assert stage
                return _InWorkers(stage, numbers[source.original], links)
            return source

        reading = RankWorker(self._node, 1, 0, handover(self._node).reading)
        return DatasetIterator(reading, replace(run, delegate=delegate), at=at)

    def __iter__(self) -> Iterator[tuple[bytes, State | None]]:
        with ExitStack() as stack:
            self._links = [stack.enter_context(closing(_Link(end))) for end in self._ends]
            elements = stack.enter_context(self._elements(*self._start))
            step: tuple[bytes, State | None]
            has_states = not unrepeatable(self._node)
            for reply, state in self._sent(elements):
                try:
                    step = _answer(reply, elements._reads), state() if has_states else {}
                except Exception as error:
                    step = bytes(dumps(portable(error))), None
                yield step

    def _sent(
        self, elements: DatasetIterator
    ) -> Iterator[tuple[Future[bytes], Callable[[], State]]]:
        waiting: deque[tuple[Future[bytes], Callable[[], State]]] = deque()
        for link in cycle(self._links):
            try:
                reply, ahead = link.ask(None, Rows([next(elements)])), self._ahead
            except StopIteration:
                break
            except Exception as error:
                reply, ahead = Future[bytes](), 0  # A store that is down is not asked again yet.
                reply.set_exception(error)
            waiting.append((reply, elements._mark()))
            while len(waiting) > ahead:
                yield waiting.popleft()
        yield from waiting


def _can_move(node: Node) -> bool:
    """`on_error` is only told of the rows that fail, which is not worth a hand-over."""
    calls = node.functions() and "on_error" not in node.arguments()
    return bool(calls) and node.traits().elementwise
