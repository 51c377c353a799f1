"""The datasets of lines, and of JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from headrace._formats.json.format import JsonFormat
from headrace._formats.lines import LineFormat
from headrace._sources.base import FileDataset, either
from headrace._storage.urls import StorageOptions


class TextLineDataset(FileDataset):
    r"""The lines of files, as undecoded `bytes` without their `\n` or `\r\n`.

    `filenames` is tf.data's name for `files`, and `buffer_size` has no effect.

    Empty lines, a lone `\r`, NUL and invalid UTF-8 are kept. A UTF-8 byte-order mark at the start
    of a file is dropped, and a last line needs no line end. A file in UTF-16 or UTF-32, or whose
    lines all end in a lone `\r`, raises `FormatError`: convert it first.

    Prose and JSON can be data here. So a folder that holds only documents such as a README is read,
    and so are its JSON files, unless each is named `dataset_info.json`, `dataset_infos.json`,
    `dataset-metadata.json`, `datapackage.json` or `metadata.json`.

    >>> _ = Path("words.txt").write_text("one\ntwo\n")
    >>> list(hr.TextLineDataset("words.txt"))
    [b'one', b'two']
    """

    def __init__(
        self,
        files: Any = None,
        compression_type: str | None = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        filenames: Any = None,
        storage_options: StorageOptions = None,
    ) -> None:
        format = LineFormat(compression_type)
        self._read(
            either(files, filenames), format, buffer_size, num_parallel_reads, name, storage_options
        )


class JsonDataset(FileDataset):
    r"""A dict for each record of JSON Lines files, arrays of objects, or concatenated objects.

    A file is never held whole. A byte-order mark, CRLF, blank lines, `NaN` and `Infinity` are fine.

    - `columns`: keys and dotted paths. One that a record lacks is None. Other keys are validated
      and skipped, which is faster than reading them.
    - `dtypes`: a dict by key. It gives a key the same dtype in every batch, and makes nested lists
      of numbers one array. A value that does not fit is a bad record.
    - `fill_value`: a dict by key of what replaces null or a missing key. `padded_batch` and
      `ragged_batch` need it for a key that may be None.

    Text is `str`, and numbers and booleans are int64, float64 and bool, though an integer beyond
    int64 stays an `int`. A list of numbers is an array. Any other list, also an empty one, stays a
    list, and still does if a `map` passes it on as a field. A batch is float64 where integers meet
    floats, and an object array where some rows have None. `element_spec` is guessed from the first
    128 rows.

    A bad record raises one `FormatError` with `path:line`, and `ignore_errors` loses only that
    record. In an array, unmatched quotes or brackets lose the rest of the file. Only uncompressed
    JSON Lines can be cut by bytes, so give each partition a few files of any other kind.

    >>> _ = Path("notes.jsonl").write_text('{"text": "hello", "meta": {"stars": 3}}\n')
    >>> list(hr.JsonDataset("notes.jsonl", columns=["text", "meta.stars", "url"]))
    [{'text': 'hello', 'meta.stars': np.int64(3), 'url': None}]
    """

    def __init__(
        self,
        files: Any,
        *,
        columns: Sequence[str] | None = None,
        dtypes: Mapping[str, Any] | None = None,
        fill_value: Mapping[str, Any] | None = None,
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        format = JsonFormat(columns, dtypes, fill_value, compression_type)
        self._read(files, format, None, num_parallel_reads, name, storage_options)
