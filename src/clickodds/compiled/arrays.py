"""The arrays that kernels are given."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Bytes: TypeAlias = NDArray[np.uint8]
Flags: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Keys: TypeAlias = NDArray[np.uint64]
Array: TypeAlias = NDArray[Any]


def empty(count: int, dtype: DTypeLike) -> Array:
    """An uninitialised array from Arrow's pool, which reuses pages where malloc would fault in new ones."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def aligned_zeros(count: int, dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line. Pages cost nothing until they are written."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype)
