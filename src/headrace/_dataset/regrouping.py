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
        """Stacks each `batch_size` consecutive elements on a new leading axis.

        `drop_remainder` leaves out a short last batch. `num_parallel_calls` and `deterministic`
        have no effect.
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
        """Like `batch` with `batch_size` and `drop_remainder`, but pads each axis at its end.

        - `padded_shapes`: the shape of a padded row. A size of None is the longest in the batch.
        - `padding_values`: 0 or the empty string by default. A dict may name only some keys.
        - `pad_to_multiple_of`: rounds up the sizes that `padded_shapes`, or else the spec, leaves
          open, and those that differ within a batch. If the spec has no open size, it rounds up
          each array's first.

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
        """Like `batch` with `batch_size` and `drop_remainder`, but keeps rows of different
        lengths.

        An array becomes a `RaggedTensor`, ragged up to the last axis that is None in its spec.
        After a function with no `output_signature`, the first few elements show which sizes vary,
        and if none does, all axes are ragged. A generator is not sampled, so its undeclared axes
        are all ragged.

        >>> next(iter(hr.Dataset.range(3).map(np.arange).ragged_batch(3))).to_list()
        [[], [0], [0, 1]]
        """
        node = lazy.RaggedBatch(self._node, batch_size, drop_remainder, name=name)
        return _batched(node, self)

    def sparse_batch(self, batch_size: int, row_shape: Any, name: str | None = None) -> Dataset:
        """Joins each `batch_size` arrays into a `SparseTensor`, whose rows have `row_shape`."""
        return dataset_of(lazy.SparseBatch(self._node, batch_size, row_shape, name=name), self)

    def unbatch(self, name: str | None = None) -> Dataset:
        """The slices of each element along its leading axis."""
        return dataset_of(lazy.Unbatch(self._node, name=name), self)

    def rebatch(
        self, batch_size: int | Sequence[int], drop_remainder: bool = False, name: str | None = None
    ) -> Dataset:
        """`unbatch`, then `batch` with `batch_size` and `drop_remainder`. A list of sizes is
        cycled.
        """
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
        """Windows of `size` elements, each a dataset, or a tuple or dict of datasets.

        A window starts every `shift` elements, by default `size`, and takes every `stride`th
        element. `drop_remainder` leaves out the short windows at the end.

        >>> windows = hr.Dataset.range(4).window(3, shift=1, drop_remainder=True)
        >>> list(windows.flat_map(lambda window: window.batch(3)))
        [array([0, 1, 2]), array([1, 2, 3])]
        """
        shift = size if shift is None else shift
        return dataset_of(
            lazy.Window(self._node, size, shift, stride, drop_remainder, name=name), self
        )

    def ngram(self, ngram: NGram, name: str | None = None) -> Dataset:
        """The windows that `ngram`, an `hr.NGram`, describes. Each is a dict `{offset: row}`.

        The rows must be dicts or namedtuples. Windows cross files and row groups, so if each file
        is its own series, call this inside `flat_map`. Put `shuffle`, `shard` and `partition` after
        it, because before it they change which rows are consecutive.

        A timestamp that falls raises a `SpecError` that is also a `NotImplementedError`, and a new
        series begins at that row. One that is NaN, NaT, None or of another type is an error too. A
        new series begins after such a row, and after one that failed in an earlier stage, unless
        `ignore_errors` comes before this stage.
        """
        if not isinstance(ngram, lazy.NGram):
            raise ArgumentTypeError(f"ngram must be an hr.NGram, not {type(ngram).__name__}")
        return dataset_of(lazy.NGrams.of(self._node, ngram, name), self)

    def flat_map(self, map_func: Function, name: str | None = None) -> Dataset:
        """The elements of the datasets that `map_func` makes of each element, one after another.

        A random stage that the function builds has its own draws for each element. A dataset from
        outside the function is in a different epoch for each element.
        """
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
        """Like `flat_map`, but alternates between several of the datasets that `map_func` makes.

        It takes `block_length` elements (default 1) from each of `cycle_length` datasets (default
        8) in turn. `num_parallel_calls` reads them on threads. If `deterministic` is false,
        elements come as they are ready, and the dataset cannot be resumed.
        """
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
        """The elements of `reduce_func(key, window)`, for windows of elements with the same key.

        `key_func` returns an element's key, an integer or a string. A window is a dataset of up to
        `window_size` elements, or of `window_size_func(key)`.
        """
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
        """Padded batches of elements that have a similar length by `element_length_func`.

        - `bucket_boundaries`: ascending lengths. A length on a boundary goes to the bucket above.
        - `bucket_batch_sizes`: a batch size for each bucket, so one more than there are boundaries.
        - `max_tokens`: the most that a batch's rows times its padded length may be. Each bucket
          gets the largest batch size that fits, up to any in `bucket_batch_sizes`, and the last
          bucket is divided at each doubling of the length. An element that cannot fit is an error.
        - `batch_size_multiple`: what those sizes must be multiples of. For `for_rank`, make it a
          multiple of every world size that you will use.
        - `pad_to_bucket_boundary` pads to the boundary minus 1, and `no_padding` does not pad.
        - `padded_shapes`, `padding_values`, `pad_to_multiple_of` and `drop_remainder` work as in
          `padded_batch`.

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
        """The contiguous slice of every global batch that belongs to `rank` of `world_size`.

        All ranks take the same number of steps. The world size must divide the batch size, and
        every random stage before this needs a seed. A pipe and `deterministic=False` are refused.
        Name each epoch with `iterator(epoch=n)`: after a pass that was left early, an unnamed one
        is an error, because the ranks might disagree about the epoch. See docs/many-machines.md.

        **The last batch.** Its slices differ by at most one row, and it is dropped only if it has
        fewer rows than there are ranks. `take` and `skip` count it either way. With `pad`, every
        slice is filled up by repeating a real row, and each element is `(batch, mask)`.

        **Shapes.** `padded_batch` pads each slice to its own longest row. With `same_shapes` it
        pads to the longest of the global batch, for which every rank makes all the rows. `to_jax`
        across processes and `to_keras` under a distribution turn that on. A state holds either way.

        **Stages before it.** `take`, `skip`, `repeat` and `prefetch` cost nothing after `batch`. A
        `map` there sees the whole batch, so every rank makes all the rows. The same goes for
        `random_map`, `filter` or `shuffle` there, and for `bucket_by_sequence_length`, which cause
        a warning. A `random_map` before `batch` gives a row the same draws at any world size.

        **Stages after it.** `filter` and `ignore_errors` would put the ranks out of step, and are
        refused, as is a `rebatch` where one row could add a step. Any rank's state serves for all
        after `map`, `random_map`, `prefetch`, `take`, `skip`, `repeat` and `enumerate`, and it
        still loads if a `map` moves from before this stage to after it. After a stage such as
        `unbatch`, a rank resumes only from its own state.

        **Errors.** A row that fails raises on its rank, in place of that step's slice, and the next
        step matches the other ranks' again. An unreadable record among those that `skip` leaves out
        may end the pass, and every `next` then raises its error.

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
        """Global batches, each joined from one batch of `make_lane(index)` for `count` indices.

        After `for_rank`, a rank runs only its own lanes. The world size must divide `count`, and
        resuming at another world size needs the list of all ranks' states from one step. A `map`
        belongs inside the lanes or after `for_rank`.

        - A rank cannot see another rank's lane end. So lanes need a known length, `repeat()`, or a
          `take(steps)` before `for_rank`. Otherwise each rank runs all lanes, and warns. Under
          `take`, a lane that ends early is an error, or is masked with `pad=True`.
        - When a finite lane ends, the longer ones fill its place, so no row is lost. With
          `pad=True`, padding does. The last step is dropped if it has fewer rows than there are
          ranks, or if it is short and every lane has `drop_remainder=True`. Beside endless lanes,
          the first lane to end ends them all. A lane's short batch makes its rank's slice short.
        - Compressed and TFRecord files go to a lane whole, if the smallest lane then has at least
          80% of the bytes of the largest. Otherwise several lanes read the same files and divide
          their records. That needs lane `i` to be `partition(count, i)` of a reader that was given
          the file names.
        - `list_files` is divided by path. Repeated lanes refuse a list that would give some of them
          one file and others two or none.
        - The lanes' batches must have the same shape past the first axis, so give `padded_batch`
          every size.
        - Build the reader and random stages outside `make_lane`. The lanes then share one file
          listing, and a state holds each seed once.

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
