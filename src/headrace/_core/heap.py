"""Keeping the allocator from giving back memory that the next block needs."""

from functools import cache

_BYTES = 8 << 20


@cache
def keep_freed_blocks() -> None:
    """glibc returns free memory to the system beyond twice the largest piece that it has seen
    freed; see mallopt(3). With nothing larger than a block, a stream would fault in its pages
    again and again. This piece is never touched, so it takes no memory."""
    bytes(_BYTES)
