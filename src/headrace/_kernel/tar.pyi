from typing import TypeAlias

_Listing: TypeAlias = tuple[bytes, list[str], list[str], int, int, bool, str]
"""The fields of `Members` in _formats/tar/members.py, with the table as bytes."""

def list_buffer(data: bytes | memoryview) -> _Listing: ...
def list_file(path: bytes, size: int) -> _Listing | int:
    """Or an errno, which is 0 if the file has become shorter."""
