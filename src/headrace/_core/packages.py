"""Packages that only some users need."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from headrace._core.errors import MissingPackageError


def is_a(value: object, module: str, name: str) -> bool:
    """Whether it is of this class, whose module is not imported to ask."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


@contextmanager
def needing(module: str, purpose: str, install: str | None = None) -> Iterator[None]:
    """Around an import of `module`. One that is there but broken keeps its own error."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != module:
            raise
        raise MissingPackageError(
            f"{purpose} needs {module}: pip install {install or module}", name=module
        ) from None
