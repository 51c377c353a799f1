"""The methods of `Dataset` that change, choose or reorder single elements."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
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
        """Returns `transformation_func(self)`, which must be a dataset."""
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
        """Calls `map_func` on each element. A plain tuple is unpacked into its arguments.

        - `num_parallel_calls`: the number of threads, or `hr.AUTOTUNE`. Without it, the function
          runs in the iterating thread, and only for the elements that are asked for.
        - `vectorized`: the function gets many elements stacked on a leading axis, and must treat
          each row independently.
        - `processes`: the calls run in worker processes, by default one per core. In each pass,
          each worker reseeds the global random generators and its copies of the function's.
        - `deterministic`: if false, parallel results come as they finish, and the dataset cannot be
          resumed.
        - `output_signature`: the spec of one result, to which the results are cast. Without it, the
          spec is guessed from the first eight elements that do not fail. A size that they all share
          counts as fixed, unless it follows an unknown input size such as the batch size.
        - `synchronous` and `use_unbounded_threadpool` are tf.data's. The first rules out
          `num_parallel_calls`, and the second has no effect.

        The function reads its variables when it runs. But if the same code is added again with
        another value of a variable, as in a loop, each stage keeps the value that it was added
        with. An object that is changed in place is still shared by all of them.

        Inside the function, a string from the element equals its text, so `row["part"] == "test"`
        works, also after `split`, `strip` or a slice. It is then a subclass of `bytes`. In your own
        loop, in the results of `re` and NumPy, and as a non-ASCII key into a table that only a call
        reveals, `bytes` is plain. Use `decode_text` to get `str` everywhere.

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
        """Like `map`, but `map_func` gets a last argument `rng`, which is a NumPy `Generator`.

        Its draws depend only on `seed`, the epoch and the element's position, so they are the same
        after resuming and with any number of threads. `num_parallel_calls`, `deterministic`,
        `output_signature` and `processes` work as in `map`.

        Stages with the same seed still draw independently: in a chain, on each rank, in each
        partition, shard or lane, and in each input of `interleave`, `flat_map`, `concatenate` or a
        mixture. Only the branches of a `zip` share their draws. A partition made inside `flat_map`
        does not change the draws of the stages after it.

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
        """The outputs of `state, output = scan_func(state, element)`, starting from
        `initial_state`.

        The outputs are cast to `output_signature`. A state made of arrays, numbers and strings is
        saved bit for bit in the iterator's state, if it fits (see `DatasetIterator.state_dict`).
        Otherwise resuming runs the function again, from where the state last fitted or from the
        start.
        """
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
        """Turns the `bytes` in each element into `str`.

        `fields` limits that to some keys, names or indices. `encoding` and `errors` work as in
        `bytes.decode`.

        >>> list(hr.Dataset.from_tensor_slices({"a": ["x"], "b": ["y"]}).decode_text(fields="a"))
        [{'a': 'x', 'b': b'y'}]
        """
        chosen: Any = fields
        return dataset_of(lazy.DecodeText(self._node, encoding, errors, chosen, name=name), self)

    def parse_example(
        self,
        features: Mapping[str, Any],
        num_parallel_calls: int | None = checks.AUTOTUNE,
        name: str | None = None,
    ) -> Dataset:
        """`hr.parse_example` of each record, or of each batch of records, on `num_parallel_calls`
        threads.

        If all `features` are `FixedLenFeature`s, put it before `batch`: records are then parsed
        where they lie, with no Python object for each, and a bad record fails alone. With any other
        feature, put it after `batch`.

        >>> records = hr.Dataset.from_tensor_slices([hr.encode_example({"n": n}) for n in (3, 4)])
        >>> list(records.parse_example({"n": hr.FixedLenFeature([], np.int64)}).batch(2))
        [{'n': array([3, 4])}]
        """
        named = lazy.named_features(features)
        return dataset_of(lazy.ParseExample(self._node, named, num_parallel_calls, name=name), self)

    def enumerate(self, start: int = 0, name: str | None = None) -> Dataset:
        """Pairs `(number, element)`, numbered from `start`."""
        return dataset_of(lazy.Enumerate(self._node, start, name=name), self)

    def filter(
        self, predicate: Function, name: str | None = None, *, vectorized: bool = False
    ) -> Dataset:
        """The elements for which `predicate` is true. A result of `None` is an error.

        With `vectorized`, the predicate gets many elements stacked together, and returns a mask.
        """
        return dataset_of(
            lazy.dropping(lazy.Filter(self._node, predicate, vectorized, name=name)), self
        )

    def take_while(self, predicate: Function, name: str | None = None) -> Dataset:
        """The elements before the first for which `predicate` is false."""
        return dataset_of(lazy.dropping(lazy.TakeWhile(self._node, predicate, name=name)), self)

    def unique(self, name: str | None = None) -> Dataset:
        """The first occurrence of each value. Every value seen so far is held in memory."""
        return dataset_of(lazy.dropping(lazy.Unique(self._node, name=name)), self)

    def ignore_errors(
        self,
        log_warning: bool = False,
        name: str | None = None,
        *,
        on_error: Callable[[Exception], Any] | None = None,
        within_batch: bool = False,
    ) -> Dataset:
        """Drops the elements that fail. It never drops a `StoreError` or a `WorkerError`.

        Each error is passed to `on_error`, or logged if `log_warning` is true. With neither, the
        logger `headrace` gets the count and the first cause at the end of the pass. It may come
        after `batch` or `shuffle`, where a bad element is still the only one lost.

        >>> dropped = []
        >>> numbers = hr.Dataset.from_tensor_slices(["1", "x"]).map(int)
        >>> list(numbers.ignore_errors(on_error=dropped.append))
        [np.int32(1)]
        >>> len(dropped)
        1

        Directly after `batch`, `within_batch=True` leaves a row that fails out of its batch, which
        is then shorter. The steps stay as they were, so a rank makes only its own rows. It may also
        follow `padded_batch` or `ragged_batch`. A rank's slice with no good row still has to be a
        step, so it holds the dataset's first good row, which the mask of `pad=True` leaves out. An
        unreadable file counts as one row, and a batch that fails as a whole still raises.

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
        """`count` passes, or endless passes for None or -1. A shuffle before it differs in each."""
        return dataset_of(lazy.Repeat(self._node, count, name=name), self)

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """These elements, then those of `dataset`, which needs the same structure and dtypes."""
        first, part = self._node, node_of("dataset", dataset)
        if isinstance(first, lazy.Concatenate):
            return dataset_of(first.extended(part, name), self, dataset)
        return dataset_of(lazy.Concatenate((first, part), name=name), self, dataset)

    def shuffle(
        self,
        buffer_size: int,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> Dataset:
        """Draws each element at random from a sliding buffer of `buffer_size` elements.

        A size of `hr.UNKNOWN_CARDINALITY` holds them all. The order follows from `seed`, and is new
        in each epoch unless `reshuffle_each_iteration` is false. A seeded shuffle that is built
        inside `flat_map` or `interleave` has the same order for every input.

        `take(n)` and `skip(n)` of one reshuffled dataset would overlap, so the second is refused:
        use `split`. After `repeat` they only count steps, and are allowed.
        """
        varies = checks.optional(checks.flag)("reshuffle_each_iteration", reshuffle_each_iteration)
        state = RandomState.of(seed, varies is not False)
        return dataset_of(
            lazy.Shuffle(self._node, buffer_size, random_state=state, name=name), self
        )

    def global_shuffle(
        self, seed: int | None = None, name: str | None = None, *, buffer_bytes: int = BUFFER_BYTES
    ) -> Dataset:
        """Every element once, in an order that follows from `seed` and is new in each epoch.

        It can follow any reader, `from_source`, `load`, `cache` or `snapshot`. Between them may
        stand `map`, `random_map`, `enumerate`, `take`, `skip`, `shard`, `partition`, `zip`,
        `concatenate`, and `split` without a key. A pipe, a generator or a `filter` needs a
        `cache()` first, which is filled before the first row comes. An earlier `map` runs in the
        shuffled order, and an earlier `shuffle` is left out. A bad record raises its usual error in
        its shuffled place, and `len` counts it. `explain` shows which of these two methods is used.

        **A full permutation**, with no buffer, is used where single rows are cheap to read: in
        memory, class folders, and uncompressed local files. That takes about one read per record,
        which suits an SSD or the page cache.

        **A shuffle by groups** is used for Parquet, CarbonData, saves, cache files, compressed
        files and URLs. A group is a row group, a compressed file or chunk, or a byte range on a
        store. The groups are permuted and cut into windows of `buffer_bytes`, and the rows of each
        window are permuted, so an epoch reads each group about once. Data that fits in one window
        is permuted in full.

        - A window that holds fewer than two groups causes a warning. For sorted data, raise
          `buffer_bytes`, or `save` the data, which makes small groups.
        - Memory use is about twice `buffer_bytes`, and up to four times for text, in each lane.
        - Resuming reads the rest of one window, and needs the same `buffer_bytes`.
        - Every rank reads all groups. To divide them, put `partition` and this call inside
          `from_lanes`. A lane then has the same rows in every epoch.
        - Files that do not state their length are read once to count their rows, and the counts are
          cached. Each row of an unreadable group is an error.
        - Inputs of `zip` with different groups would get different orders, which is refused.
          Shuffle after `zip`.

        **The offset index** records where each record of an uncompressed local file of lines,
        tables, CSV or TFRecord starts. The first iteration, `len` or `to_torch` builds it in one
        pass, and stores it in `~/.cache/headrace/offsets`. `HEADRACE_CACHE` replaces
        `~/.cache/headrace`, and `XDG_CACHE_HOME` replaces `~/.cache`. If that folder cannot be
        written, the index stays in memory.

        - A record takes 1.2 bytes if none is longer than 255 bytes, 2.5 up to 64 KiB, 4.9 up to 4
          GiB, and 10.7 beyond. An index of over 32 MiB stays on disk, and costs another read per
          record.
        - When processes start together, one builds it and the others wait.
        - It is rebuilt if a file's size, inode or times differ, or if it is damaged or in an older
          format. A newer format raises `FormatError`, so that two releases do not keep replacing
          each other's.
        - The folder may be deleted at any time. Building an index removes those unused for 30 days.

        >>> sorted(map(int, hr.Dataset.range(5).global_shuffle(seed=1)))
        [0, 1, 2, 3, 4]
        """
        rows, random_state = lazy.unshuffled(self._node), RandomState.of(seed)
        node = lazy.GlobalShuffle(rows, (), buffer_bytes, random_state=random_state, name=name)
        return dataset_of(node, self)

    def shuffle_splits(
        self, seed: int | None = None, name: str | None = None, *, split_bytes: int | None = None
    ) -> Dataset:
        """Reads a file reader's splits in an order that follows from `seed` and the epoch.

        A split is a byte range of `split_bytes`: by default 1/256 of the data, and between 4 KiB
        and 8 MiB. In Parquet it is always a row group, and a compressed or TFRecord file is one
        split. Call it directly after the reader or its `partition`, and follow it with `shuffle`.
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
        """Pairs `(class, element)`, thinned at random by `seed` so that classes follow
        `target_dist`.

        `class_func` returns an element's class. `initial_dist` is the distribution of the input,
        which is estimated from running counts if you leave it out.
        """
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
        """Every `num_shards`th element, from `index` on. It reads everything, unlike `partition`.

        Without a seed, each process would shuffle differently and the shards would overlap. So
        `shard` is moved before an unseeded shuffle if only stages such as `map` stand between them,
        and is refused otherwise. It is also refused after `deterministic=False`.
        """
        node = lazy.Shard(self._node, num_shards, index, name=name)
        node.require_disjoint()
        return dataset_of(node, self)

    def partition(self, count: int, index: int, name: str | None = None) -> Dataset:
        """Part `index` of `count` disjoint parts. It reads only its own bytes or files.

        The partition is applied at the source, past stages such as `map`, `filter`, `shuffle`,
        `batch` and `repeat`. So the parts hold each row once, but differ in length and form their
        own batches. A compressed or TFRecord file goes to one part whole, so a part may be empty.
        `JsonDataset` and the array readers instead let several parts read such a file and divide
        its rows.

        After a stage that it cannot pass, such as `take` or `zip`, it works like `shard`, and is
        refused if the order changes between epochs.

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
        """A tuple of random parts in the proportions `fractions`, disjoint in every epoch.

        `seed` chooses the parts. They go by position, so `split` must come before any reshuffling,
        `repeat` or `deterministic=False`, also one inside `flat_map` or `interleave`, and a fixed
        order before it needs a seed. The sizes are exact if the length is known. Each part reads
        the whole input, unless `global_shuffle` follows, which holds 1 to 3 bytes per row.

        With `key`, a function of the element, elements with the same key stay together, the sizes
        are approximate, and `split` may come anywhere. A part can be split again by the same key.
        If the first split is hidden, as behind `save`, the second asks for another seed.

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
        """Runs the stages before it on a thread, up to `buffer_size` elements ahead.

        None or `hr.AUTOTUNE` picks the size. Whatever the size, it pauses once it holds 128 MiB.
        """
        size = checks.AUTOTUNE if buffer_size is None else buffer_size
        return dataset_of(lazy.Prefetch(self._node, size, name=name), self)
