"""Compressed streams: telling them apart, and decoding them in bounded memory."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple, Protocol

from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError

MAGIC_BYTES = 265
"""How many of a file's first bytes identify its compression. The signature of tar ends there."""
ZIP = "ZIP"

# This is fixed, so that the block size cannot change how much of a damaged file is delivered.
_OUTPUT_BYTES = 1 << 18
# A decoder copies the input that follows its member, so it is given little at a time.
_INPUT_BYTES = 1 << 16
_START_BYTES = 10
_MOST_HEADER_BYTES = 1 << 20
# xz -9 needs 65 MiB, but a damaged header may ask for gigabytes.
_XZ_MEMORY_BYTES = 256 << 20


class _Decompressor(Protocol):
    """Decodes one member, as `bz2.BZ2Decompressor` does."""

    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


class Compressor(Protocol):
    def compress(self, data: bytes | memoryview, /) -> bytes: ...
    def flush(self) -> bytes: ...


class _Codec(NamedTuple):
    compressor: Callable[[], Compressor]
    decompressor: Callable[[], _Decompressor]
    damage: type[Exception]
    """What the decompressor raises for damaged data."""


def codec_of(name: str) -> _Codec:
    """Each library is imported when it is first needed. Zip is not a codec: see `zips`."""
    if name in ("GZIP", "ZLIB"):
        from isal import igzip_lib, isal_zlib

        gzip = name == "GZIP"
        flag = igzip_lib.DECOMP_GZIP if gzip else igzip_lib.DECOMP_ZLIB
        return _Codec(
            partial(isal_zlib.compressobj, wbits=isal_zlib.MAX_WBITS + 16 * gzip),
            partial(igzip_lib.IgzipDecompressor, flag),
            igzip_lib.IsalError,  # type: ignore[arg-type]  # Its stub calls it an instance.
        )
    if name == "BZ2":
        import bz2

        return _Codec(bz2.BZ2Compressor, bz2.BZ2Decompressor, OSError)
    if name == "XZ":
        import lzma

        decompressor = partial(lzma.LZMADecompressor, lzma.FORMAT_XZ, _XZ_MEMORY_BYTES)
        return _Codec(lzma.LZMACompressor, decompressor, lzma.LZMAError)
    assert name == "ZSTD"
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    # `zstd --long=31` makes the largest window there is. Only as much as is filled takes memory.
    window = zstd.DecompressionParameter.window_log_max
    return _Codec(
        # Unlike the other formats, zstd writes a checksum only when asked.
        partial(zstd.ZstdCompressor, options={zstd.CompressionParameter.checksum_flag: 1}),
        partial(zstd.ZstdDecompressor, options={window: window.bounds()[1]}),
        zstd.ZstdError,
    )


class _Signature(NamedTuple):
    suffixes: tuple[str, ...]
    magics: tuple[bytes, ...]


_ZLIB_MAGICS = tuple(
    header.to_bytes(2)
    for method in range(0x08, 0x80, 0x10)
    for header in range(method << 8, (method + 1) << 8)
    if header % 31 == 0 and not header & 0x20
)
# "BZh9" alone could be text, so the marker of the first block, or of the end, must follow.
_BZ2_MAGICS = tuple(b"BZh%d%b" % (n, m) for n in range(1, 10) for m in (b"1AY&SY", b"\x17rE8P\x90"))
# zstd data starts with a frame, or with one of the sixteen kinds of skippable frame.
_ZSTD_MAGICS = (b"\x28\xb5\x2f\xfd", *(b"%c\x2a\x4d\x18" % first for first in range(0x50, 0x60)))
SUPPORTED = {
    "GZIP": _Signature((".gz", ".gzip", ".bgz"), (b"\x1f\x8b\x08",)),
    "ZLIB": _Signature((".zz", ".zlib"), _ZLIB_MAGICS),
    "BZ2": _Signature((".bz2",), _BZ2_MAGICS),
    "XZ": _Signature((".xz",), (b"\xfd7zXZ\0",)),
    "ZSTD": _Signature((".zst", ".zstd"), _ZSTD_MAGICS),
    # A zip starts with a file, with the end of an empty directory, or with the mark of a split one.
    ZIP: _Signature((".zip",), (b"PK\3\4", b"PK\5\6", b"PK\7\x08")),
}
_UNSUPPORTED = {
    "7z": _Signature((".7z",), (b"7z\xbc\xaf\x27\x1c",)),
    "rar": _Signature((".rar",), (b"Rar!\x1a\x07",)),
    "lz4": _Signature((".lz4",), (b"\x04\x22\x4d\x18", b"\x02\x21\x4c\x18")),
    "compress (.Z)": _Signature((".z",), (b"\x1f\x9d",)),
    "lzip": _Signature((".lz",), (b"LZIP\1",)),
    "lzma": _Signature((".lzma",), (b"\x5d\0\0",)),
    "lzop": _Signature((".lzo",), (b"\x89LZO\0",)),
    "snappy": _Signature((".sz", ".snappy"), (b"\xff\6\0\0sNaPpY",)),
    "tar": _Signature((".tar", ".tgz", ".tbz2", ".txz"), ()),
}
_TAR_AT, _TAR_MAGICS = 257, (b"ustar\x0000", b"ustar  \0")
# Brotli and Hadoop's framings have no signature, so only the suffix identifies them.
_WITHOUT_MAGIC = (".br", ".snappy", ".lz4", ".deflate")
_NOT_TEXT = re.compile(rb"[\0-\x08\x0e-\x1a]")
_NAMES = {"": "", "BZIP2": "BZ2"} | {name: name for name in SUPPORTED}
# zlib's two bytes are too few to tell it from text, such as "x^2".
_DETECTABLE = {name: kind for name, kind in (SUPPORTED | _UNSUPPORTED).items() if name != "ZLIB"}
_MAGICS = tuple(magic for kind in _DETECTABLE.values() for magic in kind.magics)
_FIRST_BYTES = frozenset(magic[:2] for magic in _MAGICS)

