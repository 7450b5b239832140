"""Streaming decompression, chosen by a file's suffix as in Druid."""

import io
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from posixpath import basename, splitext
from typing import IO, Any

import pyarrow as pa

TYPICAL_RATIO = 6  # For estimates only.
_PACKED_BYTES = 1 << 16
_ARROW_CODECS = {".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4"}
_SUFFIXES = (".gz", ".gzip", ".xz", ".zip", *_ARROW_CODECS)


def suffix_of(path: str) -> str:
    """The suffix that names the file's compression, or nothing."""
    folded = path.lower()
    return folded[folded.rfind(".") :] if folded.endswith(_SUFFIXES) else ""


def content_suffix(path: str) -> str:
    """The suffix that names the file's format: `.csv` for `a.CSV.gz`."""
    return splitext(path.lower().removesuffix(suffix_of(path)))[1]


@contextmanager
def decompressed(stream: IO[bytes], suffix: str) -> Iterator[IO[bytes]]:
    opened: Any
    if suffix in _ARROW_CODECS:
        opened = pa.CompressedInputStream(stream, _ARROW_CODECS[suffix])
    elif suffix == ".xz":
        opened = io.BufferedReader(_XzStreams(stream))
    elif suffix == ".zip":
        opened = _only_member(stream)
    else:
        from isal import igzip

        opened = igzip.IGzipFile(fileobj=stream, mode="rb")  # type: ignore[no-untyped-call]
    with opened:
        yield opened


class _XzStreams(io.RawIOBase):
    """`LZMAFile` takes a damaged second stream for trailing noise, and drops it in silence."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._decoder = lzma.LZMADecompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._decoder.eof:
                packed = self._decoder.unused_data
                while not (packed := packed.lstrip(b"\0")):  # Zeros may follow a stream.
                    if not (packed := self._stream.read(_PACKED_BYTES)):
                        return 0
                self._decoder = lzma.LZMADecompressor()
            elif self._decoder.needs_input and not (packed := self._stream.read(_PACKED_BYTES)):
                raise EOFError("it is cut short")
            if data := self._decoder.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)


def _only_member(stream: IO[bytes]) -> IO[bytes]:
    """Druid reads an archive's first entry and drops the rest; here that is an error."""
    import zipfile

    archive = zipfile.ZipFile(stream)
    names = [
        entry.filename
        for entry in archive.infolist()
        if not entry.is_dir() and not basename(entry.filename).startswith(".")
    ]
    if len(names) > 1:
        raise ValueError(f"the archive holds {len(names)} files; unpack it, and read those")
    return archive.open(names[0]) if names else io.BytesIO()
