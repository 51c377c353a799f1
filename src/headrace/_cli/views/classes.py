"""A folder of class folders of tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace._cli.fields import Batch
from headrace._cli.output import Report, print_table, printable, tracked
from headrace._cli.summary import Summary
from headrace._cli.views.digits import DigitGuard
from headrace._cli.views.table import (
    Table,
    column_names,
    dialect_of,
    open_table,
    precise,
)
from headrace._cli.views.view import Top, View, call, is_folder
from headrace._core.arrays import encode, objects
from headrace._core.settings import settings
from headrace._sources import table_dataset_from_directory
from headrace._sources.tables import ClassFolderDataset
from headrace._storage.paths import files_in
from headrace._storage.urls import join


class ClassFolders(View):
    title = "class folders"
    takes = Table.takes

    def recognises(self, top: Top) -> bool:
        return is_folder(self.path)

    def inspect(self) -> Report:
        first = self._first_files()[0][1]
        reader = open_table(first, self.options)
        return {
            "first_file": first,
            **dialect_of(reader),
            **self._read_all(self.options, lambda tables: None),
            "dtype": reader.options.dtype.name,
            "call": call("table_dataset_from_directory", self.path, self.options),
        }

    def stats(self) -> Report:
        options = precise(self.options)
        summary = Summary(column_names(open_table(self._first_files()[0][1], options)))
        found = self._read_all(options, lambda tables: summary.add(np.concatenate(tables)))
        return {"rows": summary.rows, **found, "columns": summary.records()}

    def head(self, count: int) -> Report:
        tables = [
            {"class": name, "file": path, **Table(path, self.options).head(count)}
            for name, path in self._first_files()
        ]
        return {"classes": tables}

    def print_head(self, head: Report) -> None:
        for index, table in enumerate(head["classes"]):
            print("\n" * bool(index) + printable(f"{table['class']}: {table['file']}"))
            print_table(table)

    def batches(self) -> Iterator[Batch]:
        ds, batches = self._labelled(precise(self.options))
        names, guard = objects(map(encode, ds.class_names)), DigitGuard(ds.file_paths, self.options)
        for tables, labels in batches:
            yield {"table": guard.check(tables), "label": labels, "class": names[labels]}

    def sample(self, count: int) -> dict[str, list[str]]:
        """Each class that has files, with its first and others at even steps."""
        names = table_dataset_from_directory(self.path, **self.options).class_names
        chosen = {}
        for name in names:
            if files := files_in(join(self.path, name)):
                taken = min(count, len(files))
                chosen[name] = [files[step * len(files) // taken] for step in range(taken)]
        return chosen

    def _first_files(self) -> list[tuple[str, str]]:
        return [(name, path) for name, (path,) in self.sample(1).items()]

    def _labelled(self, options: dict[str, Any]) -> tuple[ClassFolderDataset, Iterator[Any]]:
        in_batches = partial(table_dataset_from_directory, self.path, shuffle=False, **options)
        ds = in_batches(batch_size=1)
        (((table,), _),) = ds.take(1)
        batches = in_batches(batch_size=max(settings().block_bytes // max(table.nbytes, 1), 1))
        return ds, tracked(batches, len(ds), "files", lambda batch: len(batch[1]))

    def _read_all(self, options: dict[str, Any], use: Callable[[NDArray[Any]], None]) -> Report:
        """Hands every table to `use`, in batches, and reports their shape and their classes."""
        ds, batches = self._labelled(options)
        files = np.zeros(len(ds.class_names), np.int64)
        for tables, labels in batches:
            use(tables)
            files += np.bincount(labels, minlength=len(files))
        classes = [
            {"class": name, "label": label, "files": int(files[label])}
            for label, name in enumerate(ds.class_names)
        ]
        return {"shape": (int(files.sum()), *tables.shape[1:]), "classes": classes}
