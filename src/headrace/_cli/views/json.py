"""JSON Lines, and files that are one array of objects."""

from __future__ import annotations

from typing import Any

from headrace._cli.views.view import ReadPrefix, View, suffix_of
from headrace._sources.text import JsonDataset


class JsonView(View):
    name, title, reader = "json", "JSON", JsonDataset
    suffixes = (".jsonl", ".json", ".ndjson")
    signature = rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:'
    takes = ("columns", "compression_type")

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        # One such file among the tables of class folders does not decide.
        named = {suffix_of(path) in self.suffixes for path in files}
        return len(named) == 1 and not self.unknown_options() and super().recognises(files, prefix)

    def arguments(self) -> dict[str, Any]:
        given = super().arguments()
        if "columns" in given:
            given["columns"] = list(map(str, given["columns"]))
        return given
