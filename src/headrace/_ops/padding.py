"""Batches of elements whose shapes differ: `padded_batch`, `ragged_batch` and `sparse_batch`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from headrace._core import casts, nests, specs, values
from headrace._core.arrays import Array, encode
from headrace._core.blocks import (
    Block,
    Rows,
    all_elements,
    as_columns,
    fields_in,
    from_columns,
    joined,
)
from headrace._core.composite import Composite
from headrace._core.errors import ArgumentError, ArgumentTypeError, SpecError
from headrace._core.properties import cached_property
from headrace._core.ragged import splits_of
from headrace._core.spans import Lists, Spans
from headrace._core.sparse import SparseTensor
from headrace._core.specs import Shape, SparseTensorSpec, Spec, TensorSpec, string
from headrace._core.tensors import on_host
from headrace._ops.batch import Batch, Batching, ragged_leaves, reshaped
from headrace._plan import checks
from headrace._plan.fields import arg, per_node
from headrace._plan.node import Node, Stage, operator
from headrace._plan.walks import walk

_PADDED = values.SCALARS | {np.ndarray, bytes, str}
_CELLS_AT_ONCE = 1 << 21
"""Padding can make much of little, so more than this is made one batch at a time."""


def plain(name: str, value: Any) -> Any:
    """Shapes or padding values as plain Python, so that a plan can hold them."""
    if isinstance(value, list):
        return [plain(name, part) for part in value]
    if isinstance(value, Mapping):
        value = dict(value)
    if nests.is_nest(value):
        return nests.map_leaves(lambda leaf: plain(name, leaf), value)
    if hasattr(value, "as_list"):  # TensorFlow's shapes.
        return None if value.rank is None else value.as_list()
    return encode(np.asarray(value).tolist() if hasattr(value, "__array__") else value)


def plain_shapes(name: str, value: Any) -> Any:
    """Checks the sizes, since the nest that they must match may not be known yet."""

    def check(part: Any) -> None:
        if isinstance(part, list | tuple | dict):
            for inner in nests.parts_of(part):
                check(inner)
        else:
            specs.as_shape([part], name)

    check(shapes := plain(name, value))
    return shapes


def is_fixed(shapes: Any) -> bool:
    if isinstance(shapes, list | tuple | dict):
        return all(map(is_fixed, nests.parts_of(shapes)))
    return shapes is not None and shapes >= 0


def rounded_up(size: int, multiple: int | None) -> int:
    return size + -size % (multiple or 1)


@dataclass(frozen=True, slots=True)
class Padding:
    shapes: Any
    fills: Any
    multiple: int | None = None
    """What the open sizes are rounded up to."""
    longest: int | None = None
    """What an open size becomes, if not the longest in the batch."""

    def spec(self, source: Node, size: int | None, guess: bool) -> Spec:
        """Only a declared spec is checked: the sizes in a guess may be wrong."""
        element = source.spec(guess)
        if guess and not specs.is_known(source.spec(guess=False)):
            element = _opened_if_all_fixed(element)

        def one(leaf: Any, wanted: Any, fill: Any, path: str) -> Any:
            if specs.is_unseen(leaf):
                return specs.batched(leaf, size)
            if not isinstance(leaf, TensorSpec):
                raise ArgumentTypeError(
                    f"{nests.field_name(path)} is {leaf}, and only arrays are padded"
                )
            _fill_value(fill, leaf.dtype, path)
            shape = specs.as_shape(wanted, "padded_shapes")
            if not guess and leaf.shape is not None and shape is not None:
                _require_fit("padded_shapes", shape, leaf.shape, path)
            if shape is None and leaf.shape is not None:
                axes = self._rounded(source, None, len(leaf.shape), path, guess)
                shape = tuple(None if at in axes else n for at, n in enumerate(leaf.shape))
            return TensorSpec(shape, leaf.dtype)._batched(size)

        return _map_with_arguments(one, element, self.shapes, self.fills, "")

    def _rounded(
        self, source: Node, wanted: Shape, rank: int, path: str, guess: bool = True
    ) -> list[int]:
        """The axes to round: those that `wanted` or else the spec leaves open. Where the spec has
        no open size at all, it is the first."""
        if not self.multiple:
            return []
        if wanted is not None:
            return _open_axes(wanted)
        return _varying_axes(source, guess).get(path, [0][:rank])

    def batch(self, elements: Sequence[Any], stage: Stage) -> Any:
        # A worker's copy of the stage reads other rows, and must still round the same axes.
        pad, leaves = partial(self._pad, stage.original.source), _gathered(elements, stage.source)
        return _map_with_arguments(pad, leaves, self.shapes, self.fills, "")

    def _pad(self, source: Node, leaves: _Leaves, wanted: Any, fill: Any, path: str) -> Array:
        rows, sizes = leaves.rows, leaves.sizes
        wanted = specs.as_shape(wanted, "padded_shapes")
        shape = leaves.padded_shape("padded_shapes", wanted, self.longest)
        if self.multiple:
            axes = self._rounded(source, wanted, len(shape), path)
            for axis, size in enumerate(shape):
                if axis in axes or (wanted is None and sizes[:, axis].min() < size):
                    shape[axis] = rounded_up(size, self.multiple)
        value = _fill_value(fill, leaves.dtype, path)
        if (sizes == shape).all():
            return np.array(rows, leaves.dtype)
        batch = np.empty((len(rows), *shape), leaves.dtype)
        batch.fill(value.decode(errors="surrogateescape") if leaves.hold_str() else value)
        if (sizes[:, 1:] == shape[1:]).all():
            batch[np.arange(shape[0]) < sizes[:, :1]] = leaves.cells().reshape(
                sizes[:, 0].sum(), *shape[1:]
            )
        else:
            for padded, row in zip(batch, rows, strict=True):
                padded[tuple(map(slice, row.shape))] = row
        return batch

    def batches(self, block: Block, size: int, stage: Stage) -> Block | None:
        """Pads lists where they lie, for all groups of `size` rows at once. None if it cannot."""
        if not all(part.regular or isinstance(part, Lists) for part in fields_in(block)):
            return None

        def pad(column: Any, wanted: Any, fill: Any, path: str) -> Block | bool:
            wanted, lists = specs.as_shape(wanted, "padded_shapes"), isinstance(column, Lists)
            if self.multiple:
                rank = 1 if lists else as_columns(column).data.ndim - 1
                first_is_open = lists and (not wanted or wanted[0] is None)
                if self._rounded(stage.original.source, wanted, rank, path) != [0] * first_is_open:
                    return False
            return _pad_column(size, self.multiple or 1, column, wanted, fill, path)

        made = _map_with_arguments(pad, block.by_leaf(), self.shapes, self.fills, "")
        return None if False in nests.leaves(made) else from_columns(made, len(block) // size)


def _pad_column(
    size: int, multiple: int, column: Any, wanted: Shape, fill: Any, path: str
) -> Block | bool:
    """False for what `Padding.batch` must pad row by row, or refuse."""
    if not isinstance(column, Lists):
        rows = as_columns(column.owned())
        _fill_value(fill, rows.data.dtype, path)
        # The objects in an array may be lists of several lengths.
        dense = isinstance(column, Spans) or not rows.data.dtype.hasobject
        fits = specs.shapes_agree(wanted, rows.data.shape[1:]) and not casts.is_blank(rows.data)
        return dense and fits and reshaped(rows, size)
    dtype, inner = column.buffer.dtype, column.buffer.shape[1:]
    widths = column.lengths().reshape(-1, size).max(axis=1)
    if not specs.shapes_agree(wanted, (None, *inner)):
        return False
    if wanted and wanted[0] is not None:
        if widths.max() > wanted[0]:
            return False
        widths[:] = wanted[0]
    elif multiple > 1:
        widths += -widths % multiple
    splits = splits_of(widths.repeat(size))
    if len(widths) > 1 and splits[-1] * math.prod(inner) > _CELLS_AT_ONCE:
        return False
    cells = np.full((splits[-1], *inner), _fill_value(fill, dtype, path), dtype)
    column.copy_to(cells, splits[:-1])
    bounds = zip(pairwise(splits[::size].tolist()), widths.tolist(), strict=True)
    return Rows([cells[start:stop].reshape(size, width, *inner) for (start, stop), width in bounds])


def _open_axes(shape: Sequence[int | None]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size is None]


def _varying_axes(source: Node, guess: bool) -> dict[str, list[int]]:
    """The open axes of each leaf in the spec. Empty if no leaf has any."""
    if (key := (_varying_axes, guess)) not in source.memo:
        leaves = _leaves_in_spec(source, guess).items()
        axes = {path: _open_axes(leaf.shape) for path, leaf in leaves if leaf.shape is not None}
        source.memo[key] = axes if any(axes.values()) else {}
    return dict(source.memo[key])


def _opened_if_all_fixed(guessed: Spec) -> Spec:
    """The user expects some size to vary. If none did in the samples, any of them may."""
    leaves = nests.leaves(guessed)
    if not all(isinstance(leaf, TensorSpec) and leaf.shape is not None for leaf in leaves):
        return guessed
    if any(None in leaf.shape for leaf in leaves):
        return guessed
    return _opened(guessed)


def _opened(guessed: Spec, declared: Spec = specs.UNSEEN) -> Spec:
    """With every size open that is not declared."""
    if nests.is_nest(guessed):
        parts = (
            _opened(guessed[key], declared[key] if nests.is_nest(declared) else declared)
            for key in nests.keys_of(guessed)
        )
        return guessed and nests.rebuild(guessed, parts)
    if specs.is_unseen(declared) and isinstance(guessed, TensorSpec) and guessed.shape:
        return TensorSpec([None] * len(guessed.shape), guessed.dtype)
    return guessed


class _Leaves:
    """One leaf of each element of a batch, as arrays of one rank and dtype."""

    __slots__ = ("dtype", "path", "rows", "sizes")

    def __init__(self, leaves: Sequence[Any], path: str) -> None:
        kinds = set(map(type, leaves))
        if not kinds <= _PADDED:
            leaves = [_as_array(leaf, path) for leaf in leaves]
            kinds = set(map(type, leaves))
        self.path = path
        self.rows: Any
        if kinds == {np.ndarray}:
            self.rows, self.dtype = leaves, casts.common_dtype(leaves, path)
            shapes = [leaf.shape for leaf in leaves]
        else:
            self.rows = values.stack_leaves(leaves, path)
            self.dtype, shapes = self.rows.dtype, [self.rows.shape[1:]] * len(leaves)
        ranks = set(map(len, shapes))
        if len(ranks) > 1:
            raise SpecError(f"{nests.field_name(path)} has the ranks {sorted(ranks)} in one batch")
        sizes = np.fromiter(chain.from_iterable(shapes), np.int64)
        self.sizes: Array = sizes.reshape(len(leaves), ranks.pop())

    def cells(self) -> Array:
        if isinstance(self.rows, np.ndarray):
            return self.rows.ravel()
        return casts.concatenated(self.rows, self.dtype)

    def padded_shape(self, name: str, wanted: Shape, longest: int | None = None) -> list[int]:
        """`wanted`, with `longest` or else the largest size found for each size left open."""
        largest: list[int] = self.sizes.max(axis=0).tolist()
        if wanted is None:
            return largest
        wanted = tuple(longest if size is None else size for size in wanted)
        _require_fit(name, wanted, largest, self.path)
        return [need if size is None else size for size, need in zip(wanted, largest, strict=True)]

    def hold_str(self) -> bool:
        """Whether a user's function made these of `str`, beside which `bytes` would be wrong."""
        cells = (cell for row in self.rows for cell in row.flat)
        return self.dtype == string and isinstance(next(cells, None), str)


