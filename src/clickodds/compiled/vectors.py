"""Portable SIMD for kernels: LLVM vectors that take Python's operators.

A scalar beside a vector is converted to the vector's type and used in every lane, so a formula
reads as it does for one number. Lane counts must be constants. Nothing here checks bounds.
"""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir

from clickodds.compiled.deferred import Deferred, extending, our_types, types
from clickodds.compiled.memory import call_llvm

type Vector = Any

ROUNDER = 1.5 * 2**52  # a float64 to which this is added is rounded to a whole number

_I32, _I64 = ir.IntType(32), ir.IntType(64)

minimum: Any = Deferred(lambda: our_types.extreme("<", min))  # of two numbers, or in each lane
maximum: Any = Deferred(lambda: our_types.extreme(">", max))


def _operation(result_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic from the code that emits it and a rule, of the same arguments, for its type."""

    def define(emit: Callable[..., Any]) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(context, builder, signature, *arguments)

        def declare(*arguments: Any) -> None: ...

        def register() -> Any:
            declare.__name__ = emit.__name__
            extending.type_callable(declare)(lambda context: result_type)
            extending.lower_builtin(declare, types.VarArg(types.Any))(build)
            return declare

        return Deferred(register)

    return define


def _shaped(dtype: Any, count: Any) -> Any:
    return (
        our_types.VectorType(dtype.dtype, count.literal_value) if isinstance(count, types.Literal) else None
    )


def _pointer(context: Any, builder: Any, address: Any, to: Any) -> Any:
    return builder.inttoptr(address, context.get_value_type(to).as_pointer())


@_operation(lambda dtype, count, value: _shaped(dtype, count))
def fill(context: Any, builder: Any, signature: Any, dtype: Any, count: Any, value: Any) -> Any:
    """`count` lanes of one value."""
    return our_types.widen(context, builder, value, signature.args[2], signature.return_type)


@_operation(lambda dtype, count: _shaped(dtype, count))
def lane_numbers(context: Any, builder: Any, signature: Any, dtype: Any, count: Any) -> Any:
    """0, 1, 2, ..."""
    return ir.Constant(
        context.get_value_type(signature.return_type), list(range(signature.return_type.count))
    )


@_operation(lambda dtype, count, address: _shaped(dtype, count))
def load(context: Any, builder: Any, signature: Any, dtype: Any, count: Any, address: Any) -> Any:
    return builder.load(_pointer(context, builder, address, signature.return_type), align=1)


@_operation(lambda address, vector: types.none)
def store(context: Any, builder: Any, signature: Any, address: Any, vector: Any) -> Any:
    builder.store(vector, builder.inttoptr(address, vector.type.as_pointer()), align=1)
    return context.get_dummy_value()


@_operation(lambda dtype, address, mask: our_types.VectorType(dtype.dtype, mask.count))
def load_where(context: Any, builder: Any, signature: Any, dtype: Any, address: Any, mask: Any) -> Any:
    """Read only the lanes in `mask`. The others are 0."""
    vector = signature.return_type
    zeros = ir.Constant(context.get_value_type(vector), None)
    pointer = _pointer(context, builder, address, vector)
    return call_llvm(
        builder, f"llvm.masked.load.{vector.suffix}.p0", zeros.type, pointer, _I32(1), mask, zeros
    )


@_operation(lambda address, vector, mask: types.none)
def store_where(context: Any, builder: Any, signature: Any, address: Any, vector: Any, mask: Any) -> Any:
    """Write only the lanes in `mask`."""
    name = f"llvm.masked.store.{signature.args[1].suffix}.p0"
    pointer = builder.inttoptr(address, vector.type.as_pointer())
    call_llvm(builder, name, ir.VoidType(), vector, pointer, _I32(1), mask)
    return context.get_dummy_value()


def _shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    picks = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(picks))(picks))


def _pair_places(builder: Any, base: Any, width: Any, rows: Any) -> list[Any]:
    # Lane by lane: the hardware's own gather and scatter are slower on most processors.
    table, pair = builder.inttoptr(rows, _I32.as_pointer()), ir.VectorType(ir.DoubleType(), 2)
    # Plain loads of rows that were just stored would be turned into slower extractions from the vector.
    loads = [builder.load_atomic(builder.gep(table, [_I32(i)]), "monotonic", 4) for i in range(8)]
    numbers = [builder.zext(row, _I64) for row in loads]
    return [
        builder.inttoptr(builder.add(base, builder.mul(row, width)), pair.as_pointer()) for row in numbers
    ]


def _interleave(builder: Any, first: Any, second: Any) -> list[Any]:
    """Transpose the 2 × 2 blocks of two vectors, which is its own reverse."""
    return [
        _shuffle(builder, first, second, [i // 2 * 2 + odd + i % 2 * 8 for i in range(8)]) for odd in (0, 1)
    ]


@_operation(lambda base, width, rows: types.UniTuple(our_types.VectorType(types.float64, 8), 2))
def gather_pairs(context: Any, builder: Any, signature: Any, base: Any, width: Any, rows: Any) -> Any:
    """The first two float64 of 8 rows of `width` bytes, as two vectors. `rows` is the address of 8 uint32."""
    parts = [builder.load(place, align=1) for place in _pair_places(builder, base, width, rows)]
    parts = parts[0::2] + parts[1::2]
    for lanes in (4, 8):
        parts = [_shuffle(builder, *two, range(lanes)) for two in zip(parts[0::2], parts[1::2], strict=True)]
    return context.make_tuple(builder, signature.return_type, _interleave(builder, *parts))


@_operation(lambda base, width, rows, first, second: types.none)
def scatter_pairs(
    context: Any, builder: Any, signature: Any, base: Any, width: Any, rows: Any, *vectors: Any
) -> Any:
    """The reverse of `gather_pairs`."""
    halves = _interleave(builder, *vectors)
    for lane, place in enumerate(_pair_places(builder, base, width, rows)):
        builder.store(_shuffle(builder, halves[lane % 2], halves[0], [lane & 6, lane | 1]), place, align=1)
    return context.get_dummy_value()


@_operation(lambda dtype, vector: our_types.VectorType(dtype.dtype, vector.count))
def convert(context: Any, builder: Any, signature: Any, dtype: Any, vector: Any) -> Any:
    """Each lane as another type. Reals become integers by truncation."""
    source, target = signature.args[1], signature.return_type
    wider = target.dtype.bitwidth > source.dtype.bitwidth
    if source == target:
        return vector
    if source.real:
        cast = "fptosi" if not target.real else "fpext" if wider else "fptrunc"
    elif target.real:
        cast = "sitofp" if source.dtype.signed else "uitofp"
    else:
        cast = "trunc" if not wider else "sext" if source.dtype.signed else "zext"
    return getattr(builder, cast)(vector, context.get_value_type(target))


@_operation(lambda mask, chosen, otherwise: our_types.common(chosen, otherwise))
def where(context: Any, builder: Any, signature: Any, mask: Any, *values: Any) -> Any:
    pairs = zip(values, signature.args[1:], strict=True)
    return builder.select(
        mask, *(our_types.widen(context, builder, *pair, signature.return_type) for pair in pairs)
    )


@_operation(lambda mask: types.uint64)
def bit_mask(context: Any, builder: Any, signature: Any, mask: Any) -> Any:
    """A comparison's lanes as the bits of a word, the first lane lowest."""
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), _I64)


