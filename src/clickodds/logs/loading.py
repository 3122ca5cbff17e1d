"""A block of text in memory, with its lines found."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from clickodds.compiled import Bytes, Ints, empty, kernel
from clickodds.compiled.memory import address_of, prefetch
from clickodds.compiled.places import STREAMED, list_places
from clickodds.compiled.vectors import bit_mask, fill, load
from clickodds.errors import InputError
from clickodds.logs.locations import Location
from clickodds.logs.split_rows import PADDING

NEWLINE = ord("\n")


@dataclass(frozen=True)
class Range:
    """Bytes of a file, left for the decoding thread to read."""

    location: Location
    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start


type Block = Range | bytes


class Text(NamedTuple):
    padded: Bytes  # the text, which ends in a newline, and then at least PADDING bytes of anything
    starts: Ints  # where each line starts, and then where the last ends
    ascii: bool

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    def is_utf8(self) -> bool:
        if self.ascii:
            return True
        ends = pa.py_buffer(np.array([0, self.size], np.int32))
        try:
            pa.Array.from_buffers(pa.string(), 1, [None, ends, pa.py_buffer(self.padded)]).validate(full=True)
        except pa.ArrowInvalid:
            return False
        return True


def load_text(block: Block, *, room: int = 1) -> Text:
    """In an array that holds it `room` times, padded."""
    size = len(block)
    padded, starts = empty(room * (size + 1 + PADDING), np.uint8), empty(size + 4, np.int64)
    if isinstance(block, Range):
        handle: Any
        with block.location.open() as handle:
            handle.seek(block.start)
            if handle.readinto(padded[:size]) != size:
                raise InputError("the file shrank while it was being read.")
    else:
        padded[:size] = np.frombuffer(block, np.uint8)
    if size == 0 or padded[size - 1] != NEWLINE:
        padded[size], size = NEWLINE, size + 1
    padded[size : size + PADDING] = 0
    lines, ascii = _find_lines(padded, size, starts)
    return Text(padded, starts[: lines + 1].copy(), ascii)


@kernel
def _find_lines(text: Bytes, size: int, starts: Ints) -> tuple[int, bool]:
    """Gives the count of lines, and whether all is ASCII. The padding must be zeros."""
    starts[0], out, seen = 0, address_of(starts) + 8, fill(np.uint8, 64, 0)
    for block in range(0, size, 64):
        prefetch(address_of(text) + block + STREAMED)
        window = load(np.uint8, 64, address_of(text) + block)
        out, seen = list_places(bit_mask(window == NEWLINE), block + 1, out, 1), seen | window
    return (out - address_of(starts)) // 8 - 1, not bit_mask(seen > 127)
