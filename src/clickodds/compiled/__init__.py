"""The compile decorators, and the bit tricks that kernels are built from."""

from clickodds.compiled.arrays import Array, Bytes, Flags, Floats, Ints, Keys, aligned_zeros, empty
from clickodds.compiled.decorator import apart, helper, kernel

__all__ = [
    "Array",
    "Bytes",
    "Flags",
    "Floats",
    "Ints",
    "Keys",
    "aligned_zeros",
    "apart",
    "empty",
    "helper",
    "kernel",
]