SUFFIXES = {suffix: name for name, kind in SUPPORTED.items() for suffix in kind.suffixes}


def check_compression(name: object) -> str | None:
    """Normalises a user's `name` to None (detect it), "" (plain), or a name in capitals."""
    if name is None:
        return None
    if not isinstance(name, str):
        raise ArgumentTypeError(f"compression_type is a str or None, not {type(name).__name__}")
    known = _NAMES.get(name.upper(), SUFFIXES.get(f".{name.lower()}"))
    if known is None:
        names = ", ".join(f'"{name}"' for name in SUPPORTED)
        raise ArgumentError(
            f'compression_type must be None (find it out), "" (plain) or one of {names}, '
            f"not {name!r}"
        )
    return known


def detect_signature(top: bytes) -> str:
    """The compression or archive whose signature the first bytes `top` have, or "" for none."""
    if top[:2] in _FIRST_BYTES and top.startswith(_MAGICS):
        return next(name for name, kind in _DETECTABLE.items() if top.startswith(kind.magics))
    return "tar" if top.startswith(_TAR_MAGICS, _TAR_AT) else ""


def refuse_undecoded(path: str, top: bytes, inside: str, binary: bool) -> None:
    """Raises if `top`, the start of the content, is still compressed or is an archive.

    `inside` is the compression that has been taken off. Binary records may begin with any bytes,
    so for them the file's name must say the same.
    """
    found = detect_signature(top)
    if binary:
        suffixes = {f".{part}" for part in path.lower().rpartition("/")[2].split(".")[1:]}
        if found not in _UNSUPPORTED or suffixes.isdisjoint(_UNSUPPORTED[found].suffixes):
            return
    elif not found and not inside and path.endswith(_WITHOUT_MAGIC) and _NOT_TEXT.search(top):
        found = path.rpartition(".")[2].replace("br", "brotli")
    if not found:
        return
    if inside:
        problem = f"the {inside.lower()} data holds {found.lower()} data. Unpack it first"
    elif found in SUPPORTED:
        problem = (
            f"this starts as {found.lower()} data does, but is damaged or cut short. "
            'If it is not compressed, pass compression_type=""'
        )
    else:
        problem = f"this is {found} data, which is not supported. Unpack it first"
    problem += ", or read its samples with WebDataset" * (found == "tar")
    raise FormatError(f"{path}: byte 0: {problem}")


