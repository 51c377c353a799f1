"""Writing a compressed file, whole or not at all."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, Protocol, Self

from headrace._storage.atomic import AtomicWrite
from headrace._storage.compression import ZIP, check_compression
from headrace._storage.hidden import is_hidden
from headrace._storage.paths import compression_of


class _Encoder(Protocol):
    def compress(self, data: bytes | memoryview, /) -> bytes: ...
    def flush(self) -> bytes: ...


def _deflate(gzip: bool) -> _Encoder:
    from isal import isal_zlib

    return isal_zlib.compressobj(wbits=isal_zlib.MAX_WBITS + 16 * gzip)


def _bz2() -> _Encoder:
    import bz2

    return bz2.BZ2Compressor()


def _xz() -> _Encoder:
    import lzma

    return lzma.LZMACompressor()


def _zstd() -> _Encoder:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    # The only one of the five that leaves its checksum out unless asked.
    return zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1})


class _Zip:
    """An archive of one file."""

    def __init__(self, path: str) -> None:
        import zipfile

        self._sink = io.BytesIO()
        # With no `seek`, zipfile never goes back to bytes that have been taken.
        sink: Any = SimpleNamespace(write=self._sink.write, flush=self._sink.flush)
        self._archive = zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        # A hidden name would be passed over by the reader.
        stem = PurePath(path).stem
        name = stem if stem.isprintable() and not is_hidden(stem) else "data"
        self._member = self._archive.open(name, "w", force_zip64=True)

    def _taken(self) -> bytes:
        data = self._sink.getvalue()
        self._sink.seek(0)
        self._sink.truncate()
        return data

    def compress(self, data: bytes | memoryview, /) -> bytes:
        self._member.write(data)
        return self._taken()

    def flush(self) -> bytes:
        self._member.close()
        self._archive.close()
        return self._taken()

    __del__ = flush  # Left open, the archive would warn.


_ENCODERS: dict[str, Callable[[], _Encoder]] = {
    "GZIP": partial(_deflate, gzip=True),
    "ZLIB": partial(_deflate, gzip=False),
    "BZ2": _bz2,
    "XZ": _xz,
    "ZSTD": _zstd,
}


class CompressingWrite:
    """An `AtomicWrite` that compresses. `compression=None` goes by the suffix, and "" is plain.

    A writer that outlasts a `with` block calls `commit` and `close` itself.
    """

    def __init__(self, path: str, compression: str | None = None) -> None:
        named = check_compression(compression)
        name = compression_of(path) if named is None else named
        self._encoder = _Zip(path) if name == ZIP else _ENCODERS[name]() if name else None
        self._write = AtomicWrite(path)

    def write(self, data: bytes | memoryview) -> None:
        self._write.file.write(self._encoder.compress(data) if self._encoder else data)

    def commit(self, replace: bool = True) -> None:
        if self._encoder:
            self._write.file.write(self._encoder.flush())
        self._write.commit(replace)

    def close(self) -> None:
        """Without `commit`, nothing remains."""
        self._write.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failed: object, *_: object) -> None:
        try:
            if failed is None:
                self.commit()
        finally:
            self.close()
