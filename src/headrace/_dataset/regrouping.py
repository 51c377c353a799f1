"""The methods of `Dataset` that join or cut elements: batches, windows and ranks' slices."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._dataset import lazy
from headrace._dataset.base import dataset_of
from headrace._dataset.transformations import Function
from headrace._plan import checks
from headrace._plan.handle import Handle, node_of

if TYPE_CHECKING:
    from headrace._dataset import Dataset
    from headrace._ops.batch import Batching
    from headrace._schema.ngram import NGram


class Regrouping(Handle):
    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Consecutive elements stacked on a new leading axis.

        A batch is a slice of a block, so `num_parallel_calls` and `deterministic` have no effect.
        """
        checks.parallelism("num_parallel_calls", num_parallel_calls)
        checks.optional(checks.flag)("deterministic", deterministic)
        return _batched(lazy.Batch(self._node, batch_size, drop_remainder, name=name), self)

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        name: str | None = None,
        *,
        pad_to_multiple_of: int | None = None,
    ) -> Dataset:
        """`batch`, with each axis padded at its end. A size of None is the batch's longest,
        rounded up to `pad_to_multiple_of`. `padding_values` may name only some keys of a dict.

        >>> next(iter(hr.Dataset.range(1, 3).map(np.arange).padded_batch(2, padding_values=-1)))
        array([[ 0, -1],
               [ 0,  1]])
        """
        node = lazy.PaddedBatch(
            self._node,
            batch_size,
            drop_remainder,
            padded_shapes,
            padding_values,
            pad_to_multiple_of=pad_to_multiple_of,
            name=name,
        )
        return _batched(node, self)

    def ragged_batch(
        self, batch_size: int, drop_remainder: bool = False, name: str | None = None
    ) -> Dataset:
        """`batch`, with a `RaggedTensor` for each array whose spec has an open size.

        >>> next(iter(hr.Dataset.range(3).map(np.arange).ragged_batch(3))).to_list()
        [[], [0], [0, 1]]
        """
        node = lazy.RaggedBatch(self._node, batch_size, drop_remainder, name=name)
        return _batched(node, self)

    def sparse_batch(self, batch_size: int, row_shape: Any, name: str | None = None) -> Dataset:
        """Arrays of several shapes as one `SparseTensor` that stores all their cells."""
        return dataset_of(lazy.SparseBatch(self._node, batch_size, row_shape, name=name), self)

    def unbatch(self, name: str | None = None) -> Dataset:
        """The slices of each element along its leading axis."""
        return dataset_of(lazy.Unbatch(self._node, name=name), self)

    def rebatch(
        self, batch_size: int | Sequence[int], drop_remainder: bool = False, name: str | None = None
    ) -> Dataset:
        """`unbatch`, then `batch`. A list of sizes is used in a cycle."""
        sizes: Any = batch_size
        return _batched(lazy.Rebatch(self._node, sizes, drop_remainder, name=name), self)

    def window(
        self,
        size: int,
        shift: int | None = None,
        stride: int = 1,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Windows of the input, each a dataset, or a nest of datasets.

        >>> windows = hr.Dataset.range(4).window(3, shift=1, drop_remainder=True)
        >>> list(windows.flat_map(lambda window: window.batch(3)))
        [array([0, 1, 2]), array([1, 2, 3])]
        """
        shift = size if shift is None else shift
        return dataset_of(
            lazy.Window(self._node, size, shift, stride, drop_remainder, name=name), self
        )

    def ngram(self, ngram: NGram, name: str | None = None) -> Dataset:
        """Windows of consecutive dicts or namedtuples, each as `{offset: row}`. See `hr.NGram`."""
        if not isinstance(ngram, lazy.NGram):
            raise ArgumentTypeError(f"ngram must be an hr.NGram, not {type(ngram).__name__}")
        return dataset_of(lazy.NGrams.of(self._node, ngram, name), self)

    def flat_map(self, map_func: Function, name: str | None = None) -> Dataset:
        """The elements of the dataset that `map_func` makes of each element, one after another."""
        return dataset_of(lazy.FlatMap(self._node, map_func, name=name), self)

    def interleave(
        self,
        map_func: Function,
        cycle_length: int | None = None,
        block_length: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """As `flat_map`, but takes `block_length` (1) elements in turn from `cycle_length` (8)."""
        cycle = checks.parallelism("cycle_length", cycle_length)
        node = lazy.Interleave(
            self._node,
            map_func,
            lazy.DEFAULT_CYCLE if cycle is None or cycle == checks.AUTOTUNE else cycle,
            1 if block_length is None else block_length,
            num_parallel_calls,
            deterministic,
            name=name,
        )
        return dataset_of(node, self)

    def group_by_window(
        self,
        key_func: Function,
        reduce_func: Function,
        window_size: int | None = None,
        window_size_func: Function | None = None,
        name: str | None = None,
    ) -> Dataset:
        """The elements of `reduce_func(key, window)`, for windows of elements with one key."""
        groups = lazy.Groups(self._node, key_func, window_size, window_size_func, name=name)
        return dataset_of(lazy.FlatMap(groups, checks.function("reduce_func", reduce_func)), self)

    def bucket_by_sequence_length(
        self,
        element_length_func: Function,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int] | None = None,
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: str | None = None,
        *,
        max_tokens: int | None = None,
        batch_size_multiple: int = 1,
        pad_to_multiple_of: int | None = None,
    ) -> Dataset:
        """Padded batches of elements of like length. A length on a boundary goes above it.

        With `max_tokens`, a batch's rows times its padded length never exceed that. Each bucket
        gets the largest batch size that fits and is a multiple of `batch_size_multiple`, which
        `for_rank` needs to be a multiple of the world size.

        >>> rows = hr.Dataset.range(1, 7).map(np.arange)
        >>> [batch.shape for batch in rows.bucket_by_sequence_length(len, [4], max_tokens=12)]
        [(2, 5), (3, 3), (1, 6)]
        """
        multiple = checks.positive("batch_size_multiple", batch_size_multiple)
        if max_tokens is None and bucket_batch_sizes is None:
            raise ArgumentError("give bucket_batch_sizes or max_tokens")
        if max_tokens is None and multiple > 1:
            raise ArgumentError("batch_size_multiple is for max_tokens, so leave it out")
        boundaries = checks.each(checks.whole)("bucket_boundaries", bucket_boundaries)
        sizes: Any = bucket_batch_sizes
        if sizes is None:
            sizes = [checks.positive("max_tokens", max_tokens)] * (len(boundaries) + 1)
        node = lazy.Buckets(
            self._node,
            element_length_func,
            boundaries,
            sizes,
            padded_shapes,
            padding_values,
            pad_to_bucket_boundary,
            no_padding,
            drop_remainder,
            max_tokens,
            pad_to_multiple_of,
            name=name,
        )
        return dataset_of(lazy.within_tokens(node, multiple) if max_tokens else node, self)

    def for_rank(
        self,
        rank: int,
        world_size: int,
        pad: bool = False,
        name: str | None = None,
        *,
        same_shapes: bool = False,
    ) -> Dataset:
        """This rank's slice of every global batch. All ranks take equally many steps.

        The slices of a short batch differ by one row, and it is dropped only if it has fewer rows
        than there are ranks. With `pad` it is filled, and each element is `(batch, mask)`. A `map`
        between `batch` and this runs on whole batches, so put one that is costly after this.

        `padded_batch` pads each slice to its own longest row. With `same_shapes` it is the global
        batch's longest, for which every rank makes all the rows.

        >>> list(hr.Dataset.range(7).batch(4).for_rank(1, 2))
        [array([2, 3]), array([6])]
        >>> list(hr.Dataset.range(3).batch(4).for_rank(1, 2, pad=True))
        [(array([2, 2]), array([ True, False]))]
        """
        node = lazy.ForRank(self._node, rank, world_size, pad, same_shapes, name=name)
        node.require_own_lanes()
        if note := node.warning():
            warnings.warn(f"for_rank {note}", stacklevel=2)
        return dataset_of(node, self)

    @staticmethod
    def from_lanes(
        count: int, make_lane: Callable[[int], Dataset], name: str | None = None
    ) -> Dataset:
        """Global batches, each joined from a batch of every `make_lane(index)`, until all end.

        After `for_rank`, a rank runs only its own lanes.

        >>> rows = hr.Dataset.range(8)
        >>> list(hr.Dataset.from_lanes(2, lambda index: rows.partition(2, index).batch(2)))
        [array([0, 1, 4, 5]), array([2, 3, 6, 7])]
        """
        checks.function("make_lane", make_lane)
        inputs = [make_lane(index) for index in range(checks.positive("count", count))]
        lanes = tuple(node_of("what make_lane returns", lane) for lane in inputs)
        node = lazy.Lanes(lanes, name=name)
        node.require_even()
        return dataset_of(node, *inputs)


def _batched(node: Batching, source: Handle) -> Dataset:
    return dataset_of(lazy.regrouped(node) if lazy.ranked(node) else node, source)
