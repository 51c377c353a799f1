"""The images among records: finding them, and counting their kinds."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from headrace._cli.fields import json_value, members_of
from headrace._cli.output import Report, with_progress
from headrace._core.errors import FormatError
from headrace._core.pool import in_order, thread_count
from headrace._images import pillow
from headrace._images.decoding import encoded_in, name_in, viewed

_SHOWN_SIZES = 10
_LABELS = ("class", "cls", "label", "labels", "y", "txt", "text", "caption")
_LEAST_SIDE = 8


class Picture(NamedTuple):
    name: str
    label: str
    content: Any
    """The bytes of a file, the pixels, or the error from reading it."""


def _file_in(value: Any) -> Any:
    try:
        return encoded_in(value)
    except (FormatError, OSError) as error:
        return error


def _is_image(name: str, value: Any) -> bool:
    if (data := _file_in(value)) is not None:
        named = pillow.is_image_name(name_in(value) or f".{name}")
        return named or (not isinstance(data, Exception) and pillow.is_image(data))
    shape: Any = value.shape if isinstance(value, np.ndarray) and value.dtype.kind in "uf" else ()
    if len(shape) != 3 or sorted(shape)[1] < _LEAST_SIDE:
        return False
    return shape[0] in (1, 3, 4) or shape[2] in (1, 3, 4)


def pictures_in(record: Any, number: int) -> list[Picture]:
    members = members_of(record)
    key = members.get("__key__", f"row {number}")
    found = {name: value for name, value in members.items() if _is_image(name, value)}
    label = next((members[name] for name in _LABELS if name in members and name not in found), "")
    return [
        Picture(f"{key}.{name}", str(json_value(label)).strip(), _file_in(value) or value)
        for name, value in found.items()
    ]


def described(picture: Picture) -> Report:
    """It decodes the whole of a file, and so finds what a pass over it would."""
    facts = {"file": picture.name, "class": picture.label}
    if isinstance(data := picture.content, Exception):
        return facts | {"problem": str(data).removeprefix(f"{picture.name}: ")}
    try:
        pixels = viewed(data, 3)
    except ValueError as error:
        return facts | {"problem": str(error)}
    format, mode = pillow.kind_of(data)
    mode += ", 16 bits" * (pixels.dtype == np.uint16 and "16" not in mode)
    height, width = pixels.shape[:2]
    return facts | {"format": format, "mode": mode, "width": width, "height": height}


def all_described(pictures: Iterable[Picture], total: int | None) -> Iterator[Report]:
    with closing(in_order(described, pictures, thread_count())) as each:
        yield from with_progress(each, total, "images", lambda _: 1, "Decoding")


def survey(images: Iterable[Report]) -> Report:
    counts, bad = defaultdict[str, Counter[Any]](Counter), []
    for image in images:
        if "problem" in image:
            bad.append({"cannot be decoded": image["file"], "why": image["problem"]})
        else:
            counts["sizes"][image["width"], image["height"]] += 1
            counts["modes"][image["format"], image["mode"]] += 1
    sizes = counts["sizes"]
    report: Report = {"images": sizes.total() + len(bad), "undecodable": len(bad)}
    for at, side in enumerate(("widths", "heights") if sizes else ()):
        report[side] = f"{min(size[at] for size in sizes)} to {max(size[at] for size in sizes)}"
    common: list[Report] = [
        {"size": "{} x {}".format(*size), "images": n} for size, n in sizes.most_common()
    ]
    if len(rest := common[_SHOWN_SIZES:]) > 1:
        others = {"size": f"{len(rest):,} others", "images": sum(row["images"] for row in rest)}
        common[_SHOWN_SIZES:] = [others]
    modes = [{"format": f, "mode": m, "images": n} for (f, m), n in counts["modes"].most_common()]
    return report | {"sizes": common, "modes": modes, "bad": bad}
