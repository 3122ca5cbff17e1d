"""Calling a kernel without Numba's dispatcher, which costs microseconds where arguments are named tuples."""

from collections.abc import Callable
from typing import Any, cast

from clickodds.compiled.decorator import Function


def direct(function: Function) -> Function:
    """The kernel's machine code for the types of its first call. Later calls must pass the same types.

    Nothing checks that they do, so every array must be the caller's own, and never one from a user.
    """
    return cast(Function, _Direct(function))


class _Direct:
    __slots__ = ("__call__",)  # a slot, so that the call goes from Python straight to the machine code

    def __init__(self, dispatcher: Any) -> None:
        def first_call(*arguments: Any) -> Any:
            self.__call__: Callable[..., Any] = dispatcher.compile(
                tuple(map(dispatcher.typeof_pyval, arguments))
            )
            return self.__call__(*arguments)

        self.__call__ = first_call
