"""The one way that Python becomes machine code here. Numba is imported only if some is not in the cache."""

import os
import threading
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, cast

import numpy as np

from clickodds.compiled import machine_code
from clickodds.compiled.deferred import Deferred, numba

# Without Numba's runtime, arrays carry no reference counts, so handing them to a helper is free.
# The price is that compiled code cannot allocate: callers pass in every output and scratch array.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": True}
_LAYOUT = 0x401  # of an array's flags: contiguous and writable

_loading = threading.RLock()
os.register_at_fork(
    before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
)
_announcements: list[Callable[[], None]] = []


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    return cast(Function, Kernel(function))


def brief[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` that keeps the GIL, for work that takes less time than winning it back from another thread."""
    return cast(Function, Kernel(function, keeps_gil=True))


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only compiled code calls, and inline it there."""
    return cast(Function, Deferred(lambda: numba.njit(forceinline=True, **_OPTIONS)(function)))


def apart[Function: Callable[..., Any]](function: Function) -> Function:
    """A `helper` that stays a call, to keep a rare case from crowding the registers of a tight loop."""
    return cast(Function, Deferred(lambda: numba.njit(**_OPTIONS)(function)))


def on_first_compile(announce: Callable[[], None]) -> None:
    """Call `announce` if a kernel turns out not to be in the cache."""
    _announcements.append(announce)


class Kernel(Deferred):
    """It is compiled apart for each form of its arguments, which are numbers, arrays and tuples of them."""

    def __init__(self, function: Callable[..., Any], *, keeps_gil: bool = False) -> None:
        super().__init__(lambda: numba.njit(**_OPTIONS)(function))
        self._function, self._keeps_gil = function, keeps_gil
        self._stamp = machine_code.stamp_of(function)  # now, since an upgrade may replace the files
        self._loaded: dict[object, Callable[..., Any]] = {}
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return (self._loaded.get(_form_of(arguments)) or self.load(arguments))(*arguments)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def load(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        """The machine code for arguments like these."""

        def compile_as(symbol: str) -> bytes:
            while _announcements:
                _announcements.pop()()
            from clickodds.compiled.compiler import compile_kernel

            return compile_kernel(self.real, arguments, symbol, keep_gil=self._keeps_gil)

        with _loading:
            if (form := _form_of(arguments)) not in self._loaded:
                self._loaded[form] = machine_code.load(self._function, self._stamp, repr(form), compile_as)
            return self._loaded[form]


def _form_of(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num & _LAYOUT
    if isinstance(value, tuple):
        return type(value), *map(_form_of, value)
    return (type(value), _form_of(value.content)) if hasattr(value, "content") else type(value)  # see `Held`