def peeked(pieces: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes, and all the pieces. It waits for more only while they may be a signature."""
    top = b""
    for piece in pieces:
        top += piece
        magics = _MAGICS if len(top) < MAGIC_BYTES else ()
        if not any(len(magic) > len(top) and magic.startswith(top) for magic in magics):
            break
    return top[:MAGIC_BYTES], chain([top], pieces)


def decompress(path: str, name: str, raw: Iterator[bytes]) -> Generator[bytes, None, None]:
    """The content of all members of the stream `raw`, in pieces that are never empty."""
    codec, magics = codec_of(name), SUPPORTED[name].magics
    source = _CompressedInput(raw)
    if not (top := source.peek()).startswith(magics):
        raise wrong_format(path, name, top)
    while True:
        # ISA-L misreads a gzip header with optional fields unless it gets it in one piece.
        if name == "GZIP" and not source.gather(_holds_gzip_header):
            raise FormatError(
                f"{path}: byte {source.offset}: this gzip header is longer than the limit of "
                f"{_MOST_HEADER_BYTES >> 20} MiB. The file is probably damaged"
            )
        yield from _member(path, name, codec, source)
        end = source.offset
        padded = source.skip_zeros()
        if not (top := source.peek()):
            return
        # Only xz allows zeros between members. Elsewhere they are a hole where data was lost.
        if (padded and name != "XZ") or not top.startswith(magics):
            found = "zeros and then more data" if padded else repr(top)
            raise FormatError(
                f"{path}: byte {end}: found {found} after the end of the {name.lower()} data. "
                "The file is damaged or cut short, or something was appended to it"
            )


class _CompressedInput:
    """Compressed bytes, with a count of those taken and a way to hand some back."""

    def __init__(self, raw: Iterator[bytes]) -> None:
        self._pieces = chain.from_iterable(
            (piece[at : at + _INPUT_BYTES] for at in range(0, len(piece), _INPUT_BYTES))
            for piece in raw
        )
        self._buffer = b""
        self.offset = 0

    def take(self) -> bytes:
        data, self._buffer = self._buffer or next(self._pieces, b""), b""
        self.offset += len(data)
        return data

    def push_back(self, data: bytes) -> None:
        self._buffer = data + self._buffer
        self.offset -= len(data)

    def peek(self) -> bytes:
        """The first bytes of the next member."""
        self.gather(lambda held: len(held) >= _START_BYTES)
        return self._buffer[:_START_BYTES]

    def gather(self, enough: Callable[[bytes], bool]) -> bool:
        """Buffers input until `enough` or the end. Returns False if that would pass the limit."""
        while not enough(self._buffer) and (more := next(self._pieces, b"")):
            if len(self._buffer) > _MOST_HEADER_BYTES:
                return False
            self._buffer += more
        return True

    def skip_zeros(self) -> bool:
        """Returns whether any zeros were skipped."""
        start = self.offset
        while data := self.take():
            if rest := data.lstrip(b"\0"):
                self.push_back(rest)
                break
        return self.offset > start


def _holds_gzip_header(data: bytes) -> bool:
    """The header's flags say whether it has an extra field, a name, a comment and a checksum."""
    flags, end = int.from_bytes(data[3:4]), _START_BYTES
    if flags & 4:
        end += 2 + int.from_bytes(data[end : end + 2], "little")
    for text in (8, 16):
        if flags & text and not (end := data.find(b"\0", end) + 1):
            return False
    return end + 2 <= len(data)


def _member(path: str, name: str, codec: _Codec, source: _CompressedInput) -> Iterator[bytes]:
    decoder = codec.decompressor()
    while not decoder.eof:
        data = source.take() if decoder.needs_input else b""
        exhausted = decoder.needs_input and not data
        try:
            piece = decoder.decompress(data, _OUTPUT_BYTES)
        except codec.damage as error:
            cause = "The file is probably damaged"
            if "memory" in str(error).lower():
                cause = "It needs too much memory: unpack it first"
            raise FormatError(
                f"{path}: byte {source.offset}: the {name.lower()} data up to here cannot be "
                f"decoded ({error}). {cause}"
            ) from None
        if piece:
            yield piece
        elif exhausted and not decoder.eof:
            raise _cut_short(path, name, source.offset)
    source.push_back(decoder.unused_data)


def _cut_short(path: str, name: str, offset: int) -> FormatError:
    return FormatError(
        f"{path}: byte {offset}: the file ends before its {name.lower()} data does. "
        "It was cut short, or is still being written"
    )


def wrong_format(path: str, name: str, top: bytes) -> FormatError:
    if any(magic.startswith(top) for magic in SUPPORTED[name].magics):
        return _cut_short(path, name, len(top))
    found, what, rename = "", f"it starts with {top!r}", "Take the suffix off its name"
    for other, kind in SUPPORTED.items():
        if top.startswith(kind.magics):
            found, what = other, f"it is {other.lower()}"
            rename = f"End its name in {kind.suffixes[0]}"
    return FormatError(
        f"{path}: byte 0: this is not {name.lower()} data: {what}. "
        f'{rename}, or pass compression_type="{found}" to a reader that takes it'
    )
