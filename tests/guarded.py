"""Running kernels where a stray read or write is fatal: with bounds checks, and next to a page that is locked.

Bounds checks see array indices, and the guard page sees the raw loads and stores that escape them.
"""

import ctypes
import mmap
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

_PAGE = mmap.PAGESIZE
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Guard:
    """Allocates arrays that end at a locked page or, if not `at_end`, start at one."""

    def __init__(self):
        self.at_end, self.filler, self.allocations = True, b"\0", 0

    def zeros(self, shape, dtype=float):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        room = -(-size // _PAGE) * _PAGE
        pages = np.frombuffer(mmap.mmap(-1, room + 2 * _PAGE), np.uint8)
        for start in (0, _PAGE + room):
            assert not _protect(pages.ctypes.data + start, _PAGE, 0)
        self.allocations += 1
        return np.ndarray(shape, dtype, pages, _PAGE + (room - size) * self.at_end)

    def empty(self, shape, dtype=float):
        array = self.zeros(shape, dtype)
        memory = array.reshape(-1).view(np.uint8)
        memory[:] = np.frombuffer(self.filler * (len(memory) // len(self.filler) + 1), np.uint8, len(memory))
        return array

    def copy(self, data):
        array = self.zeros(len(data), np.uint8)
        array[:] = np.frombuffer(data, np.uint8)
        return array


def guard_allocations():
    """Guard every array that the package makes from here on. Call it before importing the package."""
    import clickodds.compiled

    def for_the_package(ours, usual):
        def allocate(*arguments, **options):
            in_package = sys._getframe(1).f_globals["__name__"].startswith("clickodds.")
            return (ours if in_package else usual)(*arguments, **options)

        return allocate

    guard = Guard()
    clickodds.compiled.empty = guard.empty
    np.empty, np.zeros = for_the_package(guard.empty, np.empty), for_the_package(guard.zeros, np.zeros)
    return guard


def run_checked(config, module, *arguments):
    """Run a module with bounds checks, which need a compile cache of their own. A hang is a time-out."""
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(config.cache.mkdir("bounds-checked"))}
    return subprocess.run(
        [sys.executable, "-X", "faulthandler", "-m", module, *map(str, arguments)],
        cwd=Path(__file__).parents[1],
        env=os.environ | checked,
        capture_output=True,
        text=True,
        timeout=900,
    )