def _as_array(leaf: Any, path: str) -> Any:
    """A Python list may be left in an object column of lists of several lengths."""
    if isinstance(leaf, Composite):
        found = f"{nests.field_name(path)} is {specs.spec_of(leaf)}"
        raise SpecError(f"{found}, and only arrays are padded")
    return values.convert_result(leaf) if type(leaf) is list else on_host(leaf, path)


@per_node
def dtypes_seen(source: Node) -> dict[str, Any]:
    return {}


def _gathered(elements: Sequence[Any], source: Node) -> Any:
    """A nest of `_Leaves`. Where all are empty lists, they take the dtype of `source`'s others."""
    seen = dtypes_seen(source)

    def gather(column: Sequence[Any], path: str) -> _Leaves:
        leaves = _Leaves(column, path)
        if leaves.dtype != casts.FLOAT32 or any(row.size for row in leaves.rows):
            seen.setdefault(path, leaves.dtype)
        else:
            if path not in seen:
                in_spec = _leaves_in_spec(source, True).items()
                seen.update({path: leaf.dtype for path, leaf in in_spec} | seen)
            leaves.dtype = seen.get(path, leaves.dtype)
        return leaves

    return nests.combine(gather, elements)


def _can_sample(source: Node) -> bool:
    """A second look at a generator could take rows from the pass that is under way."""
    return not any(node.traits().checksummed for node in walk(source))


