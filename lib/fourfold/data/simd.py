"""SIMD operations for kernels, on single 64-bit words and on vectors of eight.

A vector is LLVM's <8 x i64>: one register with AVX-512, two with AVX2, four with NEON. Vectors
support `&`, `|`, `^`, `~`, `+` and shifts. They are explicit because LLVM's own vectoriser pays
only from about 32 words, and a table of 600 rows has 10.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from fourfold.data.blocks import VECTOR

# Untyped, as callers do not pass the first argument of what it decorates.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

_WORD = ir.IntType(64)
_LLVM_TYPE = ir.VectorType(_WORD, VECTOR)


class VectorType(types.Type):
    """The numba type of a vector of eight words."""

    def __init__(self) -> None:
        super().__init__(name="Vector")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _LLVM_TYPE)


_vector = VectorType()


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`."""
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a vector pointer to an element of an array: the call's first two arguments."""
    words = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(words.data, [arguments[1]]), _LLVM_TYPE.as_pointer())


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


@intrinsic
def load(_: Any, words: Any, at: Any) -> Any:
    """The vector that starts at flat position `at` of a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            _address(context, builder, signature, arguments), align=1, typ=_LLVM_TYPE
        )

    return (_vector(words, types.int64), build) if _is_flat(words) else None


@intrinsic
def store(_: Any, words: Any, at: Any, vector: Any) -> Any:
    """Write a vector at flat position `at` of a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return (types.void(words, types.int64, _vector), build) if _is_flat(words) else None


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring flat position `at` of any contiguous array into the cache."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for_reading, keep, data = (ir.IntType(32)(value) for value in (0, 3, 1))
        place = _address(context, builder, signature, arguments)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), place, for_reading, keep, data)

    return types.void(array, types.int64), build


@intrinsic
def splat(_: Any, word: Any) -> Any:
    """A vector with the same word in every place."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_LLVM_TYPE(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), VECTOR)(None))

    return _vector(types.uint64), build


@intrinsic
def popcounts(_: Any, vector: Any) -> Any:
    """The number of set bits in each word of a vector, as a vector."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.ctpop.v{VECTOR}i64", _LLVM_TYPE, *arguments)

    return _vector(_vector), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's words."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.add.v{VECTOR}i64", _WORD, *arguments)

    return types.int64(_vector), build


@intrinsic
def any_set(_: Any, vector: Any) -> Any:
    """Whether a vector has a set bit."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        nonzero = builder.icmp_unsigned("!=", arguments[0], _LLVM_TYPE(None))
        return _call(builder, f"llvm.vector.reduce.or.v{VECTOR}i1", ir.IntType(1), nonzero)

    return types.boolean(_vector), build


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    """The number of set bits in a word."""
    return types.int64(types.uint64), lambda _, builder, __, arguments: builder.ctpop(*arguments)


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of a word's lowest set bit, or 64."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.uint64), build


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    """Make a Python operator on two vectors compile to an LLVM instruction."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _vector(_vector, _vector), lambda _, builder, __, both: getattr(
            builder, instruction
        )(*both)

    @overload(symbol, jit_options={"forceinline": True})
    def on_vectors(left, right):  # type: ignore[no-untyped-def]  # numba matches the lambda
        return (lambda left, right: apply(left, right)) if left == right == _vector else None


for _symbols, _instruction in [
    ((operator.and_, operator.iand), "and_"),
    ((operator.or_, operator.ior), "or_"),
    ((operator.xor, operator.ixor), "xor"),
    ((operator.add, operator.iadd), "add"),
    ((operator.lshift,), "shl"),
    ((operator.rshift,), "lshr"),
]:
    for _symbol in _symbols:
        _define(_symbol, _instruction)


@overload(operator.invert, jit_options={"forceinline": True})
def _invert(vector):  # type: ignore[no-untyped-def]
    return (lambda vector: vector ^ splat(-1)) if vector == _vector else None
