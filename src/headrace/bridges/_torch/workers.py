"""DataLoader workers that read nothing, and call the user's functions on the rows that they get."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

from torch.utils.data import IterableDataset, get_worker_info

from headrace._core.blocks import Block, Failure, Item
from headrace._core.errors import ArgumentTypeError
from headrace._ops.ranks.handover import applied, handover
from headrace._ops.workers import dumps, portable
from headrace._plan.epochs import run_of
from headrace._plan.functions.generators import reseed
from headrace._plan.node import Node, Stage
from headrace._plan.run import Run
from headrace._plan.seeding import random_state_of
from headrace._plan.walks import walk
from headrace._storage.reads import Reads
from headrace.bridges._torch.dataset import divide_threads
from headrace.bridges._torch.epochs import Seeds
from headrace.bridges._torch.tensors import tensors_of


def sendable(rows: Any) -> memoryview:
    try:
        return dumps(rows)
    except Exception as error:
        raise ArgumentTypeError(
            f"the rows of a stream pass between DataLoader workers, so they must be picklable, and "
            f"one is not: {error}. Use num_workers=1"
        ) from None


class StageCall(NamedTuple):
    """A copy of an elementwise stage that the worker has too, and what it needs of a run."""

    number: int
    kind: type[Stage]
    changes: dict[str, Any]
    passes: tuple[int, ...]
    seed: tuple[int, int] | None
    salt: Any

    @staticmethod
    def of(stage: Stage, number: int, run: Run) -> StageCall:
        own, given = stage.arguments(), stage.original.arguments()
        changes = {key: own[key] for key in own if key != "source" and own[key] is not given[key]}
        key = random_state_of(stage)
        seed, salt = (run.seeds[key], run.salts.get(key, ())) if key else (None, ())
        return StageCall(number, type(stage), changes, run.passes, seed, salt)

    def items(self, nodes: Sequence[Node], run: Run, block: Block) -> list[Item]:
        original = nodes[self.number]
        stage = original.copied_as(self.kind(**original.arguments() | self.changes))
        if self.seed and (key := random_state_of(stage)):
            run = replace(run, passes=self.passes, seeds={key: self.seed}, salts={key: self.salt})
        return applied([stage], run, [block])


@dataclass(eq=False, repr=False)
class Workers(IterableDataset):  # type: ignore[misc]
    """Each answers on its link until the reader's end closes, and gives its loader nothing."""

    node: Node
    seeds: Seeds
    collate: Callable[[Any], Any]
    links: Sequence[tuple[Connection, Connection]]
    """For each worker, the reader's end and its own."""
    initialize: Callable[[int], None] | None
    """The loader's `worker_init_fn`. It is called here, so that the reader hears of its error."""

    def __iter__(self) -> Iterator[Any]:
        worker, nodes = get_worker_info(), walk(self.node)
        link = self.links[worker.id][1]
        for end in (end for ends in self.links for end in ends if end is not link):
            end.close()
        with link, suppress(EOFError, ConnectionError):
            try:
                if self.initialize:
                    self.initialize(worker.id)
                divide_threads(worker.num_workers)
                reseed(
                    (fn for node in nodes if node.inputs for fn in node.functions()), worker.seed
                )
                self._serve(link, nodes)
            except Exception as error:
                while link.recv_bytes():
                    link.send_bytes(dumps((portable(error), {})))
        return iter(())

    def _serve(self, link: Connection, nodes: list[Node]) -> None:
        pairs = zip(self.node.random_states, self.seeds, strict=True)
        run = run_of(self.node, {key: (seed, epoch) for key, (seed, epoch) in pairs}, carried={})
        finished = handover(self.node).finished

        def answer(run: Run, request: bytes) -> list[Item] | bytes:
            call, item = pickle.loads(request)
            if call:
                return StageCall.items(call, nodes, run, item)
            if isinstance(step := finished(run, item), Failure):
                raise step.release()
            batch = self.collate(tensors_of(step.owned().elements()[0]))
            return bytes(ForkingPickler.dumps(batch))  # The tensors go to shared memory.

        with run.scope() as run, run.reporting_drops() as run:
            while True:
                request, reads = link.recv_bytes(), Reads()
                try:
                    made = reads.during(partial(answer, replace(run, reads=reads), request))
                    reply = sendable((made, reads.digests))
                except Exception as error:
                    reply = dumps((portable(error), reads.digests))
                link.send_bytes(reply)