def _leaves_in_spec(source: Node, guess: bool) -> dict[str, TensorSpec]:
    found: dict[str, TensorSpec] = {}

    def note(column: Sequence[Any], path: str) -> None:
        if isinstance(column[0], TensorSpec):
            found[path] = column[0]

    with suppress(SpecError):
        nests.combine(note, [source.spec(guess and _can_sample(source))])
    return found


def _require_fit(
    name: str, wanted: Sequence[int | None], found: Sequence[int | None], path: str
) -> None:
    if len(wanted) != len(found) or any(
        size is not None and (need or 0) > size for size, need in zip(wanted, found, strict=True)
    ):
        raise SpecError(
            f"{nests.field_name(path)} has the shape {tuple(found)}, which does not fit in "
            f"{name} {tuple(wanted)}"
        )


def _fill_value(fill: Any, dtype: np.dtype[Any], path: str) -> Any:
    if dtype == string:
        if fill is None or isinstance(fill, bytes):
            return fill or b""
    elif fill is None:
        return np.zeros((), dtype)[()]
    elif not isinstance(fill, bytes | list | tuple) and not (
        dtype.kind in "iub" and isinstance(fill, float)
    ):
        with suppress(TypeError, ValueError, OverflowError):
            return casts.cast(fill, dtype)[()]
    raise ArgumentTypeError(
        f"padding_values has {fill!r} for {nests.field_name(path)}, "
        f"which is {TensorSpec(None, dtype)}"
    )


