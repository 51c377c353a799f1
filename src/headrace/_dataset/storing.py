"""The methods of `Dataset` that keep elements or plans."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from headrace._core.errors import ArgumentTypeError
from headrace._core.specs import Spec
from headrace._dataset import lazy
from headrace._dataset.base import dataset_of
from headrace._plan import checks
from headrace._plan.handle import Handle, node_of
from headrace._plan.node import Node

if TYPE_CHECKING:
    from headrace._dataset import Dataset
    from headrace._storage.paths import PathLike
    from headrace._storage.urls import StorageOptions


class Storing(Handle):
    def cache(
        self,
        filename: PathLike = "",
        name: str | None = None,
        *,
        storage_options: StorageOptions = None,
    ) -> Dataset:
        """Keeps the first complete pass, and serves later passes from it.

        Elements are passed on while they are stored, and are kept only if the pass ends with no
        failed element. A shuffle before the cache keeps the order of that one pass. `element_spec`,
        `explain` and `profile` store nothing.

        Without `filename`, the cache is in memory. With it, the cache is `filename + ".headrace"`,
        and serves later runs that have the same `fingerprint`. It is replaced when the functions or
        the files' contents change. A pipeline with other stages, files or partitions, or one in use
        at the same time, gets `<filename>.<digest>.headrace` beside it. A cache from release 0.1.0
        has no fingerprint, and serves any pipeline that names it.

        A dataset object that has a finished file keeps using it until its input files change, so
        build the dataset again after you change a variable that a function reads.

        >>> [len(list(hr.Dataset.range(size).cache("numbers"))) for size in (2, 3, 2)]
        [2, 3, 2]
        """
        if path := lazy.as_path(filename, storage_options):
            return dataset_of(lazy.FileCache(self._node, path, name=name), self)
        return dataset_of(lazy.Cache(self._node, name=name), self)

    def save(
        self,
        path: PathLike,
        compression: str | None = None,
        shard_func: Callable[..., Any] | None = None,
        checkpoint_args: Mapping[str, Any] | None = None,
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        """Writes one pass to `data.headrace` in the folder `path`, for `Dataset.load`.

        It stores arrays, `bytes`, `str`, None, sparse and ragged tensors, optionals, and datasets
        that hold no function, in tuples and dicts. Any other object is refused. Unless the spec is
        declared, the first few elements run once more to infer it.

        - `compression`: None and `"AUTO"` do not compress. `"GZIP"`, `"ZLIB"` and `"SNAPPY"` all
          mean fast deflate.
        - `shard_func`: returns an integer for each element. `load` gives the shards in ascending
          order.
        - `checkpoint_args` has no effect: an interrupted save starts again.

        The file replaces an earlier save only once it is complete. Of two writers, the later to
        finish wins, and a pass that is reading the old file continues with it. Another program's
        file of that name is neither read nor replaced. All this holds for caches and snapshots too.

        >>> hr.Dataset.range(3).save("saved")
        >>> len(hr.Dataset.load("saved"))
        3
        """
        if not isinstance(checkpoint_args, Mapping | None):
            raise ArgumentTypeError(f"checkpoint_args must be a dict, not {checkpoint_args!r}")
        checks.optional(checks.function)("shard_func", shard_func)
        file = lazy.archive_in(lazy.as_path(path, storage_options))
        compress = lazy.compresses("compression", compression)
        lazy.save(self._node, lazy.next_run(self._node), file, compress, shard_func)

    @staticmethod
    def load(
        path: PathLike,
        element_spec: Spec = None,
        compression: str | None = None,
        reader_func: Callable[[Dataset], Dataset] | None = None,
        wait: bool = False,
        *,
        storage_options: StorageOptions = None,
    ) -> Dataset:
        """The elements that `save` wrote to `path`. Each pass reads the latest save.

        Nothing is read until you ask for an element, the spec or the length, and `partition` and
        resuming read only the blocks that they need. A damaged block raises `FormatError`, and
        `ignore_errors` loses only that block, about 1 MiB.

        - `element_spec`: replaces the saved spec, with which it must be compatible.
        - `compression` is not needed, since the file records it.
        - `reader_func`: is called once with a dataset of the shards, and returns the dataset to
          read.
        - `wait`: makes this call return only once a save has finished in that folder.

        >>> hr.Dataset.range(4).save("shards", shard_func=lambda x: x % 2)
        >>> mixed = hr.Dataset.load("shards", reader_func=lambda s: s.interleave(lambda x: x))
        >>> [int(x) for x in hr.Dataset.load("shards")], [int(x) for x in mixed]
        ([0, 2, 1, 3], [0, 1, 2, 3])
        """
        lazy.compresses("compression", compression)
        file = lazy.record_read(lazy.archive_in(lazy.as_path(path, storage_options)))
        if reader_func is None:
            node: Node = lazy.Load(file, element_spec)
        else:
            node = _read_by(reader_func, lazy.LoadShards(file, element_spec))
        if checks.flag("wait", wait):
            lazy.wait_for(file)
        return dataset_of(node)

    def snapshot(
        self,
        path: PathLike,
        compression: str | None = "AUTO",
        reader_func: Callable[[Dataset], Dataset] | None = None,
        shard_func: Callable[..., Any] | None = None,
        name: str | None = None,
        *,
        storage_options: StorageOptions = None,
    ) -> Dataset:
        """Like `cache`, but keeps a file for each `fingerprint` in the folder `path`.

        Old snapshots stay until you delete them, and each `partition` is stored on its own.
        `compression`, `shard_func` and `reader_func` work as in `save` and `load`. With a
        `reader_func`, the whole snapshot is written before the first element is given, so that all
        passes are read alike. Without one, the order is the input's and `shard_func` is not used.

        >>> [len(list(hr.Dataset.range(size).snapshot("snapshots"))) for size in (2, 3)]
        [2, 3]
        """
        folder, compress = (
            lazy.as_path(path, storage_options),
            lazy.compresses("compression", compression),
        )
        checks.optional(checks.function)("shard_func", shard_func)
        if reader_func is None:
            return dataset_of(lazy.Snapshot(self._node, folder, compress, name=name), self)
        shards = lazy.SnapshotShards(self._node, folder, compress, shard_func, name=name)
        return dataset_of(_read_by(reader_func, shards), self)

    def to_json(self, credentials: bool = False) -> str:
        """The pipeline as JSON, with its stages, seeds and in-memory data. Files are only named.

        Functions and other objects are pickled into the text. It has a checksum, so remove the
        `"checksum"` entry if you edit it. A pipeline with `storage_options`, or with a login or
        query in a URL, is refused unless `credentials` is true, and the text then holds them
        unencrypted.

        >>> text = hr.Dataset.range(4).batch(2).to_json()
        >>> list(hr.Dataset.from_json(text))
        [array([0, 1]), array([2, 3])]
        """
        with lazy.credentials_withheld(not checks.flag("credentials", credentials)):
            return lazy.to_json(self)

    @staticmethod
    def from_json(text: str | bytes, allow_code: bool = False) -> Dataset:
        """The dataset that `to_json` wrote as `text`. It starts at epoch 0, and takes the same
        states.

        Text that holds functions or credentials loads only with `allow_code`, which lets it run any
        code. Functions also need the same minor version of Python. Without `allow_code`, loading
        runs no code from the text and imports nothing that it names, but iterating still reads the
        files that it names and writes its caches.
        """
        dataset: Dataset = lazy.from_json(text, checks.flag("allow_code", allow_code))
        return dataset

    def __reduce__(self) -> tuple[Any, ...]:
        return lazy.reduced(self)


def _read_by(reader_func: Callable[[Dataset], Dataset], shards: Node) -> Node:
    result = checks.function("reader_func", reader_func)(dataset_of(shards))
    return node_of("the result of reader_func", result)
