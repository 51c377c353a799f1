"""A limit on the size that a compressed cell may declare, checked before any allocation."""

MAX_CELL_BYTES = 256 << 20
MAX_GROWTH = 32
"""A cell that decodes to more than `MAX_CELL_BYTES` may grow only this many times."""


def check_decoded_size(what: str, claimed: int, stored: int) -> None:
    if claimed > max(MAX_CELL_BYTES, MAX_GROWTH * stored):
        raise ValueError(
            f"a cell of {stored:,} bytes claims {what} of {claimed:,} bytes. The limit is "
            f"{MAX_CELL_BYTES >> 20} MiB, or {MAX_GROWTH} times the cell if that is more"
        )
