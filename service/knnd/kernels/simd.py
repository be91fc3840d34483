"""Portable SIMD operations for kernels. `compiler.vector_type` has the type and its operators.

Arrays are C-contiguous and addressed by flat element offset, whatever their shape. A vector has LANES lanes unless a
constant says otherwise. Loads and stores are bounds-checked when Numba's own indexing is.
"""

from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from knnd.kernels.compiler.jit import intrinsic
from knnd.kernels.compiler.vector_type import (
    INT32,
    VectorType,
    as_vector,
    call_llvm,
    common_type,
    compared,
    has_feature,
    llvm_suffix,
    shuffled,
)

Vector: TypeAlias = Any

LANES = 16
LANE_NUMBERS = np.arange(LANES, dtype=np.int32)


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, count: int) -> Any:
    """For intrinsics: an IR pointer to `count` elements from flat `offset` on."""
    if array_type.layout != "C":
        raise TypeError(f"{array_type} is not C-contiguous")
    fields = context.make_array(array_type)(context, builder, array)
    if numba.config.BOUNDSCHECK and count:
        for index in (offset, builder.add(offset, offset.type(count - 1))):
            cgutils.do_boundscheck(context, builder, index, fields.nitems)
    return builder.gep(fields.data, [offset])


def _loader(array: Any, lanes: int) -> tuple[VectorType, Any]:
    vector = VectorType(array.dtype, lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = address(context, builder, array, values[0], values[1], lanes)
        return builder.load(builder.bitcast(pointer, context.get_value_type(vector).as_pointer()), align=1)

    return vector, emit


def _splatter(number: Any, vector: VectorType) -> Any:
    return lambda context, builder, signature, values: as_vector(context, builder, values[0], number, vector)


def _store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """LANES elements from `offset` on."""
    vector, emit = _loader(array, LANES)
    return vector(array, types.intp), emit


@intrinsic
def load_lanes(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Like `load`, for a constant number of lanes."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector, emit = _loader(array, lanes.literal_value)
    return vector(array, types.intp, lanes), emit


@intrinsic
def load_four(typing: Any, array: Any, offset: Any, count: Any) -> Any:
    """Four lanes, of which only the first `count` (at least 1) are read. The others are zero."""
    vector = VectorType(array.dtype, 4)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, counts = context.get_value_type(vector), VectorType(types.int32, 4)
        wanted = as_vector(context, builder, values[2], types.intp, counts)
        mask = builder.icmp_signed("<", ir.Constant(wanted.type, list(range(4))), wanted)
        pointer = builder.bitcast(address(context, builder, array, values[0], values[1], 1), result.as_pointer())
        name = f"llvm.masked.load.{llvm_suffix(result)}.p0"
        return call_llvm(builder, name, result, pointer, INT32(1), mask, ir.Constant(result, None))

    return vector(array, types.intp, types.intp), emit


@intrinsic
def load_spaced(typing: Any, array: Any, offset: Any, step: Any) -> Any:
    """Load with a stride: lane i comes from offset + i * step."""
    vector = VectorType(array.dtype, LANES)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, at = ir.Constant(context.get_value_type(vector), None), values[1]
        for index in range(LANES):
            value = builder.load(address(context, builder, array, values[0], at, 1))
            result, at = builder.insert_element(result, value, INT32(index)), builder.add(at, values[2])
        return result

    return vector(array, types.intp, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _store(builder, address(context, builder, array, values[0], values[1], vector.lanes), values[2])

    return (types.void(array, types.intp, vector), emit) if vector.dtype == array.dtype else None


@intrinsic
def store_chosen(typing: Any, array: Any, offset: Any, vector: Any, chosen: Any) -> Any:
    """Store side by side, in order, the lanes whose bit is set. A whole vector's length is overwritten."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, at, source, wanted = values
        for first in range(0, vector.lanes, 8):
            byte = builder.and_(builder.lshr(wanted, wanted.type(first)), wanted.type(255))
            packed = _pack_eight(context, builder, shuffled(builder, source, source, range(first, first + 8)), byte)
            _store(builder, address(context, builder, array, target, at, 8), packed)
            at = builder.add(at, builder.ctpop(byte))

    return (types.void(array, types.intp, vector, types.intp), emit) if vector.dtype == array.dtype else None


_SET_BITS = b"".join(bytes(bit for bit in range(8) if byte >> bit & 1).ljust(8, b"\0") for byte in range(256))


def _pack_eight(context: Any, builder: Any, eight: Any, byte: Any) -> Any:
    table = context.insert_unique_const(builder.module, "set_bits", cgutils.make_bytearray(_SET_BITS))
    entry = builder.gep(builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer()), [byte])
    words = ir.VectorType(INT32, 8)
    picks = builder.zext(builder.load(entry, align=1), words)
    if has_feature(context, "avx2") and eight.type.element in (INT32, ir.FloatType()):
        packed = call_llvm(builder, "llvm.x86.avx2.permd", words, builder.bitcast(eight, words), picks)
        return builder.bitcast(packed, eight.type)
    packed = eight
    for index in map(INT32, range(8)):
        picked = builder.extract_element(eight, builder.extract_element(picks, index))
        packed = builder.insert_element(packed, picked, index)
    return packed


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask the CPU to bring an element into its cache. It is only a hint, so any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(address(context, builder, array, values[0], values[1], 0), cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(3), INT32(1))

    return types.void(array, types.intp), emit


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """A vector with `number` in every lane."""
    vector = VectorType(types.unliteral(number), LANES)
    return vector(number), _splatter(number, vector)


@intrinsic
def splat_lanes(typing: Any, number: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(types.unliteral(number), lanes.literal_value)
    return vector(number, lanes), _splatter(number, vector)


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, types.intp), lambda context, builder, _, values: builder.extract_element(*values)


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as `dtype`: np.float32, array.dtype or the like. Floats must fit an integer type, and are truncated."""
    result = VectorType(dtype.dtype, vector.lanes)
    if vector.is_float != result.is_float:
        to_float = "sitofp" if vector.is_signed else "uitofp"
        instruction = to_float if result.is_float else "fptosi" if result.is_signed else "fptoui"
    elif getattr(vector.dtype, "bitwidth", 1) > result.dtype.bitwidth:
        instruction = "fptrunc" if vector.is_float else "trunc"
    else:
        instruction = "fpext" if vector.is_float else "sext" if vector.is_signed else "zext"

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of `dtype`."""
    result = VectorType(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def bits(typing: Any, booleans: Any) -> Any:
    """An integer whose bit i is lane i of a comparison."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(booleans.lanes)), ir.IntType(64))

    return types.int64(booleans), emit


@intrinsic
def lanes_of(typing: Any, chosen: Any) -> Any:
    """A vector of booleans whose lane i is bit i of `chosen`: the reverse of `bits`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.trunc(values[0], ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))

    return VectorType(types.boolean, LANES)(types.int64), emit


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The place of the lowest set bit, or 64."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], cgutils.false_bit)


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])


@intrinsic
def where(typing: Any, booleans: Any, if_true: Any, if_false: Any) -> Any:
    """Pick lane by lane, like np.where."""
    vector = common_type(if_true, if_false)
    if vector is None:
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = as_vector(context, builder, values[1], if_true, vector)
        return builder.select(values[0], first, as_vector(context, builder, values[2], if_false, vector))

    return vector(booleans, if_true, if_false), emit


def _picked(builder: Any, vector: VectorType, symbol: str, left: Any, right: Any) -> Any:
    """The lesser ("<") or greater (">") of two IR vectors; `right` where either is NaN."""
    return builder.select(compared(builder, vector, symbol, left, right), left, right)


def _extreme(symbol: str) -> Any:
    def typer(typing: Any, vector: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _picked(builder, vector, symbol, values[0], as_vector(context, builder, values[1], other, vector))

        return (vector(vector, other), emit) if common_type(vector, other) == vector else None

    return intrinsic(typer)


def _reduction(combine: Any) -> Any:
    """Make an operation that combines all lanes into one number.

    Folds the halves onto each other, so the order is the same on every CPU.
    """

    def typer(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = values[0]
            while half := value.type.count // 2:
                halves = [shuffled(builder, value, value, range(start, start + half)) for start in (0, half)]
                value = combine(builder, vector, *halves)
            return builder.extract_element(value, INT32(0))

        return vector.dtype(vector), emit

    return intrinsic(typer)


def _float_function(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, f"llvm.{name}.{llvm_suffix(values[0].type)}", values[0].type, *values)

    return intrinsic(lambda typing, vector: (vector(vector), emit))


minimum = _extreme("<")
maximum = _extreme(">")
total = _reduction(lambda builder, vector, *halves: (builder.fadd if vector.is_float else builder.add)(*halves))
smallest = _reduction(lambda builder, vector, *halves: _picked(builder, vector, "<", *halves))
largest = _reduction(lambda builder, vector, *halves: _picked(builder, vector, ">", *halves))
absolute = _float_function("fabs")
square_root = _float_function("sqrt")
rounded = _float_function("rint")


@intrinsic
def totals(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """The `total` of each of four vectors of four floats, to the last bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def added(left: Any, right: Any, picks: tuple[int, ...], gap: int) -> Any:
            halves = (shuffled(builder, left, right, [pick + shift for pick in picks]) for shift in (0, gap))
            return builder.fadd(*halves)

        evens, odds = (added(values[i], values[i + 2], (0, 1, 4, 5), 2) for i in (0, 1))
        return added(evens, odds, (0, 4, 2, 6), 1)

    return first(first, first, first, first), emit


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend for floats, fused if the CPU can, so the last bit depends on the CPU."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        vectors = [as_vector(context, builder, value, source, left) for value, source in pairs]
        return call_llvm(builder, f"llvm.fmuladd.{llvm_suffix(vectors[0].type)}", vectors[0].type, *vectors)

    return left(left, right, addend), emit
