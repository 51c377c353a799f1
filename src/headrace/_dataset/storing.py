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
        """Keeps the first whole pass, and serves later ones from it.

        With `filename`, it is kept in `filename + ".headrace"`, for later runs of the same
        plan over the same files. Another plan or share with that name gets a file beside it.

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
        """Writes one pass to the folder `path`, where it replaces an earlier save once it is whole.

        `shard_func` gives each element the integer of its shard. `checkpoint_args` has no effect:
        a save that was interrupted starts again.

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
        """What `save` wrote, shard after shard. The file tells its own spec and compression.

        `reader_func` turns a dataset of the shards, each a dataset, into the dataset to read.
        With `wait`, this call returns only once a save has finished there.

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
        """A cache in the folder `path`, kept under a fingerprint of the plan, its functions and its
        files. `shard_func` forms the shards that `reader_func` gets, as in `save` and `load`.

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
        """The plan as JSON, with its seeds and its data in memory. Functions are pickled into it.

        A plan with `storage_options`, or with a login or a query in a URL, is written only with
        `credentials`, and then holds them unencrypted.

        >>> text = hr.Dataset.range(4).batch(2).to_json()
        >>> list(hr.Dataset.from_json(text))
        [array([0, 1]), array([2, 3])]
        """
        with lazy.credentials_withheld(not checks.flag("credentials", credentials)):
            return lazy.to_json(self)

    @staticmethod
    def from_json(text: str | bytes, allow_code: bool = False) -> Dataset:
        """The dataset that `to_json` described. A plan that holds a function loads only with
        `allow_code`, which lets the text run any code."""
        dataset: Dataset = lazy.from_json(text, checks.flag("allow_code", allow_code))
        return dataset

    def __reduce__(self) -> tuple[Any, ...]:
        return lazy.reduced(self)


def _read_by(reader_func: Callable[[Dataset], Dataset], shards: Node) -> Node:
    result = checks.function("reader_func", reader_func)(dataset_of(shards))
    return node_of("the result of reader_func", result)
