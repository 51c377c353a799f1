"""A limit on the size that a compressed cell may declare, checked before any allocation."""

from collections.abc import Callable

SizeCheck = Callable[[int, int, int, int], None]
"""Given an image's height, width, bytes in a pixel and stored bytes, it may raise a ValueError."""

MAX_CELL_BYTES = 256 << 20
MAX_GROWTH = 32
"""A cell that decodes to more than `MAX_CELL_BYTES` may grow only this many times."""


def check_decoded_size(what: str, claimed: int, stored: int) -> None:
    if claimed > max(MAX_CELL_BYTES, MAX_GROWTH * stored):
        raise ValueError(
            f"a cell of {stored:,} bytes claims {what} of {claimed:,} bytes. The limit is "
            f"{MAX_CELL_BYTES >> 20} MiB, or {MAX_GROWTH} times the cell if that is more"
        )


def check_image_cell(height: int, width: int, pixel_bytes: int, stored: int) -> None:
    check_decoded_size("an image", height * width * pixel_bytes, stored)