@_operation(lambda vector: vector.dtype)
def total(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    """The sum of real lanes, folded in halves: one fixed order, and so one result."""
    while (half := vector.type.count // 2) > 0:
        vector = builder.fadd(*(_shuffle(builder, vector, vector, range(at, at + half)) for at in (0, half)))
    return builder.extract_element(vector, _I32(0))


@_operation(lambda left, right, addend: our_types.common(left, right, addend) or types.float64)
def multiply_add(context: Any, builder: Any, signature: Any, *operands: Any) -> Any:
    """left · right + addend, of numbers or vectors, in one step where the processor has one."""
    result = signature.return_type
    if isinstance(result, our_types.VectorType):
        widened = [
            our_types.widen(context, builder, *pair, result)
            for pair in zip(operands, signature.args, strict=True)
        ]
        return call_llvm(builder, f"llvm.fmuladd.{result.suffix}", widened[0].type, *widened)
    numbers = [context.cast(builder, *pair, result) for pair in zip(operands, signature.args, strict=True)]
    return call_llvm(builder, "llvm.fmuladd.f64", ir.DoubleType(), *numbers)


@_operation(lambda number: number)
def power_of_two(context: Any, builder: Any, signature: Any, number: Any) -> Any:
    """2^k, of numbers or vectors, from the float64 k + `ROUNDER`, whose low bits are k's."""
    many = isinstance(number.type, ir.VectorType)
    words = ir.VectorType(_I64, number.type.count) if many else _I64
    exponent = builder.add(builder.bitcast(number, words), words(1023))
    return builder.bitcast(builder.shl(exponent, words(52)), number.type)


def _each_lane(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
        return call_llvm(builder, f"llvm.{name}.{signature.return_type.suffix}", vector.type, vector)

    return _operation(lambda vector: vector)(emit)


sqrt = _each_lane("sqrt")
floor = _each_lane("floor")
