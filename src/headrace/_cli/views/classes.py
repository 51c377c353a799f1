"""A folder of class folders of tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace._cli.fields import FieldBatch
from headrace._cli.output import Report, print_table, printable
from headrace._cli.summary import column_stats
from headrace._cli.views.digits import RoundingGuard
from headrace._cli.views.table import TableView
from headrace._cli.views.view import ReadPrefix, View, is_folder
from headrace._core.arrays import Array, encode, objects
from headrace._core.properties import cached_property
from headrace._sources.tables import table_dataset_from_directory
from headrace._storage.paths import files_in
from headrace._storage.urls import join


class ClassFoldersView(View):
    name, title, reader = "classes", "class folders", table_dataset_from_directory
    takes = TableView.takes
    uniform = True

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        return is_folder(self.path)

    @cached_property
    def dataset(self) -> Any:
        options = TableView(self.path, self.options).arguments()
        return table_dataset_from_directory(self.path, batch_size=None, shuffle=False, **options)

    def inspect(self) -> Report:
        view = ClassFoldersView(self.path, {"dtype": None, **self.options})
        first, found = view._first_tables()[0][1], Report()
        for _ in view._rows(found):
            pass
        found["dtype"] = first.first.options.dtype.name
        return {"first_file": first.path, **first.dialect(), **found, "call": self.call()}

    def stats(self) -> Report:
        found: Report = {}
        figures = column_stats(self._rows(found), self._first_tables()[0][1].header)
        return {"rows": figures["rows"], **found, "columns": figures["columns"]}

    def head(self, count: int) -> Report:
        firsts = self._first_tables()
        return {"classes": [{"class": n, "file": t.path, **t.head(count)} for n, t in firsts]}

    def print_head(self, head: Report) -> None:
        for index, table in enumerate(head["classes"]):
            print("\n" * bool(index) + printable(f"{table['class']}: {table['file']}"))
            print_table(table)

    def raw_batches(self) -> Iterator[FieldBatch]:
        names = objects(map(encode, self.dataset.class_names))
        guard = RoundingGuard(self.dataset.file_paths, self.options)
        for tables, labels in (block.columns() for block in self.blocks()):
            yield {"table": guard.check(tables), "label": labels, "class": names[labels]}

    def sample(self, count: int) -> dict[str, list[TableView]]:
        """Each class that has files, with its first and others at even steps."""
        chosen = {}
        for name in self.dataset.class_names:
            if files := files_in(join(self.path, name)):
                taken = min(count, len(files))
                paths = (files[step * len(files) // taken] for step in range(taken))
                chosen[name] = [TableView(path, self.options) for path in paths]
        return chosen

    def _first_tables(self) -> list[tuple[str, TableView]]:
        return [(name, table) for name, (table,) in self.sample(1).items()]

    def _rows(self, found: Report) -> Iterator[Array]:
        """The rows of all tables. At their end, `found` gets the shape and the classes."""
        files = np.zeros(len(self.dataset.class_names), np.int64)
        for tables, labels in (block.columns() for block in self.blocks()):
            yield tables.reshape(len(tables) * tables.shape[1], tables.shape[2])
            files += np.bincount(labels, minlength=len(files))
        found["shape"] = int(files.sum()), *tables.shape[1:]
        found["classes"] = [
            {"class": name, "label": label, "files": int(files[label])}
            for label, name in enumerate(self.dataset.class_names)
        ]
