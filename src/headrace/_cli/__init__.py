"""The `headrace` command. See docs/cli.md for examples, and `--help` for each flag.

**Choosing a format.** Without `--format`, the first of these that fits is used:

- `carbon`: `.carbondata`, or a folder that holds such a file.
- `tokens`: any file with `--length`.
- `webdataset`: `.tar`, also compressed, or a folder in which at least a third of the files are.
- `images`: an image suffix, or a folder in which at least half of the files have one.
- `npy`, `parquet`, `hdf5`, `arrow`, `json`: their usual suffixes or first bytes, or a folder of
  such files.
- `classes`: any other folder.
- `fixed`: any file with `--record-bytes`.
- `tfrecord`: `.tfrecord`, `.tfrecords`, `.tfrec`, or a file that starts with a record.
- `literal`: `.literal`, or a file that starts with a shape.
- `csv`: `.csv` or `.tsv` with a header, or with no all-numeric row near its top.
- `text`: a file whose top is mostly words, with no row of numbers.
- `table`: any other file, any pipe, and a file of numbers with an option that CSV lacks, `--dtype`
  or `--comments`.

A glob has the format of its first file. A workbook must be saved as CSV first.

**Flags.** Each option of `read_table` and `CsvDataset` is a flag, apart from `offset` and `length`.
Lists look like `--columns z,0` and `--dtypes id:bytes,x:float32`. `--comments` and `--na-values`
may be repeated, and `--comments ''` turns comments off. `quotes="backslash"` is
`--quotes-style backslash`. `--storage-options` takes JSON.

**`inspect`** also lists the stored types, nulls and `Unischema` of Parquet and CarbonData, and the
feature spec that parses each feature of Examples. It decodes every image, and lists those that fail
with exit status 0. It never changes a flag of yours, and a pipe gets only one try.

**`head`** reads only the top, so the CSV types are those of the top. It shows at most 32 columns
and 64 characters of a cell, and escapes control characters. For class folders it shows the first
file of each class.

**`stats`** gives `count`, `min`, `max`, `mean` and `std` over the finite values, and counts the
others as `nan` (with nulls) and `inf`. `std` divides by `count`. Text and records are described by
their length, images by their size, and lists by all their values. `head` and `stats` read tables as
float64, to show the file's own digits.

`--json` prints strict JSON with every column and digit. NaN is `null`, and the infinities are
`"inf"` and `"-inf"`. Examples and custom formats are read twice by `stats`, `convert` and (custom
formats only) `plot`, so they cannot come from a pipe. A literal is always held whole, up to
`--max-bytes`.

**`convert`** goes by the target's suffix or `--to`, and a further suffix such as `.gz` compresses.
The target appears whole or not at all, so it may be the source, but not a pipe or device. A target
URL uses `--storage-options`, unless those belong to a source in another kind of store or you pass
`--target-storage-options`.

- `csv`, `tsv`: a column for each value, with every digit. Ragged lists, complex numbers and bytes
  that are not text are refused. Text that starts with `=`, `+`, `-`, `@`, a tab or a carriage
  return gets a leading `'`, so that a spreadsheet does not run it. `-inf` gets a leading space, for
  which pandas needs `skipinitialspace=True`.
- `table` (`.txt`, `.dat`): the same with tabs, and without text and dates.
- `parquet`: each column with its type, apart from complex numbers.
- `carbon` (`.carbon`): a folder, which replaces a table that is there. See `write_carbon`.
- `npz`: an array for each column, with text as UTF-8. Ragged lists and bytes that end in zero are
  refused.
- `npy`, `literal`: one array without names. Text, dates and integers that would be rounded to
  floats are refused. As for `npz`, the cells wait in a temporary file.
- `tfrecord`: an Example for each row, with dates as text. Records and lines are copied as they are.
  Floats that float32 would round need `--float32`, which also rounds inside lists, structs and
  maps.
- `fixed` (`.bin`): the bytes of each record or row, which must all have one length.

Unnamed numbers become one array or feature, `values`. Class folders give `table`, `label` and
`class`, and image folders have `file` and `image` in place of `table`. A feature that an Example
lacks becomes an empty list. A table is read as float64, and an integer that this would round is
refused.

Between Parquet and CarbonData every value and null is kept. For other targets, a struct gives a
field for each member, decimals and times of day become text, and zoned timestamps become UTC. A
null is an empty cell in CSV and is refused elsewhere, as are maps and ragged lists of lists.

**`plot`** writes `.png`, `.svg`, `.pdf` or `.jpg`. Each of the first 12 numeric columns gets a
panel, against the row number or `--x`. A long table keeps the lowest and highest value of each of a
few thousand ranges, so no peak is lost. Class folders show `--samples` files of each class. Images
are drawn as a grid, as are Parquet, Arrow, HDF5 and NumPy files whose rows hold images, unless you
pass `--x` or `--columns`.

**Custom formats.** `--format MODULE:NAME` looks for the module on Python's path, and then in the
working folder. Nothing in a data file ever chooses code. Each dict key or tuple index is a column,
a lone string is `record`, and a lone array is `values`. Nested dicts count as structs, and arrays
of varying shape as lists. A column whose values have no common type is refused.
"""

import signal
import sys

import typer

from headrace._cli.commands import app
from headrace._cli.output import printable
from headrace._cli.remedies import with_flags
from headrace._core.errors import HeadraceError


def main() -> None:
    # End silently when the reader goes away, as in `headrace head -n 1000 a.txt | head`.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    """Returns the exit status."""
    try:
        return app(arguments or ["--help"], "headrace", standalone_mode=False) or 0
    except typer.BadParameter as error:
        message, status = error.format_message(), 2
    except typer.TyperException as error:
        hint = "put a glob in quotes, or " * ("extra argument" in str(error))
        message, status = f"{error} ({hint}see --help)", 2
    except (HeadraceError, OSError) as error:
        sentences = [str(error), *getattr(error, "__notes__", ())]
        message, status = with_flags(". ".join(s.removesuffix(".") for s in sentences)), 1
    print(f"headrace: {printable(message)}", file=sys.stderr)
    return status
