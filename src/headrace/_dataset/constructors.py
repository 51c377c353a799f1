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
        """The integers of Python's `range(stop)` or `range(start, stop, step)`."""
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
        """Counts from `start` without end."""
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
        """Endless int64 values in [0, 2**32). With a seed, each pass is the same unless told."""
        return dataset_of(lazy.Random(_random_state(seed, rerandomize_each_iteration), name=name))

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """One element."""
        return dataset_of(lazy.Tensors(values.convert(tensors), name=name))

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """The slices of a nest along its leading axis.

        Arrays are copied, except for a memory map and an array whose memory is read-only. An
        object that is no array but can be indexed is read as by `from_source`.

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
        """The items of anything with `__len__` and `__getitem__`. See docs/sources.md.

        It has random access, and items are fetched when they are needed, through `__getitems__`
        where there is one. The options are those of `map`.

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
        """Each row as a tuple `(indices, values, dense_shape)`."""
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
        """What `generator(*args)` yields, cast to the signature. Each pass calls it anew."""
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
        r"""The records of files in a format of `hr.formats`. See docs/formats.md.

        `files` is a path, a glob, a folder, a list of those, or a dataset of paths.
        `num_parallel_reads` sets the threads that read and decode, and never the order.
        `output_signature` casts the elements, as it does for `map`.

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
        """The paths that the globs match now, as `bytes`. Shuffled, unless told to sort them."""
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
        """Elements side by side, in the nest that the datasets are given in, until one ends."""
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
        """The next element of `datasets[i]`, for each `i` in `choice_dataset`."""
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
        """Each element from a dataset picked at random. `weights` may be a dataset of weights."""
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