def _map_with_arguments(
    fn: Callable[..., Any], nest: Any, shapes: Any, fills: Any, path: str
) -> Any:
    """`fn` of each leaf with its shape and padding value. One value may serve a whole nest."""
    if nest is None:
        return None
    if not nests.is_nest(nest):
        return fn(nest, shapes, fills, path)
    keys = list(nests.keys_of(nest))
    if shapes is None:
        shapes = dict.fromkeys(keys)
    else:
        _require_nest("padded_shapes", shapes, nest, path)
    if isinstance(fills, dict) and isinstance(nest, dict) and fills.keys() < nest.keys():
        fills = dict.fromkeys(keys) | fills
    elif isinstance(fills, tuple | dict | list):
        _require_nest("padding_values", fills, nest, path)
    else:
        fills = dict.fromkeys(keys, fills)
    paths = nests.paths_of(nest, path)
    return nests.rebuild(
        nest, [_map_with_arguments(fn, nest[k], shapes[k], fills[k], at) for k, at in paths]
    )


def _require_nest(name: str, given: Any, nest: Any, path: str) -> None:
    if not nests.mirrors(given, nest):
        raise ArgumentError(
            f"{name} must have the nest of {nests.field_name(path)}, unlike {given!r}"
        )


@operator("padded_batch")
class PaddedBatch(Batch):
    padded_shapes: Any = arg(plain_shapes, None)
    padding_values: Any = arg(plain, None)
    pad_to_multiple_of: int | None = arg(checks.optional(checks.positive), None)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.spec(guess=False)

    @cached_property
    def _padding(self) -> Padding:
        return Padding(self.padded_shapes, self.padding_values, self.pad_to_multiple_of)

    def spec(self, guess: bool) -> Spec:
        return self._padding.spec(self.source, self.fixed_size, guess)

    def make_all(self, block: Block, size: int) -> Block | None:
        return self._padding.batches(block, size, self)

    def make(self, blocks: Sequence[Block]) -> Any:
        block = joined(blocks)
        if made := self.make_all(block, len(block)):
            return made.elements()[0]
        return self._padding.batch(all_elements([block]), self)


