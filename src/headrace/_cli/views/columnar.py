"""Parquet, Arrow and CarbonData, which store groups of rows by column."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from headrace._cli.fields import CannotHold, FieldBatch, RawBatch
from headrace._cli.output import Report, with_progress
from headrace._cli.summary import field_stats
from headrace._cli.views.view import ReadPrefix, View, or_else, suffix_of
from headrace._core.errors import FormatError
from headrace._core.properties import cached_property
from headrace._core.settings import settings
from headrace._sources.columnar import ArrowDataset, CarbonDataset, ParquetDataset
from headrace._storage.files import File

# Few rows are decoded at once, since an image can be a hundred times as large as its cell.
_DECODED_ROWS = 64


class ColumnarView(View):
    """It reads Arrow batches from the catalog, since they keep every stored type and null."""

    takes: ClassVar[tuple[str, ...]] = ("columns",)
    may_hold_images = True
    groups: ClassVar[str]
    """The format's word for its groups of rows."""
    catalog: Any

    @cached_property
    def header(self) -> list[str]:
        schema = self.catalog.unischema
        known = list(schema.fields) if schema else self.catalog.schema.names
        by_index = dict(enumerate(known * 2, -len(known)))
        wanted = [by_index.get(column, column) for column in self.options.get("columns", known)]
        return self.chosen(known, wanted=wanted)

    def arguments(self) -> dict[str, Any]:
        return self.options | ({"columns": self.header} if "columns" in self.options else {})

    def inspect(self) -> Report:
        catalog, schema, rows = self.catalog, self.catalog.unischema, 0
        nulls = dict.fromkeys(self.header, 0)
        for table, _ in self._decoded(self.header):
            rows += len(table)
            for name in nulls:
                nulls[name] += table[name].null_count
        return {
            "files": len({group.path for group in catalog.groups}),
            self.groups: len(catalog.groups),
            "partitions": list(catalog.partition_names),
            "shape": (rows, len(nulls)),
            "unischema": schema and schema._name,
            "call": self.call(),
            "columns": [
                {"column": name, "stored_as": str(catalog.schema.field(name).type), "nulls": count}
                for name, count in nulls.items()
            ],
            **({"fields": [_described(schema.fields[name]) for name in nulls]} if schema else {}),
        }

    def stats(self) -> Report:
        return field_stats(self.raw_batches())

    def raw_batches(self) -> Iterator[RawBatch]:
        return (batch for _, batch in self._decoded(self.header))

    def batches(self) -> Iterator[FieldBatch]:
        from headrace._cli.arrow import FieldTypes

        varying = list(filter(self._may_vary, self.header))
        types = FieldTypes(batch for _, batch in (self._decoded(varying) if varying else ()))
        schema = self.catalog.unischema
        shaped = [name for name in self.header if schema and schema.fields[name].shape]
        for table, batch in self._decoded(self.header):
            for name in (name for name in shaped if table[name].null_count):
                raise CannotHold(f"the nulls in {name!r}. Parquet can")
            yield types.fields(batch, self.header)

    def _may_vary(self, name: str) -> bool:
        """Whether only a pass over the column can tell if its rows have one shape."""
        if schema := self.catalog.unischema:
            field = schema.fields[name]
            return None in field.shape or bool(field.shape and _is_text(field))
        return bool(self.catalog.schema.field(name).type.num_fields)

    def tables(self, notes: list[str]) -> Iterator[Any]:
        if self.catalog.unischema:
            notes.append(
                "the Unischema is not copied, so cells stay encoded. write_dataset keeps one"
            )
        return self._stored(self.header)

    def _stored(self, names: list[str]) -> Iterator[Any]:
        import pyarrow as pa

        catalog, step = self.catalog, settings().block_bytes
        tables = (t for group in catalog.groups for t in catalog.read(group, names, None, step))
        total = sum(group.rows for group in catalog.groups)
        empty = pa.RecordBatch.from_pylist([], pa.schema(map(catalog.schema.field, names)))
        return or_else(with_progress(tables, total, "rows", len), empty)

    def _decoded(self, names: list[str]) -> Iterator[tuple[Any, RawBatch]]:
        """Stored rows, and the same with the fields of a Unischema decoded."""
        from headrace._schema.columns import decode_column

        schema = self.catalog.unischema
        fields = [schema.fields[name] for name in names] if schema else []
        fields = [field for field in fields if field.shape or not _is_text(field)]
        for table in self._stored(names):
            step = _DECODED_ROWS if any(field.shape for field in fields) else len(table) or 1
            for start in range(0, len(table) or 1, step):
                part = table.slice(start, step)
                batch = {name: part[name] for name in names}
                for field in fields:
                    batch[field.name], errors = decode_column(field, part[field.name])
                    for reason in errors.values():
                        # The dataset's own error names the file and the row.
                        type(self)(self.path, self.options | {"columns": [field.name]}).count()
                        raise FormatError(f"{self.path}: field {field.name!r}: {reason}")
                yield part, batch


class CarbonView(ColumnarView):
    """It is recognised by its suffix alone, since the format has no signature."""

    name, title, reader, suffixes = "carbon", "CarbonData", CarbonDataset, (".carbondata",)
    groups = "blocklets"

    @cached_property
    def catalog(self) -> Any:
        from headrace._formats.carbon.catalog import CarbonCatalog

        return CarbonCatalog(self.path)


class ParquetView(ColumnarView):
    name, title, reader = "parquet", "Parquet", ParquetDataset
    # The last byte starts a page header or the footer, and keeps text from being taken for Parquet.
    signature = b"PAR1\x15"
    takes = ("columns", "int96_unit")
    groups = "row_groups"

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        if suffix_of(self.path) == ".parquet" or super().recognises(files, prefix):
            return True
        starts = (File(path, "", whole=False).read(0, len(self.signature)) for path in files[:3])
        return files != [self.path] and self.signature in starts

    @cached_property
    def catalog(self) -> Any:
        from headrace._formats.parquet.catalog import ParquetCatalog

        options = {name: value for name, value in self.options.items() if name != "columns"}
        return ParquetCatalog(self.path, **options)


class ArrowView(ColumnarView):
    name, title, reader = "arrow", "Arrow", ArrowDataset
    suffixes = (".arrow", ".arrows", ".feather", ".ipc")
    signature = b"ARROW1\0\0"
    groups = "groups"

    @cached_property
    def catalog(self) -> Any:
        from headrace._formats.ipc.catalog import ArrowCatalog

        return ArrowCatalog(self.path)


def _is_text(field: Any) -> bool:
    return np.dtype(field.numpy_dtype).kind in "OSU"


def _described(field: Any) -> Report:
    return {
        "field": field.name,
        "dtype": getattr(field.numpy_dtype, "__name__", str(field.numpy_dtype)),
        "shape": field.shape,
        "codec": None if field.codec is None else repr(field.codec),
        "nullable": field.nullable,
    }
