"""Single machine instructions that Numba does not offer. None of them checks bounds."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir

from clickodds.compiled.deferred import cgutils, intrinsic, types

type Address = int
type Word = Any  # a uint64: Numba makes a float of a uint64 and an int64, so constants need a type too

signed = cast(Callable[[Any], int], np.int64)  # Numba's own int() leaves an unsigned number unsigned

_I32, _I64, _I128 = ir.IntType(32), ir.IntType(64), ir.IntType(128)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _address_of(typing: Any, array: Any) -> Any:
    """Where an array's first item is."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, arguments[0]).data, _I64)

    return types.int64(array), build


def _peek(typing: Any, dtype: Any, address: Any) -> Any:
    """Read a `dtype` at any address, aligned or not."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = context.get_value_type(dtype.dtype)
        return builder.load(builder.inttoptr(arguments[1], item.as_pointer()), align=1)

    return dtype.dtype(dtype, types.int64), build


def _peek_singly(typing: Any, dtype: Any, address: Any) -> Any:
    """An aligned `peek` that keeps its loop scalar: the gathers that LLVM would choose are often slower."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[1], context.get_value_type(dtype.dtype).as_pointer())
        return builder.load_atomic(pointer, "monotonic", dtype.dtype.bitwidth // 8)

    return dtype.dtype(dtype, types.int64), build


def _poke(typing: Any, dtype: Any, address: Any, value: Any) -> Any:
    """Write a `dtype` at any address."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], builder.inttoptr(arguments[1], arguments[2].type.as_pointer()), align=1)

    return types.void(dtype, types.int64, dtype.dtype), build


def _poke_singly(typing: Any, dtype: Any, address: Any, value: Any) -> Any:
    """An aligned `poke` that LLVM will not first pack into a vector with its neighbours."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[1], arguments[2].type.as_pointer())
        builder.store_atomic(arguments[2], pointer, "unordered", dtype.dtype.bitwidth // 8)

    return types.void(dtype, types.int64, dtype.dtype), build


def _prefetch(typing: Any, address: Any) -> Any:
    """Start fetching a cache line. Any address is safe."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _I32(0), _I32(3), _I32(1))

    return types.void(types.int64), build


def _wide_product(typing: Any, left: Any, right: Any) -> Any:
    """The high and low words of a 128-bit product."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.mul(*(builder.zext(argument, _I128) for argument in arguments))
        halves = [builder.trunc(half, _I64) for half in (builder.lshr(product, _I128(64)), product)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), build


def _reinterpret(typing: Any, dtype: Any, value: Any) -> Any:
    """The same bits as another type of the same size."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[1], context.get_value_type(dtype.dtype))

    return dtype.dtype(dtype, value), build


def _seldom(typing: Any, condition: Any) -> Any:
    """The condition, with a hint to spend no registers on the case that it is true."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_llvm(builder, "llvm.expect.i1", arguments[0].type, arguments[0], cgutils.false_bit)

    return types.boolean(types.boolean), build


def _on_word(name: str, *flags: Any) -> Any:
    def define(typing: Any, word: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return call_llvm(builder, f"llvm.{name}.i64", _I64, arguments[0], *flags)

        return types.int64(types.uint64), build

    return intrinsic(define)


address_of = intrinsic(_address_of)
peek = intrinsic(_peek)
peek_singly = intrinsic(_peek_singly)
poke = intrinsic(_poke)
poke_singly = intrinsic(_poke_singly)
prefetch = intrinsic(_prefetch)
wide_product = intrinsic(_wide_product)
reinterpret = intrinsic(_reinterpret)
seldom = intrinsic(_seldom)
trailing_zeros = _on_word("cttz", ir.IntType(1)(0))
count_ones = _on_word("ctpop")
