"""`CsvDataset`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal

from headrace._formats.csv import CsvFormat, ReadCsv
from headrace._sources.base import FileDataset
from headrace._storage.urls import StorageOptions


class CsvDataset(FileDataset):
    r"""The rows of CSV files, as dicts by column name. Text is UTF-8 `bytes`.

    - `columns`: names or indices, in the order wanted.
    - `dtypes`: a dict by name, a list, or one dtype for all. Each is an integer or float dtype,
      `bool`, `bytes` or `str` for text, or `datetime64` in `D`, `s`, `ms`, `us` or `ns`. An
      `element_spec` works too. A cell that its type would change, such as `1.5` in an integer, is a
      bad row. Declared numbers may have leading zeros, and declared booleans may be `1`, `0`, `on`
      or `off`.
    - `delimiter`: one ASCII character. Comma, semicolon, tab, bar, Excel's `sep=;`, and single
      spaces between three or more numbers are detected.
    - `header`: `"auto"`, or whether the first row is the header. Without one, the columns are
      `column_0`, `column_1` and so on.
    - `names`: a name for every column. With `header=True` they replace the header.
    - `skip_rows`: lines to skip unread.
    - `skip_empty_rows`: by default, blank lines and rows of bare delimiters are skipped, but the
      latter are kept if you pass a `fill_value` or `""` in `na_values`. True skips both. False
      keeps the latter, and the blank lines of a file with one column.
    - `comments`: one marker or several. A row that starts with one is skipped.
    - `quotes`: False makes `"` plain text. `"double"` or `"backslash"` says that a quote within
      quotes is always doubled, or always escaped as Spark does. By default, Spark's way is used if
      the first 100 rows show it, and in any row that cannot be read otherwise.
    - `multiline`: False makes a line end within quotes an error.
    - `decimal`, `thousands`: `"."` or `","`. The latter may also be a space, a no-break space or an
      apostrophe.
    - `na_values`: more texts that mark a missing value.
    - `fill_value`: what a missing number or boolean becomes, or a dict by name.
    - `dayfirst`: whether `03/04/2024` is in April.
    - `date_format`: a `strptime` format, as a dict by name, or one for every column that it fits or
      that `dtypes` makes a date.
    - `encoding`: a Python codec. A cell that it cannot decode is a bad row.

    **Types.** An undeclared column gets the first of these that fits all its cells in all files, so
    the type never depends on where a value stands or on the partition:

    - int64, then uint64: digits with a sign and thousands separators.
    - float64: also `.5`, `1e3`, `1.5D+02`, `nan` and `inf`, if no integer is above 2**53. As in a
      spreadsheet, `$5` and `5 €` are 5, `($5)` and `5.0-` are -5, `$-` is 0, and `5%` is 0.05.
      Other numbers show what the comma in `1,234` is. `1.234` is a decimal, unless the delimiter is
      a semicolon or other numbers have a decimal comma.
    - bool: `true` and `false` in any case, or both words of `yes`/`no`, `y`/`n`, `t`/`f` or
      `wahr`/`falsch`.
    - `datetime64[D]`: `2024-03-14`, `2024/3/14`, `14.03.2024`, `3/14/2024`, `14 March 2024`,
      `14-Mar-2024` or `Mar 14, 2024`.
    - `datetime64[us]`: those with a time, such as `T13:05`, `1:05 PM` or `13:05:00.25+01:00`. A
      zone is converted to UTC, and more than six decimals make it `ns`.
    - text: everything else, including `007`, `+4915112345678` and a column with no value.

    Ambiguous columns stay text until an option settles them. `6,049` needs `thousands` or
    `decimal`, dates with no day above 12 need `dayfirst`, two-digit years need `date_format`, and
    numbers mixed with a word need `na_values` or `comments`. A type in `dtypes` converts a mix of
    times with and without a zone (as UTC), two currencies, numbers with and without `%`, and
    `(3.1)` or `1990-` (as negative). A declared column goes by the options alone.

    Finding types takes a pass over all files before the first row, on all threads and in bounded
    memory. The result is kept for later epochs, in a pickle and in a state, but not in JSON.
    Resuming repeats the pass only after `global_shuffle`, if a file has changed, or if the types
    take over 24 kB. A file that changes or arrives later is checked against them. Declaring every
    column avoids the pass, and is required for a pipe.

    **Missing values.** Outside text columns these are an empty cell, `" "`, `NA`, `N/A`, `n/a`,
    `#N/A`, `<NA>`, `NaT`, `NULL`, `null`, `None`, `\N`, `?`, `-`, `--` and `na_values`. They become
    `fill_value`, or NaT among dates. If an integer or boolean column cannot hold that, a detected
    type becomes float64, and a declared one has a bad row. Text is changed only by its own entry in
    a `fill_value` dict.

    **Headers.** `"auto"` compares the first row with up to 100 below it, and skips titles above it.
    These are headers: words above numbers or dates; years or dates above other values; pandas'
    `,0,1`; `0,1,2` between commas above floats; `0,1` above words; and R's header with one name too
    few, whose row names become `column_0`. Words above words are a header, unless they recur or
    look like the rows below. A row that could be either is an error that asks for `header`, as are
    two possible headers. Nothing reveals plain words with no header (`header=False`), numeric names
    that look like data (`header=True`), or a title directly above a single column or a file of
    words (`skip_rows`).

    Names match regardless of case and surrounding spaces. An unnamed column is called by its index,
    and a repeated name becomes `a.1`. Later files may have another column order or delimiter, but
    without `columns` they need the same columns.

    **Rows** end in LF, CRLF or CR, and may all end in spare delimiters. Spaces outside quotes and
    byte-order marks are dropped. A bad row raises one `FormatError` with its line, and reading
    continues after it. A row is bad if it has the wrong number of cells, repeats the header, leaves
    a quote open, or has 32 MiB or more. Between tabs or bars, so is a quote that joins lines which
    look like rows: pass `quotes=False` or `quotes="double"`.

    **Splits.** Uncompressed UTF-8 files are read in byte ranges. Only earlier text shows whether a
    line end is quoted, so a reader that starts in mid-file first scans the bytes before it. To
    fetch only its own bytes from a store, a partition needs complete `dtypes` and
    `multiline=False`.

    >>> _ = Path("towns.csv").write_text('town,zip,area\n"Salem, MA",01970,21.5\nTroy,12180,27\n')
    >>> next(iter(hr.CsvDataset("towns.csv")))
    {'town': b'Salem, MA', 'zip': b'01970', 'area': np.float64(21.5)}
    >>> next(iter(hr.CsvDataset("towns.csv", columns=["area"], dtypes=np.float32).batch(2)))
    {'area': array([21.5, 27. ], dtype=float32)}
    """

    def __init__(
        self,
        files: Any,
        *,
        columns: Sequence[int | str] | None = None,
        dtypes: Any = None,
        delimiter: str | None = None,
        header: bool | Literal["auto"] = "auto",
        names: Sequence[str] | None = None,
        skip_rows: int = 0,
        skip_empty_rows: bool | None = None,
        comments: str | Sequence[str] | None = None,
        quotes: bool | Literal["double", "backslash"] = True,
        multiline: bool = True,
        decimal: str | None = None,
        thousands: str | None = None,
        na_values: str | float | Sequence[str | float] = (),
        fill_value: float | Mapping[str, float | str | bytes] = math.nan,
        dayfirst: bool | None = None,
        date_format: str | Mapping[str, str] | None = None,
        encoding: str = "utf-8",
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        storage_options: StorageOptions = None,
        name: str | None = None,
    ) -> None:
        given = locals()  # The options of the format are parameters of the same names.
        format = CsvFormat(**{f.name: given[f.name] for f in fields(CsvFormat) if f.name in given})
        self._read(files, format, None, num_parallel_reads, name, storage_options, ReadCsv)
