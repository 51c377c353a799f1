"""A TFRecord file: the features of Examples, or else records as they are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from headrace._cli.fields import RECORD, FieldBatch, json_value
from headrace._cli.output import Report
from headrace._cli.views.view import ReadPrefix, View
from headrace._core.arrays import objects
from headrace._core.errors import FormatError
from headrace._core.ragged import RaggedTensor
from headrace._formats.example.features import VarLenFeature
from headrace._formats.example.kinds import DTYPES, NAMES
from headrace._formats.example.parsing import decode_example, parse_example
from headrace._formats.reader import MAX_RECORD_BYTES
from headrace._kernel import records as kernel
from headrace._sources.records import TFRecordDataset

_HEADER_BYTES = 12


class _FeatureInfo(NamedTuple):
    dtype: np.dtype[Any]
    lengths: set[int]
    """How many values it has had in a record."""

    @property
    def shape(self) -> list[int] | None:
        """None if the number varies."""
        most = max(self.lengths)
        return [most] * (most != 1) if most and len(self.lengths) == 1 else None


class TFRecordView(View):
    name, title, reader = "tfrecord", "TFRecord files", TFRecordDataset
    suffixes = (".tfrecord", ".tfrecords", ".tfrec")
    applies = ("columns",)
    uniform, utf8 = True, False

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        if super().recognises(files, prefix):
            return True
        header = prefix()[:_HEADER_BYTES]
        return len(header) == _HEADER_BYTES and not kernel.scan(header, MAX_RECORD_BYTES)[3]

    def inspect(self) -> Report:
        rows, features = self._find_features()
        report = self.report(shape=(rows,), records="Examples" if features else "bytes")
        return report | {"features": [_described(name, seen) for name, seen in features.items()]}

    def head(self, count: int) -> Report:
        records = self.first_records(count)
        if not _kinds(records):
            return {"columns": [RECORD], "rows": [[json_value(record)] for record in records]}
        examples = list(map(decode_example, records))
        names = self.chosen(sorted(set().union(*examples)))
        rows = [[_cell(example.get(name)) for name in names] for example in examples]
        return {"columns": names, "rows": rows}

    def raw_batches(self) -> Iterator[FieldBatch]:
        self.refuse_pipe()
        features = self._find_features()[1]
        for records in self.elements():
            batch: FieldBatch = {} if features else {RECORD: objects(records)}
            for name, lists in _lists(records, features).items():
                shape = features[name].shape
                batch[name] = lists if shape is None else lists.values.reshape(-1, *shape)
            yield batch

    def records(self) -> Iterator[list[bytes]] | None:
        return None if "columns" in self.options else self.elements()

    def _find_features(self) -> tuple[int, dict[str, _FeatureInfo]]:
        """The number of records, and their features unless one of them is not an Example."""
        rows, examples = 0, True
        found: dict[str, _FeatureInfo] = {}
        for records in self.elements():
            kinds = _kinds(records) if examples else None
            if kinds is None:
                examples, found = False, {}
            for name, kind in kinds or ():
                seen = found.setdefault(name, _FeatureInfo(DTYPES[kind], {0} if rows else set()))
                if seen.dtype != DTYPES[kind]:
                    one, other = sorted([NAMES[seen.dtype], NAMES[DTYPES[kind]]])
                    both = f"{one} in some records and {other} in others"
                    raise FormatError(f"{self.path}: the feature {name!r} is {both}")
            try:
                lists = _lists(records, found)
            except FormatError as why:
                raise FormatError(f"{self.path}: in the batch from record {rows}, {why}") from None
            for name, field in lists.items():
                found[name].lengths.update(field.row_lengths().tolist())
            rows += len(records)
        return rows, {name: found[name] for name in self.chosen(sorted(found))}


def _kinds(records: list[bytes]) -> set[tuple[str, int]] | None:
    """Every feature with each kind that it has. None if a record is not an Example."""
    found: set[tuple[bytes, int]] = set()
    for record in records:
        listed = kernel.features_in(record)
        if isinstance(listed, int) or not _only_features(record) or (not listed and record[2:]):
            return None
        found.update(listed)
    return {(key.decode(errors="surrogateescape"), kind) for key, kind in found if kind in DTYPES}


def _only_features(record: bytes) -> bool:
    """A SequenceExample parses as an Example too, but without its lists, which are field 2."""
    size = 0
    for index, byte in enumerate(record[1:6]):
        size |= (byte & 127) << 7 * index
        if byte < 128:
            return record[0] == 0x0A and size == len(record) - index - 2
    return not record


def _lists(records: list[bytes], found: dict[str, _FeatureInfo]) -> dict[str, RaggedTensor]:
    features = {name: VarLenFeature(seen.dtype) for name, seen in found.items()}
    rows = np.arange(len(records) + 1)
    return {
        name: RaggedTensor._of(sparse.values, np.searchsorted(sparse.indices[:, 0], rows))
        for name, sparse in (parse_example(records, features) if features else {}).items()
    }


def _cell(values: Any) -> Any:
    return None if values is None else json_value(values[0] if len(values) == 1 else values)


def _described(name: str, seen: _FeatureInfo) -> Report:
    dtype = "hr.string" if seen.dtype.hasobject else repr(seen.dtype.name)
    kind = "VarLenFeature(" if seen.shape is None else f"FixedLenFeature({seen.shape}, "
    return {
        "feature": name,
        "dtype": NAMES[seen.dtype],
        "fewest": min(seen.lengths),
        "most": max(seen.lengths),
        "parse_as": f"hr.{kind}{dtype})",
    }
