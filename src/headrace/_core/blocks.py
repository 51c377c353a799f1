"""Blocks of consecutive elements, and the failures that travel between them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import methodcaller
from typing import Any, Self, TypeAlias

import numpy as np

from headrace._core import nests, specs, values
from headrace._core.arrays import Array, rejoined
from headrace._core.composite import Composite
from headrace._core.errors import SpecError, StoreError
from headrace._core.ragged import RaggedTensor
from headrace._core.tensors import is_tensor


class Block(ABC):
    """One or more consecutive elements, which are called its rows.

    This is the protocol of a column too, since `Fields` holds a block for each of its fields.
    """

    __slots__ = ()

    regular: bool = True
    """Whether the rows are known to be dense and alike, so that `columns` cannot fail."""

    @property
    def shared(self) -> bool:
        """Whether a source or a cache keeps this memory too."""
        return False

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def cut(self, start: int, stop: int) -> Block:
        """These rows, without a copy."""

    @abstractmethod
    def take(self, rows: Array) -> Block:
        """The rows at these indices."""

    def layout(self) -> Any:
        """Equal for blocks that `concat` can join."""
        return type(self)

    @classmethod
    def concat(cls, blocks: Sequence[Self]) -> Block:
        """The rows of blocks of one layout, in a block that is not shared."""
        return joined([as_columns(b) for b in blocks]) if cls.regular else Rows.concat(blocks)

    @abstractmethod
    def elements(self) -> list[Any]: ...

    def columns(self) -> Any:
        """The rows stacked on a leading axis, as one batch."""
        return values.stack(self.elements())

    def by_leaf(self, path: str = "") -> Any:
        """The rows' nest, with a block for each leaf. Raises `SpecError` if their nests differ."""
        plain = as_columns(self) if self.regular else Rows(self.elements(), self.shared)
        return plain.by_leaf(path)

    def compact(self) -> Block:
        """The same rows, without the rest of a buffer that they lie in."""
        return as_columns(self) if self.regular else self

    def owned(self) -> Block:
        """The same rows, safe to hand to a user's code."""
        return self

    def lent(self) -> Block:
        """The same rows, marked as shared, for a stage that keeps them too."""
        return Columns(self.columns(), len(self), shared=True)


class Columns(Block):
    """Regular rows, as one array for each leaf."""

    __slots__ = ("_length", "_shared", "data")

    def __init__(self, data: Any, length: int | None = None, shared: bool = False) -> None:
        self.data = data
        self._length = len(nests.leaves(data)[0]) if length is None else length
        self._shared = shared

    @property
    def shared(self) -> bool:
        return self._shared

    def __len__(self) -> int:
        return self._length

    @property
    def nbytes(self) -> int:
        return values.size_of(self.data)

    def layout(self) -> Any:
        return layout(self.data, axes=1)

    def map(self, fn: Callable[[Array], Array], length: int) -> Columns:
        return Columns(nests.map_leaves(fn, self.data), length, self._shared)

    def cut(self, start: int, stop: int) -> Columns:
        if type(self.data) is np.ndarray:
            return Columns(self.data[start:stop], stop - start, self._shared)
        return self.map(lambda array: array[start:stop], stop - start)

    def take(self, rows: Array) -> Columns:
        taken = self.map(lambda array: _gather(array, rows), len(rows))
        # Gathering copies numbers, but not what an object array points to.
        taken._shared = self._shared and any(a.dtype.hasobject for a in nests.leaves(self.data))
        return taken

    @classmethod
    def concat(cls, blocks: Sequence[Block]) -> Columns:
        return Columns(batch_of(blocks), sum(map(len, blocks)))

    def elements(self) -> list[Any]:
        return nests.transpose(self.data, self._length, list)

    def columns(self) -> Any:
        return self.data

    def by_leaf(self, path: str = "") -> Any:
        return nests.map_leaves(lambda array: Columns(array, len(self), self._shared), self.data)

    def owned(self) -> Columns:
        return Columns(values.copy(self.data), self._length) if self._shared else self


