"""The static methods of `Dataset`."""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._core import nests, values
from headrace._core.arrays import objects
from headrace._core.errors import ArgumentError, ArgumentTypeError, MissingFileError, SpecError
from headrace._core.packages import is_a
from headrace._core.sparse import SparseTensor
from headrace._core.specs import HasSpec, Spec, TensorSpec, as_dtype, as_shape, from_tensorflow
from headrace._dataset import lazy
from headrace._dataset.base import dataset_of
from headrace._plan import checks
from headrace._plan.handle import Handle, node_of
from headrace._plan.node import UNKNOWN, Node
from headrace._plan.random_state import RandomState

if TYPE_CHECKING:
    from headrace._dataset import Dataset
    from headrace._formats.reader import Format
    from headrace._storage.urls import StorageOptions

_MOST_HDF5_BYTES = 64 << 20


class Constructors(Handle):
    @staticmethod
    def range(*args: int, output_type: Any = np.int64, name: str | None = None) -> Dataset:
        """The integers of Python's `range(*args)`, with the dtype `output_type`."""
        if not 1 <= len(args) <= 3:
            raise ArgumentError(
                f"range takes stop, or start, stop and step, not {len(args)} values"
            )
        start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        node = lazy.Range(
            start, lazy.int64("stop", stop), lazy.int64("step", step), output_type, name=name
        )
        return dataset_of(node)

    @staticmethod
    def counter(
        start: int = 0, step: int = 1, dtype: Any = np.int64, name: str | None = None
    ) -> Dataset:
        """Numbers of `dtype` that count from `start` by `step`, without end."""
        node = lazy.Range(
            start, None, lazy.int64("step", step), lazy.numeric("dtype", dtype), name=name
        )
        return dataset_of(node)

    @staticmethod
    def random(
        seed: int | None = None,
        rerandomize_each_iteration: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Endless int64 values in [0, 2**32).

        With a `seed`, every epoch has the same values, unless `rerandomize_each_iteration` is true.
        """
        return dataset_of(lazy.Random(_random_state(seed, rerandomize_each_iteration), name=name))

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """A dataset whose only element is `tensors`."""
        return dataset_of(lazy.Tensors(values.convert(tensors), name=name))

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """The rows of `tensors`, which is an array or list, or a tuple or dict of those.

        Arrays are copied, except for a memory map and an array whose memory is read-only. A memory
        map of 1 MiB or more is pickled as its file name, so each worker maps it too. An object that
        can be indexed but is not an array is passed on to `from_source`. An HDF5 dataset of over 64
        MiB is refused, because it would be loaded whole: use `from_source` for it.

        >>> list(hr.Dataset.from_tensor_slices(([1.5, 2.5], ["a", "b"])))
        [(np.float32(1.5), b'a'), (np.float32(2.5), b'b')]
        """
        leaves = nests.leaves(tensors)
        if not any(map(_is_source, leaves)):
            return dataset_of(lazy.Slices(lazy.sliceable(tensors), name=name))
        parts = [
            (Constructors.from_source if _is_source(leaf) else Constructors.from_tensor_slices)(
                leaf
            )
            for leaf in leaves
        ]
        if len(lengths := sorted(set(map(len, parts)))) > 1:
            raise SpecError(f"tensors cannot be sliced: its parts have the lengths {lengths}")
        if not nests.is_nest(tensors):
            return Constructors.from_source(tensors, name=name)
        return Constructors.zip(nests.with_leaves(tensors, parts), name=name)

    @staticmethod
    def from_source(
        source: Any,
        *,
        num_parallel_calls: int | None = None,
        processes: bool = False,
        output_signature: Spec = None,
        name: str | None = None,
    ) -> Dataset:
        """The items of `source`, which is anything with `__len__` and `__getitem__`.

        That includes a PyTorch map-style dataset, a Hugging Face dataset, a list, a pandas or Arrow
        table, and an h5py dataset. Only the items that are delivered are fetched, through
        `__getitems__` if there is one. Arrays, `TensorDataset`, h5py, pandas and plain Hugging Face
        columns are gathered by column, with no call per item. `num_parallel_calls`, `processes` and
        `output_signature` work as in `map`.

        - Tensors and lists of numbers become arrays, Python numbers become int64 or float64, and
          `[image, label]` becomes a pair. Text stays `str`, and a Pillow image stays as it is.
        - Under `ignore_errors`, an item that raises is the only one lost.
        - A saved state notices a different length, class or `Subset`. It also samples the rows of
          lists, arrays and tables. It cannot see what a class of your own reads.
        - Random draws inside `__getitem__` are not repeated on resuming. Move them to `random_map`.

        >>> list(hr.Dataset.from_source([("a", 1), ("b", 2)]))
        [('a', np.int64(1)), ('b', np.int64(2))]
        """
        items = lazy.source_of(source)
        node = lazy.Fetch(
            lazy.SourceRows(length := len(source)),
            items,
            num_parallel_calls=num_parallel_calls,
            output_signature=output_signature,
            processes=processes,
            length=length,
            name=name,
        )
        return dataset_of(node)

    @staticmethod
    def from_sparse_tensor_slices(sparse_tensor: SparseTensor, name: str | None = None) -> Dataset:
        """Each row of `sparse_tensor`, as a tuple `(indices, values, dense_shape)`."""
        if not isinstance(sparse := values.convert(sparse_tensor), SparseTensor):
            raise ArgumentTypeError(
                f"sparse_tensor must be an hr.SparseTensor, not {type(sparse_tensor).__name__}"
            )
        return dataset_of(lazy.SparseSlices(sparse, name=name))

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Sequence[Any] | None = None,
        output_signature: Spec = None,
        name: str | None = None,
    ) -> Dataset:
        """The values that `generator(*args)` yields. Each epoch calls it again.

        Values are cast to `output_signature`, or to the older `output_types` and `output_shapes`.
        Without those, the spec is inferred. To resume, the generator is run again up to the
        position, so it must yield the same values each time. A checksum in the state verifies that.

        **Sources that can be read only once.** The function may read a cursor, queue, open file or
        iterator that was made outside it. headrace finds these in its closure, arguments and
        globals, up to four attributes deep, and assumes that one starts again if the function calls
        `execute`, `seek`, `rewind` or `reset` on it. For such a source:

        - Rows that `element_spec`, `explain`, `profile` or a bridge samples are kept for the next
          pass. A `profile` that would keep over 128 MiB raises `SpecError`, so give it a `count`.
        - Lanes and the branches of a `zip` each get every row, while they stay within 32 MiB of
          each other.
        - After a pass that was left early, the next one gets what the source has left. Rows that
          `shuffle`, `batch` or `prefetch` had already taken are not among them.
        - A pass over an exhausted source raises `StateError`. Add `cache()`, or open the source
          inside the function.
        - After Ctrl-C, `next` continues from the latest 32 MiB of rows. It raises `StateError` if
          it needs older rows, or if the interrupt ended the generator.
        - Inside `flat_map` or `interleave`, sampling raises `SpecError`, so declare
          `output_signature`. Continuing there after Ctrl-C raises `StateError`.
        - A forked child cannot read a generator that its parent has sampled. Declare
          `output_signature`.

        Sampling also loses no row of a function that keeps its own counter. But headrace cannot see
        a position that only a server keeps, so give such a generator, and each `map` after it, an
        `output_signature`.
        """
        if output_signature is not None and not (output_types is None and output_shapes is None):
            raise ArgumentError(
                "give output_signature, or output_types and output_shapes, not both"
            )
        if output_types is not None:
            output_signature = _signature(output_types, output_shapes)
        elif output_shapes is not None:
            raise ArgumentError("output_shapes needs output_types")
        given = () if args is None else tuple(map(values.convert, _listed("args", args)))
        return dataset_of(lazy.FromGenerator(generator, output_signature, given, name=name))

    @staticmethod
    def from_files(
        files: Any,
        format: Format,
        *,
        output_signature: Spec = None,
        num_parallel_reads: int | None = None,
        storage_options: StorageOptions = None,
        name: str | None = None,
    ) -> Dataset:
        r"""The elements of `files`, decoded by a `format` from `hr.formats`. See docs/formats.md.

        Values are converted like the results of `map`, and cast to `output_signature` if it is
        given. All elements must have the same tuples and keys, with `None` for a missing value.

        The decoder runs on `num_parallel_reads` threads, a little ahead of the consumer. With 1, it
        runs on your thread and only for the elements that you ask for. A rank or worker decodes
        only its own records. A saved state is refused under another decoder or compression, and the
        plan's JSON loads only with `allow_code=True`.

        >>> _ = Path("words.txt").write_text("one\nthree\n")
        >>> list(hr.Dataset.from_files("words.txt", hr.formats.Lines(len)))
        [np.int32(3), np.int32(5)]
        """
        if not isinstance(format, lazy.Format):
            raise ArgumentTypeError(
                f"format must be such as hr.formats.Lines(decode), not {format!r}"
            )
        readable = type(format).open is not lazy.Format.open and output_signature is None
        if not (readable or isinstance(format, lazy.DecodedFormat)):
            raise ArgumentTypeError(
                f"{format.label()} must subclass Records, Rows or Stream of hr.formats"
            )
        node = lazy.read_files(
            files, format, num_parallel_reads, storage_options, name, signature=output_signature
        )
        return dataset_of(node, *([files] if isinstance(files, Handle) else []))

    @staticmethod
    def list_files(
        file_pattern: Any,
        shuffle: bool | None = None,
        seed: int | None = None,
        name: str | None = None,
        *,
        storage_options: StorageOptions = None,
    ) -> Dataset:
        """The paths that match `file_pattern` now, as `bytes`. It is a glob or a list of globs.

        The paths are shuffled by `seed`, or sorted if `shuffle` is false. A pattern that matches
        nothing is an error. A reader that is given this dataset inherits its `storage_options`, but
        one that is built inside `interleave` needs its own.
        """
        paths: list[str] = []
        for pattern in lazy.as_patterns(file_pattern, storage_options):
            if not (found := lazy.matches(lazy.record_read(pattern))):
                raise MissingFileError(f"{pattern}: no file matches this pattern")
            if found != [pattern]:
                lazy.refuse_lakes(found)
            paths += found
        if not paths:
            raise ArgumentError("file_pattern holds no pattern")
        paths.sort(key=lazy.order_of)
        kept = [path if isinstance(path, lazy.Url) else os.fsencode(path) for path in paths]
        shuffle = checks.optional(checks.flag)("shuffle", shuffle)
        node: Node = lazy.Listing(objects(kept), shuffle=shuffle, name=name)
        if shuffle is not False:
            node = lazy.Shuffle(node, UNKNOWN, random_state=RandomState.of(seed))
        return dataset_of(node)

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """The elements of several datasets side by side, until one of them ends.

        Pass the datasets as `args`, or as a tuple or dict in `datasets`. Elements get that
        structure.

        Random stages with the same seed have the same epoch and draws in every branch, so an image
        and its mask stay together. `random_map` stages are paired by their function, and the others
        by their order. If that is ambiguous, `zip` asks for another seed. Two `list_files` that
        shuffle by default get the same order.
        """
        if bool(args) == (datasets is not None):
            raise ArgumentTypeError(
                "zip takes datasets as its arguments, or one nest of them as datasets="
            )
        nest = (args[0] if len(args) == 1 else args) if args else datasets
        if isinstance(nest, list):
            raise ArgumentTypeError(
                "datasets must be a tuple or dict, not a list. Write zip(*datasets)"
            )
        numbered = nests.with_leaves(nest, builtins.range(len(handles := nests.leaves(nest))))
        order = nests.sorted_leaves(numbered)
        if not order:
            raise ArgumentError("datasets must hold at least one dataset")
        inputs = [handles[at] for at in order]
        parts = tuple(node_of("each of datasets", dataset) for dataset in inputs)
        node = lazy.Zip(parts, nests.map_leaves(order.index, numbered), name=name)
        if node.random_states:
            lazy.require_pairs(node)
        return dataset_of(node, *inputs)

    @staticmethod
    def choose_from_datasets(
        datasets: Sequence[Dataset],
        choice_dataset: Dataset,
        stop_on_empty_dataset: bool = True,
        name: str | None = None,
    ) -> Dataset:
        """The next element of `datasets[i]`, for each `i` in `choice_dataset`.

        Choosing an exhausted dataset ends the result, unless `stop_on_empty_dataset` is false.
        """
        inputs = _listed("datasets", datasets)
        parts = checks.each(node_of)("datasets", inputs)
        choices = node_of("choice_dataset", choice_dataset)
        node = lazy.Choose(parts, stop_on_empty_dataset, choice_dataset=choices, name=name)
        return dataset_of(node, choice_dataset, *inputs)

    @staticmethod
    def sample_from_datasets(
        datasets: Sequence[Dataset],
        weights: Sequence[float] | Dataset | None = None,
        seed: int | None = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Takes each element from one of `datasets`, picked at random. For exact ratios, use
        `mix`.

        `weights` is a list or a dataset of lists, and is uniform by default. With
        `stop_on_empty_dataset`, picking an exhausted dataset ends the result. With a `seed`, every
        epoch makes the same picks, unless `rerandomize_each_iteration` is true.
        """
        inputs = _listed("datasets", datasets)
        parts = checks.each(node_of)("datasets", inputs)
        given: Any = (1.0,) * len(parts) if weights is None else weights
        if isinstance(weights, Handle):
            given, inputs = weights._node, (weights, *inputs)
        random_state = _random_state(seed, rerandomize_each_iteration)
        node = lazy.Sample(
            parts, stop_on_empty_dataset, weights=given, random_state=random_state, name=name
        )
        return dataset_of(node, *inputs)


def _is_source(leaf: Any) -> bool:
    """Whether `from_tensor_slices` leaves it to `from_source`."""
    if is_a(leaf, "h5py", "Dataset") and leaf.nbytes > _MOST_HDF5_BYTES:
        raise ArgumentError(
            f"from_tensor_slices would load all {leaf.nbytes >> 20:,} MiB of the HDF5 dataset "
            f"{leaf.name}. Use from_source, which reads the rows that are needed, or to load it, "
            "give dataset[:]"
        )
    sliced = isinstance(leaf, list | range | Mapping | HasSpec) or from_tensorflow(leaf)
    return not (sliced or hasattr(leaf, "__array__")) and lazy.is_indexable(leaf)


def _listed(name: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, Handle):  # It is iterable too, and may have no end.
        raise ArgumentTypeError(f"{name} must be a list, not one dataset")
    return checks.each(lambda _, item: item)(name, value)


def _random_state(seed: int | None, rerandomize: bool | None) -> RandomState:
    if rerandomize is None:
        return RandomState.of(seed, varies=seed is None)
    return RandomState.of(seed, checks.flag("rerandomize_each_iteration", rerandomize))


def _signature(types: Any, shapes: Any) -> Spec:
    if not isinstance(types, tuple | dict):
        return TensorSpec(as_shape(shapes, "output_shapes"), as_dtype(types, "output_types"))
    if shapes is not None and not nests.mirrors(shapes, types):
        raise ArgumentError(f"output_shapes must have the nest of output_types, unlike {shapes!r}")
    keys = nests.keys_of(types)
    return nests.rebuild(types, [_signature(types[key], shapes and shapes[key]) for key in keys])
