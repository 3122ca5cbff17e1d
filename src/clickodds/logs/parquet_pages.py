"""The pages of a Parquet column chunk: found in order, and decompressed by whichever thread needs one first."""

import threading
from bisect import bisect, insort
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from clickodds.compiled import Bytes, Ints, kernel
from clickodds.compiled.memory import address_of, peek, signed
from clickodds.logs.parquet_values import MOST_BITS, varint

CODECS = {"UNCOMPRESSED": None, "SNAPPY": "snappy", "GZIP": "gzip", "ZSTD": "zstd"}

_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3  # types of page
# Each type has its own struct in one field of the header. These many of that struct's fields are required.
_NEEDED = {(_DATA, 5): 4, (_DICTIONARY, 7): 2, (_DATA_V2, 8): 6}
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8  # encodings
_TRUE, _FALSE, _I16, _I64, _BINARY, _STRUCT = 1, 2, 4, 6, 8, 12  # types in Thrift's compact protocol
_ABSENT = -(2**40)

_MOST_PAGE_BYTES = 2**28
_WINDOW_BYTES, _WINDOW_PAGES = 2**18, 256
_HEADER_BYTES = 2**12  # are read beyond a large page, to learn the size of the next


class UnusualError(Exception):
    """The pages are damaged, or written in some rare way. PyArrow is to read them, or to say what is wrong."""


def require(condition: object) -> None:
    if not condition:
        raise UnusualError


class Page:
    """A page as it is stored, until it is `opened`."""

    def __init__(self, header: list[int], body: pa.Buffer, codec: str | None, nullable: bool) -> None:
        _, kind, self.size, _, self._checksum, struct, *own = header
        needed = _NEEDED.get((kind, struct))
        require(needed and min(own[:needed]) >= 0 and 0 <= self.size <= _MOST_PAGE_BYTES)
        self.is_dictionary = kind == _DICTIONARY
        self._prefixed = kind == _DATA and nullable  # the levels are in the data, after their size
        self._apart = 0  # the bytes of levels that are not compressed with the data
        self.rows, encoding = own[:2]
        if kind == _DATA_V2:
            encoding, self._apart, repetitions, compressed = own[3:]
            require(self._apart <= min(body.size, self.size) and not repetitions)
            codec = codec if compressed else None
        require(encoding in (_PLAIN, _PLAIN_DICTIONARY, _RLE_DICTIONARY))
        require(not self._prefixed or own[2] == _RLE)
        self.coded = encoding != _PLAIN and not self.is_dictionary
        self._body, self._codec, self._lock = body, codec, threading.Lock()
        self._marks: list[list[int]] = []

    def opened(self, row: int) -> list[int]:
        """What the kernel needs of the page: the last mark that is not past `row`, and the page's shape."""
        with self._lock:
            if not self._marks:
                self._open()
            return self._marks[bisect(self._marks, [row + 1]) - 1] + self._shape

    def note(self, mark: list[int]) -> None:
        """Let the next batch go on from here: pages can only be read forward, and may be very long."""
        with self._lock:
            insort(self._marks, mark)

    def _open(self) -> None:
        body, levels_size = self._body, self._apart
        require(self._checksum == _ABSENT or isal_zlib.crc32(body) == self._checksum % 2**32)
        self._data = data = _decompressed(body.slice(levels_size), self.size - levels_size, self._codec)
        levels, skipped, view = body.address, 0, memoryview(data)
        if self._prefixed:
            levels, levels_size = data.address + 4, int.from_bytes(view[:4], "little")
            skipped = 4 + levels_size
        bits = int.from_bytes(view[skipped : skipped + 1]) if self.coded else 0
        require(skipped <= data.size and bits <= MOST_BITS)
        self._shape = [levels + levels_size, data.address + data.size, bits]
        self._marks = [[0, levels, 0, data.address + skipped + self.coded, 0]]
        if not self._apart:
            self._body = None


def _decompressed(data: pa.Buffer, size: int, codec: str | None) -> pa.Buffer:
    """Arrow's snappy and gzip leave the rest unwritten if there is less than `size`, so that is checked first."""
    if not codec or not size:
        require(codec or data.size == size)
        return data.slice(0, size)
    if codec == "snappy":
        start, claim = data.slice(0, min(data.size, 8)).to_pybytes(), _as_varint(size)
        require(start.startswith(claim))
        literal = claim + b"\xf4" + ((size - 1) % 2**16).to_bytes(2, "little")
        if size <= 2**16 and data.size == len(literal) + size and start.startswith(literal):
            return data.slice(len(literal))  # packed codes do not compress, and are stored as they are
    elif codec == "gzip":
        require(size == int.from_bytes(memoryview(data)[-4:], "little"))
    try:
        return pa.decompress(data, size, codec)
    except OSError, pa.ArrowException:
        raise UnusualError from None


def _as_varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _as_varint(number >> 7)


def read_pages(handle: Any, start: int, end: int, codec: str | None, nullable: bool) -> Iterator[Page]:
    """The pages between two places in a file. It is an error to ask for more than there are."""
    rest, size = np.empty(0, np.uint8), _WINDOW_BYTES
    while True:
        buffer = pa.allocate_buffer(min(size, len(rest) + end - start))
        window = np.frombuffer(buffer, np.uint8)
        window[: len(rest)] = rest
        handle.seek(start)
        start += (new := handle.readinto(window[len(rest) :]))
        require(len(rest) + new == len(window))
        used, size = 0, _WINDOW_BYTES
        for header in _headers(window):
            body, stored = header[0], header[3]
            if body + stored > len(window):
                size = max(size, body + stored - used + _HEADER_BYTES)
                break
            used = body + stored
            yield Page(header, buffer.slice(body, stored), codec, nullable)
        require(used or new)
        rest = window[used:]
        size = max(size, len(rest))


def _headers(window: Bytes) -> Any:
    headers = np.empty((_WINDOW_PAGES, 13), np.int64)
    return headers[: _find_headers(window, headers)].tolist()


@kernel
def _find_headers(window: Bytes, headers: Ints) -> int:
    """Fill a row for each page whose header is whole and sound, and count them.

    A row has where the page's body starts; the header's fields 1 to 4; the number of the field that has a
    struct; and that struct's fields 1 to 7. Anything deeper is statistics.
    """
    at, end = address_of(window), address_of(window) + len(window)
    for count in range(len(headers)):
        header = headers[count]
        header[:] = _ABSENT
        depth = outer = inner = 0
        while depth >= 0:
            if at >= end:
                return count
            byte, at = signed(peek(np.uint8, at)), at + 1
            step, kind, number = byte >> 4, byte & 15, 0
            if not byte:
                depth -= 1
                continue
            if not step:  # no writer numbers these few fields in the long form
                return count
            outer, inner = (outer + step, 0) if depth == 0 else (outer, inner + step * (depth == 1))
            if _I16 <= kind <= _I64:
                number, at = varint(at, end)
                number = (number >> 1) ^ -(number & 1)
            elif kind == _BINARY:
                size, at = varint(at, end)
                at = at + size if 0 <= size <= end - at else end
            elif kind in (_TRUE, _FALSE, _STRUCT):
                number = kind == _TRUE
            else:
                return count
            if kind == _STRUCT:
                header[5], depth = outer, depth + 1
            elif depth == 0 and outer <= 4:
                header[outer] = number
            elif depth == 1 and inner <= 7:
                header[5 + inner] = number
        if not 0 <= header[3] <= _MOST_PAGE_BYTES:
            return count
        header[0], at = at - address_of(window), at + header[3]
    return len(headers)
