"""The methods of `Dataset` that lead into a framework, which each imports only when called."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from headrace._plan.handle import Handle

if TYPE_CHECKING:
    from headrace._dataset import Dataset


class Bridging(Handle):
    def to_tensorflow(self) -> Any:
        """A `tf.data.Dataset` with the same elements, static shapes and cardinality.

        Each pass is the next epoch, also under TensorFlow's `repeat`. Batch and shuffle before this
        call, where it is faster. Small elements cross in blocks, so your functions may run about 10
        ms ahead. The types are those of `headrace.bridges.tensorflow.sanitize`. If later elements
        differ from the first few, declare the spec with `output_signature`.

        - The dataset calls into this process, so it cannot go into a SavedModel or a
          `tf.train.Checkpoint`. To resume, iterate in headrace, or use `distribute`.
        - It works in graph mode, and a `tf.function` that takes it is traced once per spec. A
          headrace dataset that is passed to a `tf.function` is converted on each call, which takes
          milliseconds. Passing a headrace iterator is refused, as is a loop over a captured dataset
          that reshuffles.
        - An element's error arrives in order, as a `tf.errors.OpError` with the whole message, and
          the iterator can continue. A pass that errors left shorter than its cardinality ends with
          one more error. Call headrace's `ignore_errors` first to avoid both.
        - TensorFlow hides the pipeline from the garbage collector. If an object holds the result
          and one of its methods is in the pipeline, delete that attribute to free both.
        """
        from headrace.bridges.tensorflow._passes import to_tensorflow

        return to_tensorflow(self)

    def __tf_tracing_type__(self, context: Any) -> Any:
        from headrace.bridges.tensorflow._passes import ArgumentSpec

        return ArgumentSpec(self.to_tensorflow().element_spec)

    @staticmethod
    def from_tensorflow(tf_dataset: Any) -> Dataset:
        """The elements of `tf_dataset`, a `tf.data.Dataset`, as NumPy values.

        It needs eager execution, and takes dense, sparse and ragged tensors. Errors keep their
        type.

        It resumes by replay, if the graph shows that a second pass repeats the first. Otherwise
        `state_dict` raises and names the op: a random one, an unseeded or changing shuffle, Python
        code, a variable, or `deterministic=False`. So shuffle in headrace. A state notices a change
        to a local file that the graph names, but not to a URL or a computed path. The dataset
        cannot be pickled or stored as JSON, and another call does not find its `snapshot`.
        """
        from headrace.bridges.tensorflow._source import from_tensorflow

        return from_tensorflow(tf_dataset)

    def to_keras(self) -> Any:
        """An input for `model.fit`, `evaluate` and `predict`, on any backend of Keras 3.12 or
        later.

        Elements must be batches: `x`, `(x, y)` or `(x, y, sample_weight)`, where `x` may be a dict.
        `class_weight` works, and `fit(shuffle=...)` has no effect.

        **Epochs.** Epoch n of `fit` is epoch n of the dataset and of `validation_data`, also with
        `initial_epoch`. A second `fit` from epoch 0 continues with new epochs, and `evaluate` and
        `predict` read the next one. An epoch is a whole pass, even of unknown length. An endless
        dataset needs `steps_per_epoch`, with which each epoch continues where the last stopped. If
        a pass ends first, that epoch is short and warns. Keras rounds that number up to a multiple
        of `steps_per_execution`.

        **Resuming.** With `BackupAndRestore`, a restarted job continues at the batch after its last
        backup. The position is a count of batches, so nothing checks that the pipeline and files
        are the same. A source with random access skips to it. A stream is read again from the start
        of the epoch, or of the fit with `steps_per_epoch`.

        - Seeds that were drawn are kept in `headrace.json` in the backup folder. `initial_epoch`
          has no such file, so it needs explicit seeds.
        - The metrics of a resumed epoch cover only its remaining steps. After a backup at an
          epoch's last step, its validation and `on_epoch_end` do not run again.
        - Keras saves the weights and then the position, so a kill between the two repeats the steps
          since the previous backup. It does not save the random state of layers such as `Dropout`.

        **Several processes.** End the pipeline with `for_rank`, and a backup resumes at any world
        size. Give each rank its own backup folder, and a new rank a copy of any other's. Under
        `auto_shard_dataset`, an unsplit pipeline is divided by whole batches, which resumes only at
        the same world size and does not work in Keras 3.12. `evaluate` and `predict` leave passes
        unfinished without that counting as an error, so run them on all ranks or none.

        **Types.** The TensorFlow backend gets those of `to_tensorflow`. The others get sparse
        tensors as dense ones, and refuse ragged tensors, strings and dates. Where the backend
        narrows 64 bits to 32, a value that would overflow raises `SpecError`.

        Keras does not tell an input its epoch, so the first call wraps its private
        `EpochIterator.__init__` and `CallbackList.on_train_begin`. Other inputs are unaffected, and
        `fit` raises if a later Keras stops calling either.
        """
        from headrace.bridges._keras import KerasDataset

        return KerasDataset(self)

    def to_torch(self, replicated: bool = False) -> Any:
        """An `IterableDataset` of tensors, to iterate or to put in `DataLoader(batch_size=None)`.

        For a trainer or several ranks, prefer `to_dataloader`. This does not split by rank, so with
        several ranks the dataset needs its own `for_rank`, `shard` or `partition`, unless
        `replicated` says that every rank should read all of it.

        **Values.** Numeric arrays become tensors on the same memory, or copies if they are
        read-only, reversed, unaligned or byte-swapped. Writing to one never changes a source or
        cache. int32 becomes int64, which losses need. Dates and durations become int64 nanoseconds,
        with NaT as the lowest value. A `SparseTensor` becomes an uncoalesced COO tensor, and a
        `RaggedTensor` with one ragged axis a jagged nested tensor. Arrays of strings or objects
        become lists, an `Optional` its value or None, and `bytes`, `str`, `Decimal`, `date` and
        None stay as they are. A nested dataset or a dtype that PyTorch lacks raises `SpecError`.

        **Epochs.** Each pass is the next epoch, starting with the one that `iter` would have given.
        After `set_epoch(n)`, every pass is epoch n, also in persistent workers.

        **Workers.** Worker `w` of `W` gives batches `w`, `w + W` and so on, so the order is the
        same for any `W`. The workers divide the cores among their threads, unless
        `HEADRACE_THREADS` is set. With the `DataLoader`'s own `batch_size`, each element still
        comes once, but the batches depend on `W`.

        - Arrays, ranges and class folders read only the worker's rows. `map`, `random_map`, the
          batching stages, `prefetch`, `take`, `skip`, `repeat`, `concatenate`, `enumerate`, `zip`
          and `partition` handle only those. So do `unbatch` and `rebatch` where they undo a
          `batch`.
        - `shuffle`, `shard` and `split` see every row, but the maps just before them are moved
          after them, and run only on the worker's rows.
        - Any other stage, such as `filter`, `ignore_errors`, `interleave`, `cache` or a reader of
          lines, runs in full in every worker, with everything before it. Put costly functions after
          it. Each worker has its own in-memory cache, which lasts only as long as the worker.
        - What runs in full must give every worker the same rows. So a pipe and
          `deterministic=False` are refused there, and no file may be added while a pass begins. The
          first 128 rows of a generator, predicate or `flat_map` are tried twice. If they differ or
          use a global random generator, the first worker makes all the elements.
          `get_worker_info()` reports one worker there, and rows that depend on `worker_init_fn` are
          an error.
        - A random generator that a `map` function holds is reseeded in each worker, from PyTorch's
          seed.

        **Errors** keep their type and location. If you catch one and continue, its whole batch is
        lost, so use `ignore_errors` to lose only the row. Two errors belong to no batch and are
        raised at every `next`: a reader's among rows that `skip` leaves out, and one in a remainder
        that `batch` drops before `repeat` or `concatenate`.

        **Resuming.** `iter(data)` has `state_dict` and `load_state_dict`, and torchdata's
        `StatefulDataLoader` saves and restores them for the same number of workers. For another
        worker count or world size, pass that loader's state to `data.resume(state)`, or the list of
        all ranks' states if there are lanes. The next pass then has the state's epoch. Leave
        `in_order` and `snapshot_every_n_steps` at their defaults, and save after a step that did
        not raise. Lightning resumes this dataset from the end of an epoch, or from the middle in a
        `StatefulDataLoader` of known length. Other checkpoints need `to_dataloader`.
        """
        from headrace.bridges._torch import to_torch

        return to_torch(self, replicated)

    def to_dataloader(
        self,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        pad: bool = False,
        num_workers: int = 0,
        pin_memory: bool = False,
        device: Any = None,
        collate_fn: Callable[[Any], Any] | None = None,
        check_files: bool = True,
        strict: bool = True,
    ) -> Any:
        """A PyTorch `DataLoader` of this rank's slice of each batch, with the tensors of
        `to_torch`.

        It follows a trainer's epoch, and its state loads at any world size and worker count. See
        docs/training.md.

        - `rank`, `world_size`: by default those of `torch.distributed` when a pass begins. Pass
          them where several ranks hold parts of one model and need the same rows.
          `rank=0, world_size=1` gives whole batches.
        - `pad`: gives `(batch, mask)`, so that validation counts each row once. Without it, a last
          batch with fewer rows than ranks is dropped, except in Lightning's `predict`.
        - `num_workers`: worker processes, for slow plain Python. Batches and states do not depend
          on it.
        - `collate_fn`: is called on this rank's slice, as tensors.
        - `pin_memory`, `device`: move the next batch on a separate thread and CUDA stream. This has
          not been run on a GPU.
        - `check_files`, `strict`: as in `DatasetIterator.load_state_dict`.

        The loader has a `len` where the length is known, and these members:

        - `set_epoch(n)` makes every pass epoch n. Without it each pass is the next epoch, and with
          several ranks a pass after a `break` is an error.
        - `state_dict()` returns JSON with the epoch and the position after the last batch given.
        - `load_state_dict(state)` makes the next pass continue from there, unless `set_epoch` names
          a later epoch. A state from after a finished loop begins the next epoch. A state from
          another pipeline is refused, except in Lightning's checkpoint from the end of an epoch.
        - `start_epoch` is the epoch of a loaded state, or else 0.

        **Datasets that are already split** by `for_rank`, or by a `shard` or `partition` that
        matches the rank and world size, are not split again. With the last two, all ranks must have
        the same number of steps, and the world size can change only between epochs. With those and
        with lanes, each rank leaves its position in the store of `torch.distributed` at every step,
        so one rank can save them all. Ranks with no process group load the list of all their
        states.

        **Workers.** With random access, each worker reads its own rows. For a stream or a shuffle
        by groups, one more process reads it once and sends pickled rows to the workers. That
        process runs predicates, generators and everything inside `flat_map` and `interleave`. The
        workers run the other maps, a format's decoding and `collate_fn`, so put a costly `map`
        after `interleave`. A stream with no function gets one worker, and a `tf.function` none.
        """
        from headrace.bridges._torch import to_dataloader

        return to_dataloader(
            self,
            rank,
            world_size,
            pad,
            num_workers,
            pin_memory,
            device,
            collate_fn,
            check_files,
            strict,
        )

    def to_jax(self, sharding: Any = None) -> Any:
        """An iterable of `jax.Array`s. A thread reads and transfers the next two batches.

        The pipeline's functions run on that thread, and no device is touched before the first
        batch. It has `len` and `iterator(epoch=n)`. Its iterator has `state_dict`,
        `load_state_dict` and `close`, and a state also fits another sharding or the plain dataset.

        `sharding` is None for the default device (uncommitted), a device, a `Sharding`, or a tuple
        or dict of these for the fields. A batch that does not divide among the devices raises
        `SpecError`. If a sharding spans processes, each process's batch is its own part of the
        global one, so end the pipeline with `for_rank(jax.process_index(), jax.process_count())`.
        Processes that hold copies of the same rows take the same rank.

        - 64-bit numbers become 32-bit unless `jax_enable_x64` is set, and a value that would
          overflow raises `SpecError`. That setting and `jax.default_device` are read when an epoch
          begins.
        - A `SparseTensor` becomes a `BCOO`, whole on each device of one process. `jit` compiles
          again for each count of values.
        - A `RaggedTensor` of numbers is an error, so map it with `to_tensor()`.
        - An `Optional` becomes its value or None. Strings, dates and other objects stay on the host
          as they are, so keep them out of `jit`.
        """
        from headrace.bridges._jax import JaxDataset

        return JaxDataset(self, sharding)

    def to_ray(self, partitions: int | None = None, *, epoch: int | None = None) -> Any:
        """A Ray Data dataset of the same rows, with a read task for each of `partitions`.

        By default there is one task per core of the cluster, or a multiple of that which keeps each
        under 128 MiB of input. The result holds one `epoch`, by default the next, however often Ray
        runs or retries it.

        Every machine needs the files at the same path. Relative paths start from the current
        folder, and `storage_options` travel with the tasks. Each task checks the size of every file
        (of class folders and `list_files`, only its own), so use few partitions for very many
        files. In-memory arrays go to Ray's object store once.

        - `map`, `filter`, `unbatch`, `flat_map`, `ignore_errors`, `prefetch`, `cache()`,
          `partition` and `split` with a key run in partitions, and keep the order.
        - `shuffle`, `shuffle_splits`, `interleave`, `repeat`, `concatenate` and
          `sample_from_datasets` act within each partition, so the order differs.
        - With random access and a known length, stages such as `take`, `batch`, `random_map` and
          `global_shuffle` run in partitions too.
        - Anything else, such as `scan` or a generator, runs in one task with a warning, or is an
          error if `partitions` is above 1. Endless datasets, pipes, `memory://` and `from_ray` are
          refused.
        - Build the random stages of `flat_map` and `interleave` inside their function. A
          `random_map` there draws differently for another number of partitions. A seeded stage from
          outside is refused if it does more than reorder, though that is not checked before
          `cache()`.

        Columns are named by dict keys and tuple indices, joined by dots as in `image.0`, and a lone
        value is `item`. Numeric arrays become Ray tensors, and None a null. Values with no Arrow
        type here, such as a `Decimal`, a sparse tensor or bfloat16, are pickled. A nested dataset
        is an error.
        """
        from headrace.bridges._ray import to_ray

        return to_ray(self, partitions, epoch)

    @staticmethod
    def from_ray(ray_dataset: Any) -> Dataset:
        """The rows of `ray_dataset`: a Ray Data dataset, or a Ray Train worker's shard of one.

        Each iteration runs it, and closing the iterator stops it. Rows are dicts, but those from
        `to_ray` get their structure back unless a Ray stage has built new tables. A list becomes an
        array, a struct a dict, and a null None or NaT.

        It cannot be resumed, because Ray does not promise the same order twice. Store the rows with
        `save` for that. Ray's `write_parquet` also works, but loses the shapes of arrays.
        """
        from headrace.bridges._ray import from_ray

        return from_ray(ray_dataset)
