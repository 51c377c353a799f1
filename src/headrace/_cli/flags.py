"""The flags that say what to read, which every command takes."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

from headrace._cli.views import VIEWS, imported_view, view_named, view_of
from headrace._cli.views.view import View
from headrace._core.errors import ArgumentError
from headrace._storage.paths import as_path

_FORMATS = f"{', '.join(view.name for view in VIEWS)} or MODULE:NAME"
_TYPED = r"(?s:(.*?)):([\w\[\]]+)(?:,|\Z)"


def _flag(help: str, *names: str, metavar: str | None = None, panel: str = "Tables and CSV") -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel)


_records = partial(_flag, panel="Records and literals")


def parse_storage_options(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        options = json.loads(text)
    except ValueError:
        options = None
    if not isinstance(options, dict):
        # The message does not quote the text, since it may hold a secret.
        raise typer.BadParameter("storage options are a JSON object, such as '{\"anon\": true}'")
    return options


def open_view(
    *,
    path: Annotated[str, typer.Argument(help="A file, folder, glob or URL, or - for stdin.")],
    format: Annotated[str | None, typer.Option(help=f"{_FORMATS}. Else it is detected.")] = None,
    compression_type: Annotated[
        str | None, typer.Option(help="gzip, zlib, bz2, xz, zstd, zip or ''. Else it is detected.")
    ] = None,
    storage_options: Annotated[
        str | None, typer.Option(help="For a URL: fsspec's options.", metavar="JSON")
    ] = None,
    columns: Annotated[str | None, _flag("Indices or header names.", metavar="A,B,...")] = None,
    dtype: Annotated[str | None, _flag("Such as float32 or int64.")] = None,
    delimiter: Annotated[str | None, _flag(r"\t is a tab, and \s+ is runs of blanks.")] = None,
    comments: Annotated[list[str] | None, _flag("A marker; may repeat. '' for none.")] = None,
    skip_rows: Annotated[int | None, _flag("Lines to pass over at the top.")] = None,
    max_rows: Annotated[int | None, _flag("The most rows to read.")] = None,
    header: Annotated[bool | None, _flag("By default it is detected.")] = None,
    decimal: Annotated[str | None, _flag("The decimal sign: . or ,")] = None,
    na_values: Annotated[list[str] | None, _flag("A cell that means missing; may repeat.")] = None,
    fill_value: Annotated[str | None, _flag("What those read as.", metavar="NUMBER")] = None,
    skip_empty_rows: Annotated[bool | None, _flag("Rows with nothing in them.")] = None,
    widths: Annotated[str | None, _flag("Fixed field widths.", metavar="N,N,...")] = None,
    fortran: Annotated[bool | None, _flag("Read 6.07-277 as 6.07e-277.", "--fortran")] = None,
    encoding: Annotated[str | None, _flag("The name of a Python codec.")] = None,
    threads: Annotated[int | None, _flag("By default, one for each core.")] = None,
    names: Annotated[str | None, _flag("CSV: for the columns.", metavar="A,B,...")] = None,
    dtypes: Annotated[str | None, _flag("CSV: bytes is text.", metavar="A:TYPE,...")] = None,
    quotes: Annotated[bool | None, _flag("CSV: whether quotes enclose cells.")] = None,
    quotes_style: Annotated[
        str | None, _flag("CSV: how a quote in quotes is written.", metavar="double|backslash")
    ] = None,
    multiline: Annotated[bool | None, _flag("CSV: whether a cell may span lines.")] = None,
    thousands: Annotated[str | None, _flag("CSV: the sign between groups of digits.")] = None,
    dayfirst: Annotated[bool | None, _flag("CSV: how to read 01/02/2024.")] = None,
    date_format: Annotated[str | None, _flag("CSV: such as %d.%m.%Y.")] = None,
    int96_unit: Annotated[
        str | None, _flag("us or ns, for old timestamps.", panel="Parquet")
    ] = None,
    record_bytes: Annotated[int | None, _records("The length of fixed-length records.")] = None,
    header_bytes: Annotated[int | None, _records("What stands before them.")] = None,
    footer_bytes: Annotated[int | None, _records("What stands after them.")] = None,
    length: Annotated[int | None, _flag("The tokens in a window.", panel="Tokens")] = None,
    stride: Annotated[int | None, _flag("From one window to the next.", panel="Tokens")] = None,
    max_bytes: Annotated[int | None, _records("The largest literal to read.")] = None,
) -> View:
    flags = dict(locals())
    del flags["path"], flags["format"], flags["storage_options"]
    options = {
        name: _PARSERS[name](value) if name in _PARSERS else value
        for name, value in flags.items()
        if value is not None
    }
    if style := options.pop("quotes_style", None):
        options["quotes"] = style
    kind = imported_view(format) if format and ":" in format else view_named(format)
    if format is not None and kind is None:
        raise typer.BadParameter(f"{format!r} is not one of {_FORMATS}", param_hint="--format")
    view = view_of(as_path(path, parse_storage_options(storage_options)), kind, options)
    for name in view.unknown_options():
        takers = " and ".join(v.title for v in VIEWS[::-1] if name in {*v.takes, *v.applies})
        raise ArgumentError(f"{flag_of(name)} is for {takers}, not for {view.title}")
    return view


def flag_of(option: str) -> str:
    return "--" + option.replace("_", "-")


def _items(text: str) -> list[int | str]:
    items = [item.strip() for item in text.split(",")]
    return [int(item) if re.fullmatch(r"-?\d{1,18}", item) else item for item in items]


def _types(text: str) -> dict[str, str]:
    """A name may have commas and colons in it, and a type has none."""
    if re.sub(_TYPED, "", text):
        raise typer.BadParameter(f"{text!r} is not like id:bytes,x:int64", param_hint="--dtypes")
    return dict(re.findall(_TYPED, text))


def _number(text: str) -> float:
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a number", param_hint="--fill-value") from None


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "columns": _items,
    "widths": _items,
    "names": lambda text: text.split(","),
    "dtypes": _types,
    "delimiter": lambda text: text.replace(r"\t", "\t"),
    "comments": lambda markers: list(filter(None, markers)) or None,
    "fill_value": _number,
}
