"""Calls that take a fraction of a microsecond, for kernels that work on one row.

Numba's dispatcher costs microseconds where arguments are named tuples, and each array costs a little more
to unbox. So a `direct` kernel is called without it, and the arrays that never change travel as one `Held`.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate, count, islice
from typing import Any, Generic, Protocol, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox

from clickodds.compiled.decorator import Function, kernel

Content = TypeVar("Content")


def direct(function: Function) -> Function:
    """A kernel for the types of its first call. Later calls must pass the same types, and nothing checks.

    It keeps the GIL: to win that back from another thread takes far longer than the call.
    """
    dispatcher: Any = kernel(function)
    dispatcher.targetoptions["nogil"] = False
    return cast(Function, _Direct(dispatcher))


class _Direct:
    __slots__ = ("__call__",)  # a slot, so that the call goes from Python straight to the machine code

    def __init__(self, dispatcher: Any) -> None:
        def first_call(*arguments: Any) -> Any:
            self.__call__: Callable[..., Any] = dispatcher.compile(tuple(map(numba.typeof, arguments)))
            return self.__call__(*arguments)

        self.__call__ = first_call


class Held(int, Generic[Content]):
    """Tuples of contiguous arrays and integers, as the address of a list of where they are. See `contents`."""

    content: Content  # which keeps the arrays alive
    words: Any

    def __new__(cls, content: Content) -> "Held[Content]":
        words = np.array(list(_words_of(content)), np.int64)
        held = super().__new__(cls, words.ctypes.data)
        held.content, held.words = content, words
        return held

    def __reduce__(self) -> tuple[Any, ...]:
        return Held, (self.content,)


class _HeldType(types.Type):  # type: ignore[misc]
    def __init__(self, content: Any) -> None:
        self.content = content
        super().__init__(f"held({content})")


def _words_of(content: Any) -> Iterator[int]:
    if isinstance(content, tuple):
        for member in content:
            yield from _words_of(member)
    elif isinstance(content, np.ndarray):
        assert content.flags.c_contiguous
        yield from (content.ctypes.data, *content.shape)
    else:
        yield content


def _type_of(content: Any) -> Any:
    if isinstance(content, tuple):
        return types.BaseTuple.from_types(list(map(_type_of, content)), type(content))
    if isinstance(content, np.ndarray):
        return types.Array(numba.from_dtype(content.dtype), content.ndim, "C")
    return numba.typeof(content)


def _contents(typing: Any, held: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = builder.bitcast(arguments[0], cgutils.intp_t.as_pointer())
        places = (builder.load(builder.gep(words, [cgutils.intp_t(at)])) for at in count())

        def take(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [take(member) for member in kind])
            if not isinstance(kind, types.Array):
                return context.cast(builder, next(places), types.int64, kind)
            array = context.make_array(kind)(context, builder)
            data, shape = builder.inttoptr(next(places), array.data.type), list(islice(places, kind.ndim))
            item = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
            strides = list(accumulate(shape[:0:-1], builder.mul, initial=item))[::-1]
            context.populate_array(
                array, data=data, shape=shape, strides=strides, itemsize=item, meminfo=None
            )
            return array._getvalue()

        return take(held.content)

    return held.content(held), build


class _Opening(Protocol):
    def __call__(self, held: Held[Content]) -> Content: ...


contents: _Opening = intrinsic(_contents)  # in a kernel, what was held
register_model(_HeldType)(models.OpaqueModel)
typeof_impl.register(Held, lambda held, _: _HeldType(_type_of(held.content)))
unbox(_HeldType)(lambda kind, held, unboxing: NativeValue(unboxing.pyapi.long_as_voidptr(held)))
