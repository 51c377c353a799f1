"""The methods of `Dataset` that change, choose or reorder single elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from headrace._core import values
from headrace._core.errors import ArgumentError
from headrace._core.specs import Spec
from headrace._dataset import lazy
from headrace._dataset.base import dataset_of
from headrace._plan import checks
from headrace._plan.groups import BUFFER_BYTES
from headrace._plan.handle import Handle, node_of
from headrace._plan.random_state import RandomState
from headrace._plan.walks import walk

if TYPE_CHECKING:
    from headrace._dataset import Dataset

Function: TypeAlias = Callable[..., Any]


class Transformations(Handle):
    def apply(
        self, transformation_func: Callable[[Any], Dataset], name: str | None = None
    ) -> Dataset:
        """`transformation_func(self)`, which must be a dataset."""
        result: Dataset = checks.function("transformation_func", transformation_func)(self)
        node_of("the result of transformation_func", result)
        return result

    def map(
        self,
        map_func: Function,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
        *,
        output_signature: Spec = None,
        vectorized: bool = False,
        processes: bool = False,
    ) -> Dataset:
        """`map_func` of each element. A plain tuple is unpacked into its arguments.

        With `vectorized`, it gets many elements stacked on a leading axis, and must treat each row
        on its own. With `processes`, the parallel calls run in worker processes. Results are cast
        to `output_signature`, the spec of one element. `use_unbounded_threadpool` has no effect:
        the threads are never limited by other stages.

        >>> list(hr.Dataset.range(3).map(lambda rows: rows * 2, vectorized=True))
        [np.int64(0), np.int64(2), np.int64(4)]
        """
        if synchronous and (processes or num_parallel_calls is not None):
            raise ArgumentError("synchronous=True rules out num_parallel_calls and processes")
        node = lazy.Map(
            self._node,
            map_func,
            num_parallel_calls,
            deterministic,
            output_signature,
            vectorized,
            processes,
            name=name,
        )
        return dataset_of(node, self)

    def random_map(
        self,
        map_func: Function,
        seed: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
        *,
        output_signature: Spec = None,
        processes: bool = False,
    ) -> Dataset:
        """`map`, with a last argument `rng`: a NumPy `Generator` keyed on seed, epoch and position.

        >>> noisy = hr.Dataset.range(3).random_map(lambda x, rng: x + rng.normal(), seed=0)
        >>> list(noisy.iterator(epoch=1)) == list(noisy.iterator(epoch=1))
        True
        """
        node = lazy.RandomMap(
            self._node,
            map_func,
            num_parallel_calls,
            deterministic,
            output_signature,
            processes=processes,
            random_state=RandomState.of(seed),
            name=name,
        )
        return dataset_of(node, self)

    def scan(
        self,
        initial_state: Any,
        scan_func: Function,
        name: str | None = None,
        *,
        output_signature: Spec = None,
    ) -> Dataset:
        """The outputs of `state, output = scan_func(state, element)`."""
        state = values.convert(initial_state)
        return dataset_of(
            lazy.Scan(self._node, state, scan_func, output_signature, name=name), self
        )

    def decode_text(
        self,
        encoding: str = "utf-8",
        errors: str = "strict",
        name: str | None = None,
        *,
        fields: str | int | Sequence[str | int] | None = None,
    ) -> Dataset:
        """The elements with every string as `str`, or only those under `fields`, which are keys,
        names or indices. `encoding` and `errors` are as for `bytes.decode`.

        >>> list(hr.Dataset.from_tensor_slices({"a": ["x"], "b": ["y"]}).decode_text(fields="a"))
        [{'a': 'x', 'b': b'y'}]
        """
        chosen: Any = fields
        return dataset_of(lazy.DecodeText(self._node, encoding, errors, chosen, name=name), self)

    def enumerate(self, start: int = 0, name: str | None = None) -> Dataset:
        """Pairs `(number, element)`."""
        return dataset_of(lazy.Enumerate(self._node, start, name=name), self)

    def filter(
        self, predicate: Function, name: str | None = None, *, vectorized: bool = False
    ) -> Dataset:
        """The elements for which `predicate` is true. If `vectorized`, it returns a mask."""
        return dataset_of(
            lazy.dropping(lazy.Filter(self._node, predicate, vectorized, name=name)), self
        )

    def take_while(self, predicate: Function, name: str | None = None) -> Dataset:
        """The elements before the first for which `predicate` is false."""
        return dataset_of(lazy.dropping(lazy.TakeWhile(self._node, predicate, name=name)), self)

    def unique(self, name: str | None = None) -> Dataset:
        """The first of each value. All that it has seen is held in memory."""
        return dataset_of(lazy.dropping(lazy.Unique(self._node, name=name)), self)

    def ignore_errors(
        self,
        log_warning: bool = False,
        name: str | None = None,
        *,
        on_error: Callable[[Exception], Any] | None = None,
        within_batch: bool = False,
    ) -> Dataset:
        """Drops the elements that fail. Each error can be logged, or passed to `on_error`.
        With neither, one line is logged at the end of a pass that dropped any.

        >>> dropped = []
        >>> numbers = hr.Dataset.from_tensor_slices(["1", "x"]).map(int)
        >>> list(numbers.ignore_errors(on_error=dropped.append))
        [np.int32(1)]
        >>> len(dropped)
        1

        Directly after `batch`, `within_batch=True` leaves a row that fails out of its batch, which
        is then shorter. The steps stay as they were, so a rank makes only its own rows.

        >>> numbers = hr.Dataset.from_tensor_slices(["1", "x", "3", "4"]).map(int)
        >>> [batch.tolist() for batch in numbers.batch(2).ignore_errors(within_batch=True)]
        [[1], [3, 4]]
        """
        if checks.flag("within_batch", within_batch):
            if not isinstance(batch := self._node, lazy.Batch) or batch.has_gaps:
                raise ArgumentError(
                    "ignore_errors(within_batch=True) must directly follow batch, padded_batch or "
                    f"ragged_batch, and not {batch.where()}. Move it there"
                )
            gaps = lazy.LeaveGaps(batch.source, log_warning, on_error, name=name)
            return dataset_of(replace(batch, source=gaps), self)
        node = lazy.dropping(lazy.IgnoreErrors(self._node, log_warning, on_error, name=name))
        return dataset_of(node, self)

    def take(self, count: int, name: str | None = None) -> Dataset:
        """The first `count` elements, or all for -1."""
        return dataset_of(lazy.require_no_overlap(lazy.Take(self._node, count, name=name)), self)

    def skip(self, count: int, name: str | None = None) -> Dataset:
        """All but the first `count` elements, or none for -1."""
        return dataset_of(lazy.require_no_overlap(lazy.Skip(self._node, count, name=name)), self)

    def repeat(self, count: int | None = None, name: str | None = None) -> Dataset:
        """`count` passes, or endless ones for None or -1. A shuffle before it differs in each."""
        return dataset_of(lazy.Repeat(self._node, count, name=name), self)

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """These elements, then those of `dataset`, which must have the same nest and dtypes."""
        # One stage for a whole chain, which may be longer than Python's stack is deep.
        first = self._node.parts if isinstance(self._node, lazy.Concatenate) else (self._node,)
        node = lazy.Concatenate((*first, node_of("dataset", dataset)), name=name)
        return dataset_of(node, self, dataset)

    def shuffle(
        self,
        buffer_size: int,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> Dataset:
        """Draws each element from a sliding buffer. `hr.UNKNOWN_CARDINALITY` holds all."""
        varies = checks.optional(checks.flag)("reshuffle_each_iteration", reshuffle_each_iteration)
        state = RandomState.of(seed, varies is not False)
        return dataset_of(
            lazy.Shuffle(self._node, buffer_size, random_state=state, name=name), self
        )

    def global_shuffle(
        self, seed: int | None = None, name: str | None = None, *, buffer_bytes: int = BUFFER_BYTES
    ) -> Dataset:
        """All the elements in a new order each epoch. It follows any reader, `load` or `cache`.

        Where any row is cheap to read, this is a full permutation with no buffer. Where rows lie in
        compressed groups or on a store, the groups are permuted, and then the rows across as many
        as fit in `buffer_bytes`. `explain` says which it is.

        >>> sorted(map(int, hr.Dataset.range(5).global_shuffle(seed=1)))
        [0, 1, 2, 3, 4]
        """
        rows, random_state = lazy.unshuffled(self._node), RandomState.of(seed)
        node = lazy.GlobalShuffle(rows, (), buffer_bytes, random_state=random_state, name=name)
        return dataset_of(node, self)

    def shuffle_splits(
        self, seed: int | None = None, name: str | None = None, *, split_bytes: int | None = None
    ) -> Dataset:
        """A file reader's splits in a new order each epoch. Follow it with `shuffle`.

        By default a split is 1/256 of the data, and from 4 KiB to 8 MiB.
        """
        node = lazy.ShuffleSplits(
            self._node, split_bytes, random_state=RandomState.of(seed), name=name
        )
        return dataset_of(node, self)

    def rejection_resample(
        self,
        class_func: Function,
        target_dist: Sequence[float],
        initial_dist: Sequence[float] | None = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Pairs `(class, element)`, with elements dropped so that classes follow `target_dist`."""
        node = lazy.Resample(
            self._node,
            class_func,
            checks.shares("target_dist", target_dist),
            checks.optional(checks.shares)("initial_dist", initial_dist),
            random_state=RandomState.of(seed),
            name=name,
        )
        return dataset_of(lazy.dropping(node), self)

    def shard(self, num_shards: int, index: int, name: str | None = None) -> Dataset:
        """Every `num_shards`th element, from `index` on. `partition` reads less."""
        node = lazy.Shard(self._node, num_shards, index, name=name)
        node.require_disjoint()
        return dataset_of(node, self)

    def partition(self, count: int, index: int, name: str | None = None) -> Dataset:
        """One of `count` disjoint shares, which reads only its own part of the source.

        >>> list(hr.Dataset.range(6).partition(3, 1))
        [np.int64(2), np.int64(3)]
        """
        node = lazy.Partition(self._node, count, index, name=name)
        for stage in set(walk(node.lowered)).difference(walk(self._node)):
            if isinstance(stage, lazy.Shard):
                stage.require_disjoint()
        return dataset_of(node, self)

    def split(
        self,
        fractions: Sequence[float],
        seed: int = 0,
        key: Function | None = None,
        name: str | None = None,
    ) -> tuple[Dataset, ...]:
        """Random parts that are disjoint in every epoch. Elements with one `key` stay together.

        >>> train, validation = hr.Dataset.range(100).split([0.8, 0.2])
        >>> len(train), len(validation)
        (80, 20)
        """
        parts = checks.shares("fractions", fractions)
        nodes = [
            lazy.Split(self._node, parts, at, seed, key, name=name) for at in range(len(parts))
        ]
        if key is None:
            lazy.require_seeded(self._node, "split")
        return tuple(dataset_of(node, self) for node in nodes)

    def prefetch(self, buffer_size: int | None, name: str | None = None) -> Dataset:
        """Reads up to `buffer_size` elements ahead on a thread. None or `hr.AUTOTUNE` picks it."""
        size = checks.AUTOTUNE if buffer_size is None else buffer_size
        return dataset_of(lazy.Prefetch(self._node, size, name=name), self)