def _gather(array: Array, rows: Array) -> Array:
    # `take` is the faster, but it first copies the whole of an array that is not contiguous.
    gathered: Array = array.take(rows, axis=0) if array.flags.c_contiguous else array[rows]
    return gathered


class Rows(Block):
    """Rows of any kind, as a list."""

    __slots__ = ("_rows", "_shared")
    regular = False

    def __init__(self, rows: list[Any], shared: bool = False) -> None:
        self._rows = rows
        self._shared = shared

    @property
    def shared(self) -> bool:
        return self._shared

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def nbytes(self) -> int:
        if len(self._rows) == 1:
            return values.size_of(self._rows[0])
        if values.SCALARS.issuperset(map(type, self._rows)):
            return 40 * len(self._rows)
        return sum(map(values.size_of, self._rows))

    def cut(self, start: int, stop: int) -> Rows:
        return type(self)(self._rows[start:stop], self._shared)

    def take(self, rows: Array) -> Rows:
        return type(self)([self._rows[row] for row in rows.tolist()], self._shared)

    @classmethod
    def concat(cls, blocks: Sequence[Block]) -> Rows:
        return cls(all_elements(blocks))

    def elements(self) -> list[Any]:
        return self._rows

    def by_leaf(self, path: str = "") -> Any:
        return nests.combine(lambda rows, _: type(self)(list(rows), self._shared), self._rows, path)

    def owned(self) -> Rows:
        return type(self)(list(map(values.copy, self._rows))) if self._shared else self

    def lent(self) -> Rows:
        return type(self)(self._rows, shared=True)


class RaggedRows(Rows):
    """The rows of a `RaggedTensor`. They may be plain arrays, but their batch is ragged again."""

    __slots__ = ()


class Fields(Block):
    """Rows that are nests, with a block for each field, where not all fields are plain arrays."""

    __slots__ = ("_length", "fields", "regular")

    def __init__(self, fields: Any, length: int) -> None:
        """`fields` is a nest of blocks, in which an array stands for its `Columns`."""
        self._length, self.regular = length, True
        self.fields = nests.map_leaves(self._field, fields)

    def _field(self, field: Array | Block) -> Block:
        block = Columns(field, self._length) if isinstance(field, np.ndarray) else field
        self.regular &= block.regular
        return block

    def _map(self, fn: Callable[[Block], Block], length: int) -> Fields:
        return Fields(nests.map_leaves(fn, self.fields), length)

    @property
    def shared(self) -> bool:
        return any(field.shared for field in nests.leaves(self.fields))

    def __len__(self) -> int:
        return self._length

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in nests.leaves(self.fields))

    def layout(self) -> Any:
        return Fields, layout(self.fields)

    def cut(self, start: int, stop: int) -> Fields:
        # A part has the same kinds of field, so the constructor has nothing to find out.
        part = object.__new__(Fields)
        part._length, part.regular = stop - start, self.regular
        part.fields = nests.map_leaves(methodcaller("cut", start, stop), self.fields)
        return part

    def take(self, rows: Array) -> Fields:
        def take(field: Block) -> Block:
            taken = field.take(rows)
            # A few rows must not keep alive the array that they are views of.
            listed = type(taken) is Rows
            return Rows(values.all_detached(taken.elements()), taken.shared) if listed else taken

        return self._map(take, len(rows))

    @classmethod
    def concat(cls, blocks: Sequence[Fields]) -> Fields:
        fields = nests.combine(lambda parts, _: joined(parts), [block.fields for block in blocks])
        return Fields(fields, sum(map(len, blocks)))

    def elements(self) -> list[Any]:
        return nests.transpose(self.fields, self._length, lambda field: field.elements())

    def columns(self) -> Any:
        if not self.regular:
            return super().columns()
        return nests.map_leaves(lambda field: field.columns(), self.fields)

    def by_leaf(self, path: str = "") -> Any:
        return nests.combine(lambda parts, at: parts[0].by_leaf(at), [self.fields], path)

    def compact(self) -> Fields:
        return self._map(lambda field: field.compact(), self._length)

    def owned(self) -> Fields:
        return self._map(lambda field: field.owned(), self._length) if self.shared else self

    def lent(self) -> Fields:
        return self._map(lambda field: field.lent(), self._length)


