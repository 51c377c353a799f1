"""Compressed streams: telling them apart, and decoding them in bounded memory."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Protocol

from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError

MAGIC_BYTES = 10
"""How much of a file's top tells its compression."""

# Fixed, so that the block size cannot change how much of a damaged file is delivered.
_OUTPUT_BYTES = 1 << 18
# A decoder copies the input that follows its member, so it is given little at a time.
_INPUT_BYTES = 1 << 16
# ISA-L misreads a gzip header with optional fields unless it gets it in one piece.
_HEADER_BYTES = 1 << 12
# xz -9 needs 65 MiB. A header may ask for gigabytes.
_XZ_MEMORY_BYTES = 256 << 20


class _Decoder(Protocol):
    """Decodes one member, as `bz2.BZ2Decompressor` does."""

    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


_Start = tuple[_Decoder, type[Exception]]
"""A fresh decoder, and what it raises on damage."""


def _deflate(gzip: bool) -> _Start:
    from isal import igzip_lib as isal

    decoder = isal.IgzipDecompressor(isal.DECOMP_GZIP if gzip else isal.DECOMP_ZLIB)
    return decoder, isal.IsalError  # type: ignore[return-value]  # Its stub calls it an instance.


def _bz2() -> _Start:
    import bz2

    return bz2.BZ2Decompressor(), OSError


def _xz() -> _Start:
    import lzma

    return lzma.LZMADecompressor(lzma.FORMAT_XZ, _XZ_MEMORY_BYTES), lzma.LZMAError


def _zstd() -> _Start:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    return zstd.ZstdDecompressor(), zstd.ZstdError


@dataclass(frozen=True, slots=True)
class _Codec:
    suffixes: tuple[str, ...]
    magics: tuple[bytes, ...]
    start: Callable[[], _Start]


_CODECS = {
    "GZIP": _Codec((".gz", ".gzip", ".bgz"), (b"\x1f\x8b\x08",), partial(_deflate, gzip=True)),
    "ZLIB": _Codec(
        (".zz", ".zlib"),
        tuple(
            header.to_bytes(2)
            for method in range(0x08, 0x80, 0x10)
            for header in range(method << 8, (method + 1) << 8)
            if header % 31 == 0 and not header & 0x20
        ),
        partial(_deflate, gzip=False),
    ),
    # With the mark of the first block or of the end, since "BZh9" alone could be text.
    "BZ2": _Codec(
        (".bz2",),
        tuple(
            b"BZh%d%b" % (n, mark) for n in range(1, 10) for mark in (b"1AY&SY", b"\x17rE8P\x90")
        ),
        _bz2,
    ),
    "XZ": _Codec((".xz",), (b"\xfd7zXZ\0",), _xz),
    # A frame, or one of the sixteen kinds of skippable frame.
    "ZSTD": _Codec(
        (".zst", ".zstd"),
        (b"\x28\xb5\x2f\xfd", *(b"%c\x2a\x4d\x18" % first for first in range(0x50, 0x60))),
        _zstd,
    ),
}
_NAMES = {"": "", "BZIP2": "BZ2"} | {name: name for name in _CODECS}
# zlib's two bytes are too few to tell it from text, such as "x^2".
_TELLTALES = tuple(m for name, codec in _CODECS.items() if name != "ZLIB" for m in codec.magics)

SUFFIXES = {suffix: name for name, codec in _CODECS.items() for suffix in codec.suffixes}


def check_compression(name: object) -> str | None:
    """`name` as it is spelt inside: None (go by the suffix), "" (plain), or one in capitals."""
    if name is None:
        return None
    if not isinstance(name, str):
        raise ArgumentTypeError(f"compression_type is a str or None, not {type(name).__name__}")
    known = _NAMES.get(name.upper(), SUFFIXES.get(f".{name.lower()}"))
    if known is None:
        names = ", ".join(f'"{name}"' for name in _CODECS)
        raise ArgumentError(
            f'compression_type must be None (go by the suffix), "" (plain) or one of {names}, '
            f"not {name!r}"
        )
    return known


