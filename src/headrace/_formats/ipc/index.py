"""Where the buffers of all batches lie, as arrays, so that rows of many are found at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.ragged import splits_of
from headrace._formats.ipc.flatbuffers import Damage
from headrace._formats.ipc.layouts import Form, Layout
from headrace._formats.ipc.messages import Batch

MOST_GROWTH = np.array([1, 1 << 8, 1 << 15])
"""No stored byte gives more bytes than this, for each of `CODECS`."""
_USUAL_GROWTH = np.array([1, 2, 3])
"""The order of `global_shuffle` depends on it, as on the rest of `Index.sizes`."""
_MOST_ROWS = 1 << 40


@dataclass(frozen=True, slots=True)
class Index:
    """Of one file, or of several end to end. The nodes of a column follow one another."""

    # For each record batch:
    rows: Array
    first_nodes: Array
    # For each node:
    lengths: Array
    has_nulls: Array
    first_buffers: Array
    buffer_counts: Array
    sizes: Array
    """About how many bytes it has in memory."""
    entries: Array
    """For indices, the start and stop of their dictionary among the values of all `parts`."""
    # For each buffer:
    starts: Array
    stored: Array
    codecs: Array
    in_dictionary: Array
    # For each batch of dictionary values:
    parts: Array
    """Its first node."""
    part_ends: Array

    @staticmethod
    def joined(indexes: Sequence[Index], bases: Iterable[int]) -> Index:
        """`bases` are where the files start."""
        found: dict[str, list[Array]] = {field.name: [] for field in fields(Index)}
        nodes = buffers = entries = 0
        for index, base in zip(indexes, bases, strict=False):
            shifts = {"first_nodes": nodes, "parts": nodes, "first_buffers": buffers}
            shifts |= {"entries": entries, "part_ends": entries, "starts": base}
            for name, arrays in found.items():
                own = getattr(index, name)
                arrays.append(own + shifts[name] if name in shifts else own)
            nodes, buffers = nodes + len(index.lengths), buffers + len(index.starts)
            entries += int(index.part_ends[-1:].sum())
        return Index(**{name: np.concatenate(arrays) for name, arrays in found.items()})


class _Template:
    """What the schema says of the nodes of one kind of batch."""

    def __init__(self, columns: Sequence[Layout]) -> None:
        layouts = [layout for column in columns for layout in column.walk()]
        self.columns, self.nodes = columns, len(layouts)
        self.buffers = sum(layout.buffers for layout in layouts)
        self.views = sum(layout.form is Form.VIEW for layout in layouts)
        self.encoded = [(at, each.dictionary) for at, each in enumerate(layouts) if each.values]
        facts = [row for column in columns for row in _facts(column, 0, 0)]
        self.facts = np.array(facts, np.int64).reshape(-1, 6)

    def check(self, batch: Batch) -> None:
        more = _integers([batch.variadic]).tolist() if batch.variadic else []
        counts = len(batch.nodes) // 16, len(batch.buffers) // 16, len(more)
        if counts != (self.nodes, self.buffers + sum(more), self.views) or min(more, default=0) < 0:
            raise Damage(f"byte {batch.body}: the batch here does not have the schema's columns")
        if not 0 <= batch.rows <= _MOST_ROWS:
            raise Damage(f"byte {batch.body}: the batch here claims {batch.rows:,} rows")


def _facts(layout: Layout, back: int, times: int) -> Iterator[tuple[int, ...]]:
    """A node has `times` the values of its parent, which is `back` nodes before it, or more."""
    has_bitmap = layout.form not in (Form.NULL, Form.UNSUPPORTED)
    yield layout.buffers, layout.bits, layout.form is Form.VIEW, has_bitmap, back, times
    back, times = 1, int(layout.form is Form.STRUCT)
    for child in layout.children:
        size = layout.storage.list_size if layout.form is Form.FIXED_LIST else times
        yield from _facts(child, back, size)
        back += child.nodes


def _integers(lists: Iterable[bytes]) -> Array:
    return np.frombuffer(b"".join(lists), "<i8")


def _templates(columns: Sequence[Layout]) -> dict[int | None, _Template]:
    templates: dict[int | None, _Template] = {None: _Template(columns)}
    for layout in (each for column in columns for each in column.walk(values=True)):
        if layout.values:
            known = templates.setdefault(layout.dictionary, _Template([layout.values]))
            if known.columns != [layout.values]:
                raise Damage("its schema has one dictionary for values of two types")
    return templates


def index_of(columns: Sequence[Layout], headers: Iterable[Batch]) -> Index:
    templates, batches, facts = _templates(columns), [], [np.empty((0, 6), np.int64)]
    for batch in headers:
        if not (template := templates.get(batch.dictionary)):
            raise Damage(f"byte {batch.body}: the dictionary here belongs to no column")
        template.check(batch)
        batches.append(batch)
        facts.append(template.facts)
    numbers = [(b.body, b.body_bytes, b.rows, b.codec, b.dictionary is not None) for b in batches]
    bodies, body_bytes, rows, codecs, is_part = np.array(numbers, np.int64).reshape(-1, 5).T
    counts, bits, is_view, has_bitmap, back, times = np.concatenate(facts).T
    counts[is_view == 1] += _integers(batch.variadic for batch in batches)
    lengths, nulls = _integers(batch.nodes for batch in batches).reshape(-1, 2).T
    starts, stored = _integers(batch.buffers for batch in batches).reshape(-1, 2).T
    first_nodes, first_buffers = splits_of(list(map(len, facts[1:]))), splits_of(counts)
    of_node = np.repeat(np.arange(len(batches)), np.diff(first_nodes))
    of_buffer, first_buffers = np.repeat(of_node, counts), first_buffers[:-1]

    def refuse(bad: Array, owners: Array, what: str) -> None:
        if bad.any():
            raise Damage(f"byte {bodies[owners[bad.argmax()]]}: the batch here {what}")

    outside = (starts < 0) | (stored < 0) | (starts > body_bytes[of_buffer] - stored)
    refuse(outside, of_buffer, "has a buffer that lies outside of it")
    odd = (nulls < 0) | (nulls > lengths) | (lengths > _MOST_ROWS)
    refuse(odd | ((back == 0) & (lengths != rows[of_node])), of_node, "has impossible counts")
    # These are floats, since the products may overflow.
    values, has_nulls = lengths.astype(float), (nulls > 0) & (has_bitmap == 1)
    room = np.append(stored * 8.0 * MOST_GROWTH[codecs[of_buffer]], [0, 0])
    short = (values * has_nulls > room[first_buffers]) | (values * bits > room[first_buffers + 1])
    short |= values < values[np.arange(len(values)) - back] * times
    refuse(short, of_node, "promises more values than it holds")

    sums = splits_of(stored * _USUAL_GROWTH[codecs[of_buffer]])
    sizes = sums[first_buffers + counts] - sums[first_buffers]
    sizes = np.maximum(sizes, (values * np.maximum(bits / 8, 1)).astype(np.int64))
    entries, parts, part_ends = _dictionaries(batches, templates, first_nodes.tolist())
    return Index(
        rows=rows[is_part == 0],
        first_nodes=first_nodes[:-1][is_part == 0],
        lengths=lengths.copy(),
        has_nulls=has_nulls,
        first_buffers=first_buffers,
        buffer_counts=counts.copy(),
        sizes=sizes,
        entries=entries,
        starts=starts + bodies[of_buffer],
        stored=stored.copy(),
        codecs=codecs.astype(np.uint8)[of_buffer],
        in_dictionary=(is_part == 1)[of_buffer],
        parts=parts,
        part_ends=part_ends,
    )


def _dictionaries(
    batches: Sequence[Batch], templates: dict[int | None, _Template], first_nodes: list[int]
) -> tuple[Array, Array, Array]:
    """The parts of one id lie together, so a delta extends a range, and any other starts one."""
    parts = sorted((b.dictionary, at) for at, b in enumerate(batches) if b.dictionary is not None)
    order = [at for _, at in parts]
    ends = np.cumsum([batches[at].rows for at in order], dtype=np.int64)
    stops = dict(zip(order, ends.tolist(), strict=True))
    entries, current = np.zeros((first_nodes[-1], 2), np.int64), dict[int, Any]()
    for at, batch in enumerate(batches if parts else ()):
        for node, id in templates[batch.dictionary].encoded:
            entries[first_nodes[at] + node] = current.get(id, 0)
        if (own := batch.dictionary) is not None:
            extends = batch.is_delta and own in current
            current[own] = current[own][0] if extends else stops[at] - batch.rows, stops[at]
    return entries, np.array([first_nodes[at] for at in order], np.int64), ends
