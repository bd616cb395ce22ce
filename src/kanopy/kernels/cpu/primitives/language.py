"""Lets compiled code read a `Variant` as constants, and a `Job` as typed pointers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_jitable,
    register_model,
    typeof_impl,
)

from kanopy.compat.numba import NO_ALLOCATION, AttributeTemplate, lower_constant
from kanopy.kernels.cpu.job import Job, Variant
from kanopy.kernels.cpu.primitives.simd import VectorType

OPTIONS = {"error_model": "numpy", **NO_ALLOCATION}  # no exceptions
inlined = register_jitable(forceinline=True, no_cfunc_wrapper=True, **OPTIONS)

_JOB = types.NamedUniTuple(types.int64, len(Job._fields), Job)
LOCATOR = types.void(types.CPointer(types.int64), *[types.int64] * 5)


class _VariantType(types.Dummy):
    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.real = types.float32 if variant.itemsize == 4 else types.float64
        super().__init__(repr(variant))


register_model(_VariantType)(models.OpaqueModel)
typeof_impl.register(Variant)(lambda variant, _: _VariantType(variant))
lower_constant(_VariantType)(lambda context, *_: context.get_dummy_value())


@infer_getattr
class _VariantAttributes(AttributeTemplate):
    key = _VariantType

    def generic_resolve(self, kind: _VariantType, name: str) -> Any:
        return types.literal(int(getattr(kind.variant, name)))


@lower_getattr_generic(_VariantType)
def _lower_attribute(context: Any, builder: Any, kind: _VariantType, value: Any, name: str) -> Any:
    return context.get_constant(types.intp, int(getattr(kind.variant, name)))


def _to_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.inttoptr(args[-1], context.get_value_type(signature.return_type))


@intrinsic
def reals(typing: Any, variant: Any, address: Any) -> Any:
    return types.CPointer(variant.real)(variant, types.int64), _to_pointer


@intrinsic
def integers(typing: Any, address: Any) -> Any:
    return types.CPointer(types.int32)(types.int64), _to_pointer


@intrinsic
def zeros(typing: Any, variant: Any) -> Any:
    vector = VectorType(variant.real, variant.variant.lanes)
    return vector(variant), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def read_job(typing: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(args[0], context.get_value_type(_JOB).as_pointer()))

    return _JOB(pointer), emit


@intrinsic
def locate(typing: Any, locator: Any, job: Any, workspace: Any, row: Any, rows: Any, start: Any, inputs: Any) -> Any:
    """Call a locator by its address, so that it and the contraction are compiled apart, each in few variants."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        function = ir.FunctionType(ir.VoidType(), [arg.type for arg in args[1:]])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), args[1:])

    return types.void(types.int64, *LOCATOR.args), emit
