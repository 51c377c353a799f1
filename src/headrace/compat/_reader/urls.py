"""The form that a dataset's URL must have."""

import os
from typing import Any

from headrace._core.errors import ArgumentError


def with_slashes(url: Any) -> str:
    if isinstance(url, str) and "://" in url:
        return url
    if isinstance(url, str) and url.startswith("file:/"):
        return "file://" + url.removeprefix("file:")
    if isinstance(url, str | os.PathLike):
        raise ArgumentError(
            f"a dataset URL needs a scheme, as in {'file://' + os.path.abspath(url)!r}"
        )
    raise ArgumentError(f"a dataset URL must be a string, not {type(url).__name__}")