def fields_in(block: Block) -> list[Block]:
    return nests.leaves(block.fields) if isinstance(block, Fields) else [block]


def has_ragged_rows(block: Block) -> bool:
    """A stage must pass such a block on, since its elements alone would batch as dense."""
    if isinstance(block, Fields):
        return any(map(has_ragged_rows, fields_in(block)))
    return type(block) is RaggedRows


def from_columns(columns: Any, length: int) -> Block:
    """The block of a nest of arrays and blocks."""
    if isinstance(columns, Block):
        return columns
    plain = not any(isinstance(leaf, Block) for leaf in nests.leaves(columns))
    return Columns(columns, length) if plain else Fields(columns, length)


class Failure:
    """An error in the place of one element. It is raised only if the consumer gets this far."""

    __slots__ = ("error",)

    def __init__(self, error: Exception) -> None:
        # A store that is down is no bad element, so it must not be dropped or counted as read.
        if isinstance(error, StoreError):
            raise error
        self.error = error

    def __len__(self) -> int:
        return 1

    @property
    def nbytes(self) -> int:
        return 1024

    def release(self) -> Exception:
        """Gives the error and forgets it, since its traceback would make a reference cycle."""
        error = self.error
        del self.error
        return error


Item: TypeAlias = Block | Failure


def with_failures(block: Block, failures: Iterable[tuple[int, int, Failure]]) -> Iterator[Item]:
    """Each failure comes with the range of rows whose place it takes, which may be empty."""
    done = 0
    for start, stop, failure in failures:
        if done < start:
            yield block.cut(done, start)
        yield failure
        done = stop
    if done < len(block):
        yield block.cut(done, len(block)) if done else block


def around(block: Block, errors: dict[int, Exception]) -> Iterator[Item]:
    """`block`, with a failure in the place of each of these rows. It empties `errors`."""
    return with_failures(block, ((at, at + 1, Failure(errors.pop(at))) for at in sorted(errors)))


