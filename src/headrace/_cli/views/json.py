"""JSON Lines, and files that are one array of objects."""

from __future__ import annotations

from headrace._cli.views.view import KeyedView, ReadPrefix
from headrace._sources.text import JsonDataset


class JsonView(KeyedView):
    name, title, reader = "json", "JSON", JsonDataset
    suffixes = (".jsonl", ".json", ".ndjson")
    signature = rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:'
    takes = ("columns", "compression_type")

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        return not self.unknown_options() and super().recognises(files, prefix)
