"""JSON Lines, and files that are one array of objects."""

from __future__ import annotations

from typing import Any

from headrace._cli.views.view import View
from headrace._sources.text import JsonDataset


class JsonView(View):
    name, title, reader = "json", "JSON", JsonDataset
    suffixes = (".jsonl", ".json", ".ndjson")
    signature = rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:'
    takes = ("columns", "compression_type")

    def arguments(self) -> dict[str, Any]:
        given = super().arguments()
        if "columns" in given:
            given["columns"] = list(map(str, given["columns"]))
        return given
