"""The commands."""

import re
import sys
from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, Literal

import typer

from headrace._cli import plotting, targets, tokenizing
from headrace._cli.flags import open_view, parse_storage_options
from headrace._cli.grid import GridOptions
from headrace._cli.inspection import inspect_with_remedies
from headrace._cli.output import Report, print_json, print_report, printable
from headrace._cli.remedies import remedies_in
from headrace._cli.views.table import has_a_row
from headrace._cli.views.view import View
from headrace._core.errors import FormatError
from headrace._images.reading import JPEG_LIBRARY
from headrace._storage.paths import as_path
from headrace._storage.urls import Url

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

TargetName: Any = Literal[*targets.TARGETS]
TargetStore = Annotated[
    str | None, typer.Option(help="If they are not --storage-options.", metavar="JSON")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Crop = Literal["center", "random_resized", "pad"]


def _images(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Images", **more)


def with_view(command: Callable[..., None]) -> Callable[..., None]:
    """Gives `command(view, ...)` the flags of `open_view` in place of its first parameter."""
    shared = signature(open_view).parameters

    @wraps(command)
    def run(**flags: Any) -> None:
        store = flags["storage_options"]
        view = open_view(**{name: flags.pop(name) for name in shared})
        if "target" in flags:
            flags["target"] = _target(flags["target"], flags["target_storage_options"], view, store)
        try:
            command(view, **flags)
        except FormatError as error:
            if view.detected and not view.options and not any(remedies_in(str(error))):
                _suggest_another(view, error)
            raise

    # The arguments come in this order, and the source is the first.
    source, *options = shared.values()
    flags = [source, *list(signature(command).parameters.values())[1:], *options]
    parameters = [flag.replace(kind=Parameter.KEYWORD_ONLY) for flag in flags]
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in parameters}
    return run


def _target(path: str, own: str | None, source: View, store: str | None) -> str:
    """The target gets the source's storage options, unless they are for another kind of store."""
    same = not isinstance(source.path, Url) or path.startswith(f"{source.path.scheme}://")
    return as_path(path, parse_storage_options(store if own is None and same else own))


def _suggest_another(view: View, error: FormatError) -> None:
    if view.name == "table":
        error.add_note("If it is not a table of numbers, pass --format csv or --format text")
    elif view.name == "csv" and has_a_row(view.paths[0], {}):
        error.add_note("For a table of numbers with comments, pass --format table")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"headrace {version('headrace')}")
        print(f"JPEG is decoded by {JPEG_LIBRARY or 'Pillow, as this build has no libjpeg-turbo'}")
        raise typer.Exit


@app.callback()
def headrace(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    """Looks at, converts and draws tables, columnar files, arrays, text, records and images."""


@app.command()
@with_view
def inspect(view: View, json: Json = False) -> None:
    """Read it all, and show its dialect, header and shape, and the call that reads it."""
    _show(view, inspect_with_remedies(view), print_json if json else print_report)


@app.command()
@with_view
def head(
    view: View,
    rows: Annotated[int, typer.Option("--rows", "-n", min=0, help="How many.")] = 10,
    json: Json = False,
) -> None:
    """Show the first rows, as they are read."""
    _show(view, view.head(rows), print_json if json else view.print_head)


@app.command()
@with_view
def stats(view: View, json: Json = False) -> None:
    """Show each column's count, range, mean and standard deviation, in bounded memory."""
    _show(view, view.stats(), print_json if json else print_report)


@app.command()
@with_view
def convert(
    view: View,
    target: Annotated[str, typer.Argument(help="The file or URL to write.")],
    to: Annotated[TargetName | None, typer.Option(help="By default, the suffix's.")] = None,
    float32: Annotated[bool, typer.Option("--float32", help="Round float64 to float32.")] = False,
    target_storage_options: TargetStore = None,
) -> None:
    """Write it in another format, whole or not at all. What would lose values is refused."""
    _print_notes(target, targets.convert(view, target, to, float32))


@app.command()
@with_view
def plot(
    view: View,
    target: Annotated[str, typer.Argument(help="The picture: .png, .svg, .pdf or .jpg.")],
    x: Annotated[str | None, typer.Option("--x", help="A column. By default, the row.")] = None,
    log_x: Annotated[bool, typer.Option("--log-x", help="A logarithmic x axis.")] = False,
    log_y: Annotated[bool, typer.Option("--log-y", help="A logarithmic y axis.")] = False,
    samples: Annotated[int, typer.Option(min=1, max=100, help="Tables of each class.")] = 3,
    images: Annotated[int, _images("How many.", min=1, max=400)] = 24,
    size: Annotated[str | None, _images("Resize them.", metavar="HEIGHT[,WIDTH]")] = None,
    crop: Annotated[Crop | None, _images("How they get that shape.")] = None,
    flip: Annotated[bool, _images("Mirror half of them.", "--flip")] = False,
    seed: Annotated[int, _images("For the crops and flips.")] = 0,
    target_storage_options: TargetStore = None,
) -> None:
    """Draw the columns of a table, a sample of each class in a folder, or a grid of images."""
    augmentation: dict[str, Any] = {"crop": crop, "flip": flip, "seed": seed}
    if size or crop:
        if not re.fullmatch(r"[0-9]{1,4}([,x][0-9]{1,4})?", size := size or "224"):
            raise typer.BadParameter(f"{size!r} is not like 224 or 224,320", param_hint="--size")
        augmentation["size"] = (2 * [int(side) for side in re.split("[,x]", size)])[:2]
    axes, grid = plotting.AxisOptions(x, log_x, log_y), GridOptions(images, augmentation)
    _print_notes(target, plotting.plot(view, target, axes, samples, grid))


@app.command()
@with_view
def tokenize(
    view: View,
    target: Annotated[str, typer.Argument(help="A new or empty folder.")],
    tokenizer: Annotated[
        str, typer.Option(help="A tokenizer.json, a name on the Hub, a .model, or tiktoken:NAME.")
    ],
    field: Annotated[str | None, typer.Option(help='Of records. By default, "text".')] = None,
    bos: Annotated[int | None, typer.Option(help="The id before each text.")] = None,
    eos: Annotated[int | None, typer.Option(help="The id after each text.")] = None,
    shard_tokens: Annotated[int, typer.Option(min=1, help="About how many.")] = 100_000_000,
    target_storage_options: TargetStore = None,
) -> None:
    """Tokenise texts into shards for TokenDataset, whole or not at all."""
    marks = {"bos": bos, "eos": eos}
    counts = tokenizing.write_shards(view, target, tokenizer, field, marks, shard_tokens)
    print(f"{printable(target)}: {sum(counts):,} tokens in {len(counts):,} shards")
    if bos is None and eos is None:
        _print_notes(target, ["nothing marks where a text ends. Pass --eos for that"])


def _print_notes(path: str, notes: list[str]) -> None:
    for note in notes:
        print(f"headrace: {printable(path)}: {note}", file=sys.stderr)


def _show(view: View, report: Report, printer: Callable[[Report], None]) -> None:
    printer({"path": view.path, "format": view.name, **report})
