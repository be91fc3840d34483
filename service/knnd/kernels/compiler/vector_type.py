"""A SIMD value for Numba, and its operators. LLVM lowers it to AVX-512, AVX2, SSE or NEON.

Operators work lane by lane on two vectors of one type, or on a vector and a number, which is converted to the
lanes' type. Integers wrap and never widen. Floats round as IEEE 754 says: nothing is fused or reordered.
Comparisons give a vector of booleans.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

INT32 = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    """The Numba type of `lanes` numbers of one dtype that are worked on together."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}x{lanes})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def is_signed(self) -> bool:
        return bool(getattr(self.dtype, "signed", False))


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def has_feature(context: Any, feature: str) -> bool:
    """Whether the CPU being compiled for has an LLVM feature such as "avx2"."""
    return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to the LLVM intrinsic `name`."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def llvm_suffix(vector: Any) -> str:
    """How the names of LLVM's intrinsics spell this IR vector type."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def shuffled(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    """Pick `lanes` from two IR vectors laid end to end."""
    picks = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(picks)), picks))


def as_vector(context: Any, builder: Any, value: Any, source: Any, target: VectorType) -> Any:
    """`value` itself if it is a vector, else that number in every lane."""
    if isinstance(source, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(target), None)
    first = builder.insert_element(empty, context.cast(builder, value, source, target.dtype), INT32(0))
    return shuffled(builder, first, first, [0] * target.lanes)


def compared(builder: Any, vector: VectorType, symbol: str, left: Any, right: Any) -> Any:
    """Emit a comparison of two IR vectors. As in Python, only "!=" is true of a NaN."""
    if vector.is_float:
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, left, right)
    return (builder.icmp_signed if vector.is_signed else builder.icmp_unsigned)(symbol, left, right)


def common_type(left: Any, right: Any) -> VectorType | None:
    """The vector type in which two operands meet, or None if they cannot."""
    for vector, other in ((left, right), (right, left)):
        if isinstance(vector, VectorType) and (other == vector or isinstance(other, types.Number)):
            return vector
    return None


def _define(functions: list[Any], emit: Any, gives_booleans: bool = False) -> None:
    def result_type(left: Any, right: Any) -> VectorType | None:
        vector = common_type(left, right)
        return VectorType(types.boolean, vector.lanes) if vector and gives_booleans else vector

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = common_type(*signature.args)
        assert vector
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, vector, *(as_vector(context, builder, value, source, vector) for value, source in pairs))

    for function in functions:
        type_callable(function)(lambda context: result_type)
        for operands in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
            lower_builtin(function, *operands)(lower)


def _define_arithmetic(name: str, for_floats: str | None, for_signed: str | None, for_unsigned: str | None) -> None:
    def emit(builder: Any, vector: VectorType, left: Any, right: Any) -> Any:
        instruction = for_floats if vector.is_float else for_signed if vector.is_signed else for_unsigned
        if instruction is None:
            raise TypeError(f"{vector} has no operator {name}")
        return getattr(builder, instruction)(left, right)

    _define([getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")], emit)


def _define_comparison(function: Any, symbol: str) -> None:
    _define([function], lambda builder, vector, *values: compared(builder, vector, symbol, *values), True)


_define_arithmetic("add", "fadd", "add", "add")
_define_arithmetic("sub", "fsub", "sub", "sub")
_define_arithmetic("mul", "fmul", "mul", "mul")
_define_arithmetic("truediv", "fdiv", None, None)
_define_arithmetic("and", None, "and_", "and_")
_define_arithmetic("or", None, "or_", "or_")
_define_arithmetic("xor", None, "xor", "xor")
_define_arithmetic("lshift", None, "shl", "shl")
_define_arithmetic("rshift", None, "ashr", "lshr")
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.eq, "==")
_define_comparison(operator.ne, "!=")