def refuse_compressed(path: str, top: bytes) -> None:
    """Raises if `top`, the start of a file that was taken as plain, is compressed."""
    if top.startswith(_TELLTALES):
        found = _compression_in(top)
        raise FormatError(f"{path}: byte 0: this is {found.lower()} data, not text. {_fix(found)}")


def may_become_magic(top: bytes) -> bool:
    """Whether `refuse_compressed` needs more than `top` to decide."""
    return any(len(magic) > len(top) and magic.startswith(top) for magic in _TELLTALES)


def decompress(path: str, name: str, raw: Iterator[bytes]) -> Generator[bytes, None, None]:
    """The content of all members of the stream `raw`, in pieces that are never empty."""
    codec = _CODECS[name]
    source = _Source(raw)
    if not (top := source.peek()).startswith(codec.magics):
        raise _wrong_format(path, name, top)
    while True:
        yield from _member(path, name, source)
        end = source.offset
        padded = source.skip_zeros()
        if not (top := source.peek()):
            return
        # Only xz allows zeros between members. Elsewhere they are a hole where data was lost.
        if (padded and name != "XZ") or not top.startswith(codec.magics):
            found = "zeros and then more data" if padded else repr(top)
            raise FormatError(
                f"{path}: byte {end}: found {found} after the end of the {name.lower()} data. "
                "The file is damaged or cut short, or something was appended to it"
            )


class _Source:
    """Compressed bytes, with a count of those taken and a way to hand some back."""

    def __init__(self, raw: Iterator[bytes]) -> None:
        self._pieces = chain.from_iterable(
            (piece[at : at + _INPUT_BYTES] for at in range(0, len(piece), _INPUT_BYTES))
            for piece in raw
        )
        self._held = b""
        self.offset = 0

    def take(self) -> bytes:
        data, self._held = self._held or next(self._pieces, b""), b""
        self.offset += len(data)
        return data

    def give_back(self, data: bytes) -> None:
        self._held = data + self._held
        self.offset -= len(data)

    def peek(self) -> bytes:
        """The top of the next member. The next `take` has its whole header."""
        while len(self._held) < _HEADER_BYTES and (more := next(self._pieces, b"")):
            self._held += more
        return self._held[:MAGIC_BYTES]

    def skip_zeros(self) -> bool:
        """Returns whether there were any."""
        start = self.offset
        while data := self.take():
            if rest := data.lstrip(b"\0"):
                self.give_back(rest)
                break
        return self.offset > start


def _member(path: str, name: str, source: _Source) -> Generator[bytes, None, None]:
    decoder, damage = _CODECS[name].start()
    while not decoder.eof:
        data = source.take() if decoder.needs_input else b""
        exhausted = decoder.needs_input and not data
        try:
            piece = decoder.decompress(data, _OUTPUT_BYTES)
        except damage as error:
            raise FormatError(
                f"{path}: byte {source.offset}: the {name.lower()} data up to here cannot be "
                f"decoded ({error}). The file is probably damaged"
            ) from None
        if piece:
            yield piece
        elif exhausted and not decoder.eof:
            raise _cut_short(path, name, source.offset)
    source.give_back(decoder.unused_data)


def _compression_in(top: bytes) -> str:
    return next((name for name, codec in _CODECS.items() if top.startswith(codec.magics)), "")


def _fix(name: str) -> str:
    rename = (
        f"End its name in {_CODECS[name].suffixes[0]}" if name else "Take the suffix off its name"
    )
    return f'{rename}, or pass compression_type="{name}" to a reader that takes it'


def _cut_short(path: str, name: str, offset: int) -> FormatError:
    return FormatError(
        f"{path}: byte {offset}: the file ends before its {name.lower()} data does. "
        "It was cut short, or is still being written"
    )


def _wrong_format(path: str, name: str, top: bytes) -> FormatError:
    if any(magic.startswith(top) for magic in _CODECS[name].magics):
        return _cut_short(path, name, len(top))
    found = _compression_in(top)
    what = f"it is {found.lower()}" if found else f"it starts with {top!r}"
    return FormatError(f"{path}: byte 0: this is not {name.lower()} data: {what}. {_fix(found)}")
