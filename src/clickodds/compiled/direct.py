"""Calls that take a fraction of a microsecond, for kernels that work on one row.

Finding the form of a kernel's arguments costs microseconds, and each array costs a little more to unbox. So a
`direct` kernel is called with no check, and the arrays that never change travel as one `Held`.
"""

from collections.abc import Callable, Iterator
from itertools import count, islice
from pkgutil import resolve_name
from typing import Any, Protocol, cast

import numpy as np

from clickodds.compiled.decorator import Kernel
from clickodds.compiled.deferred import cgutils, intrinsic, our_types, types


def direct[Function: Callable[..., Any]](function: Function) -> Function:
    """A `brief` kernel for the types of its first call. Later calls must pass the same types, and nothing checks."""
    return cast(Function, _Direct(Kernel(function, keeps_gil=True)))


class _Direct:
    __slots__ = (
        "__call__",
        "_kernel",
    )  # a slot, so that the call goes from Python straight to the machine code

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

        def first_call(*arguments: Any) -> Any:
            self.__call__: Callable[..., Any] = kernel.load(arguments)
            return self.__call__(*arguments)

        self.__call__ = first_call

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (f"{self._kernel.__module__}:{self._kernel.__reduce__()}",)


class Held[Content](int):
    """Tuples of contiguous arrays and integers, as the address of a list of where they are. See `contents`."""

    content: Content  # which keeps the arrays alive
    words: Any

    def __new__(cls, content: Content) -> Held[Content]:
        words = np.array(list(_words_of(content)), np.int64)
        held = super().__new__(cls, words.ctypes.data)
        held.content, held.words = content, words
        return held

    def __reduce__(self) -> tuple[Any, ...]:
        return Held, (self.content,)


def _words_of(content: Any) -> Iterator[int]:
    if isinstance(content, tuple):
        for member in content:
            yield from _words_of(member)
    elif isinstance(content, np.ndarray):
        assert content.flags.c_contiguous
        yield from (content.ctypes.data, *content.shape)
    else:
        yield content


def _contents(typing: Any, held: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = builder.bitcast(arguments[0], cgutils.intp_t.as_pointer())
        places = (builder.load(builder.gep(words, [cgutils.intp_t(at)])) for at in count())

        def take(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [take(member) for member in kind])
            if not isinstance(kind, types.Array):
                return context.cast(builder, next(places), types.int64, kind)
            return our_types.array_at(context, builder, kind, next(places), list(islice(places, kind.ndim)))

        return take(held.content)

    return held.content(held), build


class _Opening(Protocol):
    def __call__[Content](self, held: Held[Content]) -> Content: ...


contents: _Opening = intrinsic(_contents)  # in a kernel, what was held
