"""The `headrace` command."""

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
