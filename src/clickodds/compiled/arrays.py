"""The arrays that kernels are given."""

import ctypes
import mmap
import sys
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Bytes = NDArray[np.uint8]
type Flags = NDArray[np.bool_]
type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Keys = NDArray[np.uint64]
type Array = NDArray[Any]


_SMALL, _LARGE = 1 << 16, 1 << 27  # bytes. Between these, blocks are used again
_PART = 1 << 23
_POPULATE_WRITE = 23  # an advice that `mmap` does not name. Linux before 5.14 refuses it, which does no harm
_FEW_SPARES, _SPARE_BYTES = 6, 1 << 23  # of each size, whichever is more. A batch has many small columns
_KEPT_BITS = 21  # a few spares up to this size outlast a pass: 24 MiB at most
_spares: defaultdict[int, list[Bytes]] = defaultdict(list)  # by the logarithm of their size


def empty(count: int, dtype: DTypeLike) -> Array:
    """An uninitialised array. It reuses the pages of earlier batches, where malloc would fault in new ones."""
    size = int(count) * np.dtype(dtype).itemsize
    if not _SMALL < size <= _LARGE:
        return np.empty(count, dtype)
    bits = (size - 1).bit_length()
    try:
        block = _spares[bits].pop()
    except IndexError:
        block = np.frombuffer(mmap.mmap(-1, 1 << bits, mmap.MAP_PRIVATE), np.uint8)
    array = np.frombuffer(block.data, dtype, count)  # through a memoryview, so that its views keep it alive
    weakref.finalize(array, _keep, bits, block).atexit = False
    return array


def _keep(bits: int, block: Bytes) -> None:
    if len(_spares[bits]) < max(_FEW_SPARES, _SPARE_BYTES >> bits):
        _spares[bits].append(block)


def read_only(array: Array) -> Array:
    """A view that is as a mapped file's arrays are, so that a kernel which takes both is compiled once."""
    view = array.view()
    view.flags.writeable = False
    return view


def free_spares() -> None:
    """Give back the pages that `empty` has kept, but for the few that a small log would fault in again."""
    for bits in range(_LARGE.bit_length()):
        del _spares[bits][_FEW_SPARES * (bits <= _KEPT_BITS) :]


def used_up(array: Array) -> Iterator[tuple[int, Array]]:
    """A large array in parts, each with where it starts. A part's pages are given back once it has been used."""
    step = max(_PART // array.strides[0], 1)
    for start in range(0, len(array), step):
        yield start, (part := array[start : start + step])
        if part.nbytes > _PART // 8:
            _advise(part, mmap.MADV_DONTNEED)


def fault_in_soon(array: Array) -> None:
    """Have another thread clear the pages of new zeros, which takes longer than filling them."""
    if sys.platform == "linux" and array.nbytes > _PART // 8:
        with suppress(RuntimeError):  # no thread starts while Python exits
            threading.Thread(target=_advise, args=(array, _POPULATE_WRITE)).start()


def _advise(array: Array, advice: int) -> None:
    """Tell the system about the pages that are wholly inside an array."""
    skipped = -array.ctypes.data % mmap.PAGESIZE
    place, size = array.ctypes.data + skipped, (array.nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE
    ctypes.CDLL(None).madvise(ctypes.c_void_p(place), ctypes.c_size_t(size), advice)


def moved(array: Array) -> Array:
    """A copy of the part of some scratch that was used. If that is large, its pages are not kept for next time."""
    if array.nbytes < _PART // 4:
        return array.copy()
    return move(array, aligned_zeros(array.size, array.dtype).reshape(array.shape))


def move(array: Array, to: Array) -> Array:
    for start, part in used_up(array):
        to[start : start + len(part)] = part
    return to


def aligned_zeros(count: int, dtype: DTypeLike, *, dense: bool = False) -> Array:
    """Zeros that start on a cache line. Pages cost nothing until they are written.

    If they are `dense` in use, they are left to NumPy, which asks for huge pages.
    """
    size = count * np.dtype(dtype).itemsize
    if size > _SMALL and not dense:  # malloc would clear these itself, once it had freed some
        return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), dtype)
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype)