def halving(
    work: Callable[[Block], Any], block: Block, caught: type[Exception] = Exception
) -> Iterator[tuple[int, Any]]:
    """The count of rows and `work` of them, or of their halves if it raises, and so on down to a
    failure for each row at fault."""
    try:
        made = work(block)
    except caught as error:
        made = Failure(error)
    if isinstance(made, Failure) and (half := len(block) // 2):
        del made  # Its traceback holds what the work had made so far.
        yield from halving(work, block.cut(0, half), caught)
        yield from halving(work, block.cut(half, len(block)), caught)
    else:
        yield len(block), made


def all_elements(blocks: Sequence[Block]) -> list[Any]:
    """The rows of all, safe to hand to a user's code."""
    return list(chain.from_iterable(block.owned().elements() for block in blocks))


def batch_of(blocks: Sequence[Block], path: str = "") -> Any:
    """The rows of all as a batch for a user's code. Raises `SpecError` if they are not alike."""
    if len(blocks) == 1 and blocks[0].regular:
        return blocks[0].owned().columns()
    if all(block.regular for block in blocks):
        join = values.join_leaves if any(block.shared for block in blocks) else _join_own
        batch = nests.combine(join, [block.columns() for block in blocks], path)
    elif all(type(block) is RaggedRows for block in blocks):
        return RaggedTensor._stack(all_elements(blocks), path)
    elif type(blocks[0]) is Fields and type(whole := joined(blocks)) is Fields:
        return nests.combine(batch_of, [whole.fields], path)
    else:
        batch = values.stack(list(chain.from_iterable(block.elements() for block in blocks)), path)
    if any(block.shared for block in blocks):
        # Stacking copied the numbers, but not what an object array points to.
        return nests.map_leaves(lambda a: values.copy(a) if a.dtype.hasobject else a, batch)
    return batch


def _join_own(parts: Sequence[Array], path: str) -> Array:
    whole = rejoined(parts)
    return values.join_leaves(parts, path) if whole is None else whole


def loose_batch_of(blocks: Sequence[Block], path: str = "") -> Any:
    """As `batch_of`, but a key that is None or missing in some rows gives an array of objects."""
    if (whole := joined(blocks)).regular:
        return batch_of([whole], path)
    if type(whole) is Fields and type(whole.fields) is dict and not has_ragged_rows(whole):
        columns = {key: from_columns(part, len(whole)) for key, part in whole.fields.items()}
    elif type(whole) is Rows and (kinds := set(map(type, rows := whole.elements()))) == {dict}:
        keys = dict.fromkeys(chain.from_iterable(rows))
        columns = {key: Rows([row.get(key) for row in rows], whole.shared) for key in keys}
    elif path and type(whole) is Rows and type(None) in kinds:
        return np.fromiter(whole.owned().elements(), object, len(whole))
    else:
        return batch_of([whole], path)
    return {key: loose_batch_of([part], f"{path}[{key!r}]") for key, part in columns.items()}


def joined(blocks: Sequence[Block]) -> Block:
    """The rows of all as one block, whatever they are like."""
    if len(blocks) == 1:
        return blocks[0]
    if len({block.layout() for block in blocks}) == 1:
        return blocks[0].concat(blocks)
    if all(block.regular for block in blocks) and any(type(b) is not Columns for b in blocks):
        return joined([as_columns(block) for block in blocks])
    return Rows.concat(blocks)


def as_columns(block: Block) -> Columns:
    """A regular block, with its strings as objects."""
    return block if type(block) is Columns else Columns(block.columns(), len(block), block.shared)


def in_order_of(picks: Array, block: Block) -> Block:
    """`block` has the rows of input 0, then of input 1, and so on. `picks` interleaves them."""
    rows = np.empty(len(picks), np.int64)
    # NumPy sorts 16-bit keys by radix.
    keys = picks.astype(np.uint16) if picks.max() < 1 << 16 else picks
    rows[np.argsort(keys, kind="stable")] = np.arange(len(picks))
    return block.take(rows)


def slices_of(batch: Any, shared: bool = False) -> Block:
    """The slices of `batch` along its leading axis. The block may be empty."""
    leaves = nests.leaves(batch)
    if leaves and all(type(leaf) is np.ndarray and leaf.ndim for leaf in leaves):
        sizes = set(map(len, leaves))
        if len(sizes) == 1:
            return Columns(batch, sizes.pop(), shared)
    size, _ = specs.unbatched(specs.spec_of(batch))
    if size is None:
        raise SpecError(f"{batch!r} has no leaf to slice")

    def rows_of(leaf: Any) -> Block:
        if isinstance(leaf, Composite):
            return (RaggedRows if isinstance(leaf, RaggedTensor) else Rows)(leaf._rows(), shared)
        return Columns(leaf, size, shared) if type(leaf) is np.ndarray else Rows(list(leaf), shared)

    return from_columns(nests.map_leaves(rows_of, batch), size)


def layout(element: Any, axes: int = 0) -> Any:
    """Equal for elements that stack with no change of shape or dtype, past leading `axes`."""
    if type(element) is np.ndarray:
        return np.ndarray, element.shape[axes:], element.dtype
    if nests.is_nest(element):
        keys = tuple(element) if isinstance(element, dict) else type(element)
        return (keys, *[layout(part, axes) for part in nests.parts_of(element)])
    if isinstance(element, np.ndarray | np.generic | Composite):
        return type(element), element.shape[axes:], element.dtype
    # Stacking would turn a tensor into an array, so it is like no other.
    return object() if is_tensor(element) else object


def alike_runs(block: Block) -> Iterator[Block]:
    """`block` in the longest pieces whose rows are alike."""
    if block.regular:
        yield block
        return
    rows = block.elements()
    kinds = set(map(type, rows))
    if len(kinds) == 1 and kinds <= {bytes, str, *values.SCALARS}:
        yield block
        return
    start = 0
    for _, run in groupby(rows, layout):
        stop = start + sum(1 for _ in run)
        yield block.cut(start, stop)
        start = stop
