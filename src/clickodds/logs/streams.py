"""Bytes that can only be read in order: pipes, and compressed or re-encoded files."""

import codecs
import io
import os
import select
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
from isal import igzip

from clickodds.logs.sources import Source

PIECE_BYTES = 2**21
PATIENCE = 0.2  # seconds for which a pipe may fill a block before what has come is handed on

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_CODECS |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}


def codec_of(start: bytes) -> str | None:
    return next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None)


def is_pipe(source: Source) -> bool:
    """A table in memory has no size either, but is named after its type."""
    return source.size is None and (source.name == "<stdin>" or not source.name.startswith("<"))


def is_at_hand(source: Source) -> bool:
    """Whether all of its rows are there already, as a file's or a table's are."""
    return not is_pipe(source) and (source.size is not None or source.digest is not None)


class _Pipe(io.FileIO):
    """Each read gathers a full block from a fast writer, and does not wait long for a slow one."""

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        select.select([self], [], [])
        deadline, filled = time.monotonic() + PATIENCE, 0
        while filled < len(view) and (count := os.readv(self.fileno(), [view[filled:]])):
            filled += count
            left = deadline - time.monotonic()
            if left <= 0 or not select.select([self], [], [], left)[0]:
                break
        return filled


def open_pipe(name: str) -> io.BufferedReader:
    import fcntl

    pipe = _Pipe(0, closefd=False) if name == "-" else _Pipe(name)
    with suppress(AttributeError, OSError):  # only Linux can enlarge a pipe, which saves many small reads
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)
    return io.BufferedReader(pipe, 2**18)


def decompressed(handle: Any, codec: str) -> Any:
    gunzip: Any = igzip.open  # about twice as fast as Arrow's zlib
    stream = gunzip(handle) if codec == "gzip" else pa.CompressedInputStream(handle, codec)
    return io.BufferedReader(stream, PIECE_BYTES)  # or a peek would cut the first piece short


def pieces_of(handle: Any, encoding: str | None) -> Iterator[bytes]:
    """A stream's text as UTF-8, in pieces that may end anywhere."""
    pieces = iter(lambda: handle.read1(PIECE_BYTES), b"")
    return map(str.encode, codecs.iterdecode(pieces, encoding)) if encoding else pieces
