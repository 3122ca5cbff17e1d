"""A number of lanes that the caller of a kernel chooses. Each is compiled apart, when it is first used."""

from typing import Any

from clickodds.compiled.deferred import intrinsic, types

type Width = tuple[int, ...]  # as long as there are lanes, since a tuple's length is part of its type


def _count_of(typing: Any, width: Any) -> Any:
    """`len(width)`, as the constant that a vector's shape needs."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.intp, len(width))

    return types.literal(len(width))(width), build


count_of = intrinsic(_count_of)
