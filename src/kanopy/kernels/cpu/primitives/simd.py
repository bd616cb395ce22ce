"""Pointers and explicit vectors for Numba.

LLVM splits a vector of any length over the registers that the machine has, so one kernel serves AVX-512, AVX2 and
NEON. Vectors take + - * /, with each other and with numbers, and a * b + c becomes one instruction.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# What these names stand for exists only inside compiled code.
Pointer = Any
Vector = Any

_INT = ir.IntType(32)
_primitive = intrinsic(prefer_literal=True)


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INT, lanes)(None))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    if kind == vector:
        return value
    return _broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


def _call(builder: Any, name: str, result: Any, args: list[Any], **flags: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args, **flags)


def _suffix(vector: VectorType) -> str:
    return f"v{vector.lanes}{'f' if isinstance(vector.dtype, types.Float) else 'i'}{vector.dtype.bitwidth}"


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    count = builder.select(builder.icmp_signed("<", count, count.type(lanes)), count, count.type(lanes))
    indices = ir.VectorType(_INT, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", indices, _broadcast(builder, builder.trunc(count, _INT), lanes))


def _elementwise(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Teach Numba a function of two vectors, either of which may be a number."""

    @type_callable(function)
    def _(context: Any) -> Any:
        return lambda a, b: next((operand for operand in (a, b) if isinstance(operand, VectorType)), None)

    @lower_builtin(function, VectorType, VectorType)
    @lower_builtin(function, VectorType, types.Number)
    @lower_builtin(function, types.Number, VectorType)
    def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair, signature.return_type) for pair in pairs))


for _function in (operator.add, operator.iadd):
    _elementwise(_function, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_elementwise(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_elementwise(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_elementwise(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
# Comparisons give 1.0 or 0.0 in each lane. min and max pass on a NaN in their first argument.
_elementwise(operator.ge, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">=", a, b), a.type))
_elementwise(min, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
_elementwise(max, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


@type_callable(operator.add)
def _type_offset(context: Any) -> Any:
    return lambda pointer, count: pointer if isinstance(pointer, types.CPointer) else None


@lower_builtin(operator.add, types.CPointer, types.Integer)
def _offset(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [context.cast(builder, args[1], signature.args[1], types.intp)])


@_primitive
def load(typing: Any, pointer: Any, lanes: Any, count: Any) -> Any:
    """A vector of `lanes` numbers. Only the first `count` are read, and the rest are zero."""
    vector = VectorType(pointer.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = context.get_value_type(vector)(None)
        address, mask = builder.bitcast(args[0], zeros.type.as_pointer()), _first_lanes(builder, args[2], vector.lanes)
        return _call(builder, f"llvm.masked.load.{_suffix(vector)}.p0", zeros.type, [address, _INT(1), mask, zeros])

    return vector(pointer, lanes, types.intp), emit


@_primitive
def store(typing: Any, pointer: Any, vector: Any, count: Any) -> Any:
    """Write the first `count` lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(args[0], args[1].type.as_pointer())
        mask = _first_lanes(builder, args[2], vector.lanes)
        _call(builder, f"llvm.masked.store.{_suffix(vector)}.p0", ir.VoidType(), [args[1], address, _INT(1), mask])

    return types.void(pointer, vector, types.intp), emit


@_primitive
def filled(typing: Any, like: Any, value: Any) -> Any:
    """A vector of the same type as `like`, with `value` in every lane."""
    return like(like, value), lambda context, builder, _, args: _as_vector(context, builder, args[1], value, like)


@_primitive
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = args[0].type.element(-0.0)
        name = f"llvm.vector.reduce.fadd.{_suffix(vector)}"
        return _call(builder, name, zero.type, [zero, args[0]], fastmath=("reassoc", "contract"))

    return vector.dtype(vector), emit


@_primitive
def any_nonzero(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", args[0], args[0].type(None)), ir.IntType(vector.lanes))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(vector), emit


@_primitive
def rounded(typing: Any, vector: Any) -> Any:
    """The nearest whole numbers."""
    name = f"llvm.rint.{_suffix(vector)}"
    return vector(vector), lambda context, builder, _, args: _call(builder, name, args[0].type, list(args))


@_primitive
def power_of_two(typing: Any, vector: Any) -> Any:
    """2**n for whole n, from the smallest normal exponent up to the one that gives infinity."""
    mantissa, bias = {32: (23, 127), 64: (52, 1023)}[vector.dtype.bitwidth]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Adding 2**mantissa leaves the biased exponent in the lowest bits, from where a shift puts it in place.
        integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
        low = builder.fadd(args[0], args[0].type([2.0**mantissa + bias] * vector.lanes))
        bits = builder.shl(builder.bitcast(low, integers), integers([mantissa] * vector.lanes))
        return builder.bitcast(bits, args[0].type)

    return vector(vector), emit


@_primitive
def interleave(typing: Any, a: Any, b: Any, half: Any) -> Any:
    """a[0], b[0], a[1], b[1] and so on, from the lower (0) or upper (1) halves of the two."""
    start = half.literal_value * a.lanes // 2
    lanes = ir.VectorType(_INT, a.lanes)([start + lane // 2 + lane % 2 * a.lanes for lane in range(a.lanes)])
    return a(a, b, half), lambda context, builder, _, args: builder.shuffle_vector(args[0], args[1], lanes)


@_primitive
def prefetch(typing: Any, pointer: Any) -> Any:
    """Start to bring an address into the second-level cache. It need not be valid."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(args[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, _INT(0), _INT(2), _INT(1)])

    return types.void(pointer), emit


@_primitive
def registers(typing: Any, like: Any, count: Any) -> Any:
    """Room for `count` vectors. They stay in registers where the loops over them have a constant length."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, args[0].type, size=count.literal_value)

    return types.CPointer(like)(like, count), emit


@_primitive
def claim(typing: Any, counter: Any) -> Any:
    """Count up atomically, and return the count from before."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], ir.IntType(64)(1), "acq_rel")

    return types.int64(counter), emit
