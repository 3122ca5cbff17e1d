"""Knowing rows again in any file, format or compression, by the pattern of their clicks.

A mark is a hash of the lengths of 64 runs of clicked and unclicked rows. It depends on nothing else, and
two logs do not share one by chance. Only the smallest marks are kept, which is a sample that logs agree on.
"""

import msgspec
import numpy as np

from clickodds.compiled import Flags, Keys, brief, empty

KEPT_MARKS = 2048

_FEW = 64
_RUNS = 64  # each run shifts the hash by a bit, so older ones fall out of it
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Landmarks(msgspec.Struct):
    """The same, however the rows are batched."""

    marks: bytes = b""  # sorted uint64
    position: tuple[int, ...] = (0, 0, 0, 0)  # the hash, the last label, the length of its run, and the runs

    def add(self, clicked: Flags) -> None:
        marks, position = self._marks(), np.array(self.position, np.uint64)
        bar = marks[-1] if len(marks) == KEPT_MARKS else np.uint64(2**64 - 1)
        found = empty(len(clicked) + 1, np.uint64)
        if count := _find_marks(clicked, position, bar, found):
            marks = np.sort(np.append(marks, found[:count]))
            self.marks = marks[np.append(True, marks[1:] != marks[:-1])][:KEPT_MARKS].tobytes()
        self.position = tuple(position.tolist())

    def overlaps(self, other: Landmarks) -> bool:
        """Whether a stretch of these rows is among the other's. Labels that go in a cycle prove nothing."""
        marks, runs = self._marks(), self.position[-1]
        varied = len(marks) >= min(KEPT_MARKS, (runs - _RUNS) / 4)
        return varied and not set(marks.tolist()).isdisjoint(other._marks().tolist())

    def few(self) -> bytes:
        """The `marks` of a small copy, which is enough to know a large part of these rows again."""
        return self._marks()[:_FEW].tobytes()

    def _marks(self) -> Keys:
        return np.frombuffer(self.marks, np.uint64)


@brief
def _find_marks(clicked: Flags, position: Keys, bar: np.uint64, found: Keys) -> int:
    """Write the marks below `bar`, and count them. Labels are too random to branch on."""
    window, last, length, runs = position[0], position[1], position[2], position[3]
    count, one = 0, np.uint64(1)
    for row in range(len(clicked)):
        label = np.uint64(clicked[row])
        ended = label ^ last
        spread = length * _MIXER
        window = (window << ended) + ((spread ^ (spread >> np.uint64(29))) & (np.uint64(0) - ended))
        last, length, runs = label, (length & (ended - one)) + one, runs + ended
        mark = window * _MIXER
        found[count] = mark
        count += (mark < bar) & (ended == one) & (runs > np.uint64(_RUNS))
    position[0], position[1], position[2], position[3] = window, last, length, runs
    return count
