"""The options of `CarbonDataset`, and `read_carbon`. Only reading imports pyarrow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from headrace._formats.columnar.source import ColumnarFormat
from headrace._plan.stored.kinds import record
from headrace._storage.paths import as_patterns
from headrace._storage.reads import record_read
from headrace._storage.urls import StorageOptions

if TYPE_CHECKING:
    from headrace._formats.carbon.catalog import CarbonCatalog


@dataclass(frozen=True)
class CarbonFormat(ColumnarFormat):
    def catalog(self, patterns: Sequence[str]) -> CarbonCatalog:
        from headrace._formats.carbon.catalog import CarbonCatalog

        return CarbonCatalog(patterns)


record("carbon", CarbonFormat)


def read_carbon(
    files: Any,
    *,
    columns: Sequence[str] | None = None,
    filters: Any = None,
    storage_options: StorageOptions = None,
) -> Any:
    """The stored values of a CarbonData table, as a `pyarrow.Table`. It needs no JVM.

    `columns` and `filters` work as in `ParquetDataset`. Statistics rule out blocklets and pages,
    except those of nested columns and boolean sort columns, which are unreliable. An `Expression`
    rules out much less than a list of conditions does.

    It reads format V3 as written by CarbonData 1.6 to 2.3: snappy, zstd and gzip, adaptive
    encodings, local dictionaries, run lengths and inverted indexes. The tests use tables from the
    Java SDK 1.6.1 and 2.3.2, but none from Spark. The format has no checksum, so damage to values
    or statistics can go unseen.

    **Types** are bool, int8 to int64, float32, float64, `decimal128`, string, binary, `date32`,
    `timestamp[ms]`, list, struct and map. A timestamp has a zone only if `write_carbon` stored one.
    Columns come in declared order, with the lower-case names that the SDK stores unless a
    `Unischema` restores them. As in the SDK, the text `@NU#LL$!`, empty binary, a list of one null
    and a struct of only nulls all read as null. The SDK counts days before 1582-10-15 by the Julian
    calendar, so Arrow prints other dates for them.

    **Folders.** Only `.carbondata` files are data, and `field=value` folders are columns. Rows that
    a `.deletedelta` file lists are left out. In a transactional table, a file is read only if a
    segment with the status `Success`, `Partial Success` or `Marked for Update` indexes it. Both
    rules also apply to a file that you name alone, so its folder must be listable, and a
    `Segment_N` folder needs its table's `Metadata`. A missing indexed file, or a table with no live
    file, raises `MissingFileError`.

    **Refused**, each with a `FormatError` that names it:

    - Files: formats V1 and V2, versions before 1.6, streaming files, secondary indexes, and a
      `.deletedelta` whose name does not identify its data file.
    - Columns with a global dictionary. The other columns can still be read.
    - Pages: other compressors, a null key in a map, and the encodings `DELTA`, `BIT_PACKED`,
      `RLE_INTEGRAL`, `DIRECT_STRING` and `BOOL_BYTE`.
    - Segments that are streaming, in another format, or outside the table.
    - Tables with a SQL `UPDATE` or `DELETE`, a versioned status file, or files from before an
      `ALTER TABLE`.
    """
    format = CarbonFormat(columns, filters)
    catalog = format.catalog(tuple(map(record_read, as_patterns(files, storage_options))))
    return catalog.whole(format.columns, format.filters)