@operator("ragged_batch")
class RaggedBatch(Batch):
    """As in tf.data, the spec says which axes are ragged, so that all batches are of one type."""

    def _rows(self, guess: bool) -> Spec:
        element = self.source.spec(guess)
        if guess and not specs.is_known(declared := self.source.spec(guess=False)):
            element = (
                _opened_if_all_fixed(element)
                if _can_sample(self.source)
                else _opened(element, declared)
            )

        def ragged(leaf: Any) -> Any:
            if type(leaf) is not TensorSpec or None not in (shape := leaf.shape or ()):
                return leaf
            return specs.ragged_spec(shape, leaf.dtype, len(shape) - 1 - shape[::-1].index(None))

        return nests.map_leaves(ragged, element)

    def spec(self, guess: bool) -> Spec:
        return specs.batched(self._rows(guess), self.fixed_size)

    @cached_property
    def _ragged(self) -> dict[str, Any]:
        return ragged_leaves(self._rows(_can_sample(self.source)), unseen=True)


def _row_shape(name: str, value: Any) -> tuple[int | None, ...]:
    shape = specs.as_shape(plain(name, value), name)
    if shape is None:
        raise ArgumentTypeError(f"{name} must be a list of sizes")
    return shape


@operator("sparse_batch")
class SparseBatch(Batching):
    drop_remainder: bool = field(init=False, default=False)
    row_shape: tuple[int | None, ...] = arg(_row_shape)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.spec(guess=False)

    def spec(self, guess: bool) -> Spec:
        row = self.source.spec(guess)
        if specs.is_unseen(row):
            return specs.UNSEEN
        if not isinstance(row, TensorSpec):
            raise ArgumentTypeError(f"sparse_batch needs single arrays, not {specs.show(row)}")
        if not guess and row.shape is not None:
            _require_fit("row_shape", self.row_shape, row.shape, "")
        return SparseTensorSpec((None, *self.row_shape), row.dtype)

    def make(self, blocks: Sequence[Block]) -> SparseTensor:
        leaves = _gathered(all_elements(blocks), self.source)
        if not isinstance(leaves, _Leaves):
            raise SpecError("sparse_batch needs single arrays, not nests")
        rows, sizes = leaves.rows, leaves.sizes
        shape = leaves.padded_shape("row_shape", self.row_shape)
        counts = sizes.prod(axis=1)
        owner = np.repeat(np.arange(len(rows)), counts)
        cell = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
        indices = np.empty((len(owner), 1 + len(shape)), np.int64)
        indices[:, 0] = owner
        for axis in reversed(range(len(shape))):
            cell, indices[:, axis + 1] = np.divmod(cell, sizes[owner, axis])
        return SparseTensor._of(indices, leaves.cells(), np.array([len(rows), *shape], np.int64))
