"""What `global_shuffle` makes of a file reader: a stage that turns numbers into records."""

from __future__ import annotations

import math
from collections.abc import Iterator

from headrace._core.blocks import Block, Failure, Item
from headrace._core.specs import Spec
from headrace._formats.files import ReadFiles
from headrace._formats.indexed.kinds import KINDS
from headrace._formats.indexed.records import Records
from headrace._formats.table import TableFormat
from headrace._ops.elementwise import Elementwise
from headrace._ops.indexed import spaced
from headrace._ops.parallel import TaskSizer, parallel_map, threads_for
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.node import Node, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.selecting import no_access
from headrace._storage.paths import STDIN, compression_of
from headrace._storage.urls import Url

_FIRST_ROWS = 256


@operator("read_records", stored=False)
class _ReadRecords(Elementwise):
    reader: ReadFiles
    records: Records

    def spec(self, guess: bool) -> Spec:
        return self.reader.spec(guess)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        records, block_bytes = self.records, run.settings.block_bytes
        threads = threads_for(run, self.reader.threads or checks.AUTOTUNE)
        fit = max(block_bytes * records.count // max(int(records.bases[-1]), 1), 1)
        first = min(fit, _FIRST_ROWS)

        def work(numbers: Block) -> Iterator[Item]:
            return self.reader.annotate_errors(records.read(numbers.columns(), block_bytes))

        with Cursor(self.source, run, at) as source:
            sizer = TaskSizer(block_bytes, math.inf, first)
            yield from parallel_map(run, source, demand, work, threads, sizer, first=first)


def _refuse_streams(node: ReadFiles, paths: tuple[str, ...] | list[str]) -> None:
    for path in paths:
        if path == STDIN:
            raise no_access("standard input")
        if isinstance(path, Url):
            raise no_access(f"the URL {path}", "Copy the files to a local disk")
        named = node.format.compression
        if compression_of(path) if named is None else named:
            raise no_access(f"the compressed file {path}", "Unpack it")


def _paths(node: ReadFiles) -> list[str]:
    if isinstance(node.paths, tuple):
        return list(node.files())
    paths = []
    for _, piece in node.pieces(Run({}, dry=True), None):
        if isinstance(piece, Failure):
            raise piece.release()
        paths.append(piece.path)
    return paths


def _records(node: ReadFiles) -> Records:
    """They are kept on the node, and shared with its partitions."""
    kept = (node.original if isinstance(node.paths, tuple) else node).known
    records: Records | None = kept.get("records")
    if not (records and records.is_current()):
        _refuse_streams(node, paths := _paths(node))
        records = kept["records"] = Records(paths, node.format)
    return records


def _own(node: ReadFiles, records: Records) -> range:
    """The numbers of the records that the plain reader's share has."""
    if node.part[0] == 1:
        return range(records.count)
    bounds: list[int] = []
    for number, piece in node.numbered_pieces().items():
        base, end = records.bases[number : number + 2].tolist()
        if records.kind.splittable:
            bounds += base + piece.start, min(base + piece.stop, end)
        elif piece.owner:
            bounds += base, end
    return range(records.before(bounds[0]), records.before(bounds[-1])) if bounds else range(0)


def size(node: ReadFiles, read: bool) -> int:
    if type(node.format) not in KINDS:
        raise no_access(f"{node.where()},")
    if isinstance(node.format, TableFormat) and node.format.transcoded:
        raise no_access(f"a table with encoding={node.format.encoding!r}", "Convert it to UTF-8")
    if isinstance(node.paths, tuple):
        _refuse_streams(node, node.paths)
    elif node.paths.random_states or node.paths.cardinality() < 0:
        raise no_access("a dataset of paths that is random or of unknown length", "Pass a list")
    return len(_own(node, _records(node))) if read else 1


def selected(node: ReadFiles, numbers: Node) -> Node:
    records = _records(node)
    return node.copied_as(_ReadRecords(spaced(numbers, _own(node, records).start), node, records))
