"""Adding a few adjacent floats in one instruction, which a loop of unknown length cannot match."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _adder(lanes: int) -> Any:
    def define(typing: Any, total: Any, term: Any) -> Any:
        """Add the float64s at the address `term` to those at the address `total`. Bounds are not checked."""

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            vector = ir.VectorType(ir.DoubleType(), lanes)
            places = [builder.inttoptr(address, vector.as_pointer()) for address in arguments]
            added = builder.fadd(*(builder.load(place, align=8) for place in places))
            builder.store(added, places[0], align=8)

        return types.void(types.int64, types.int64), build

    return intrinsic(define)


add_two = _adder(2)
add_eight = _adder(8)
