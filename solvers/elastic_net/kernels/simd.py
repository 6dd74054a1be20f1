"""Explicit vectors of 64 bytes, which LLVM maps to whatever the processor has.

Automatic vectorisation leaves a scalar tail that dominates on short rows. These have none, so every
array must be padded to whole vectors.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

from solvers.arrays import Floats
from solvers.compiled import inner_kernel

LANES = 8
# The doubles in a register. numba keeps compiled code apart by the same features.
REGISTER = LANES if "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features()) else 4

_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, layout: Any) -> None:
        self.layout = layout
        super().__init__(f"Vector{layout}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.layout)


_DOUBLES = Vector(ir.VectorType(ir.DoubleType(), LANES))
_REGISTER = Vector(ir.VectorType(ir.DoubleType(), REGISTER))
_INTEGERS = Vector(ir.VectorType(_INT32, 2 * LANES))


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: int) -> Any:
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    return builder.bitcast(first, vector.as_pointer())


def _select(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(lanes))(list(lanes)))


def _loading(kind: Vector, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], kind.layout.count)
        values = builder.load(address, align=array.dtype.bitwidth // 8)
        return values if array.dtype == types.float64 else builder.sitofp(values, kind.layout)

    return kind(array, types.intp), generate


def _splatting(kind: Vector, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(kind.layout(ir.Undefined), args[0], _INT32(0))
        return _select(builder, first, [0] * kind.layout.count)

    return kind(value), generate


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """Eight doubles from flat position `at`."""
    return _loading(_DOUBLES, array)


@intrinsic
def load_register(_: Any, array: Any, at: Any) -> Any:
    """A register of doubles, from an array of them or of integers."""
    return _loading(_REGISTER, array)


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write doubles or integers to an array of doubles."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values, count = args[2], args[2].type.count
        if vector == _INTEGERS:
            values = builder.sitofp(values, ir.VectorType(ir.DoubleType(), count))
        builder.store(values, _address(context, builder, array, args[0], args[1], count), align=8)

    return types.void(array, types.intp, vector), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A double, or a 32-bit integer, in every lane."""
    return _splatting({types.float64: _DOUBLES, types.int32: _INTEGERS}[value], value)


@intrinsic
def splat_register(_: Any, value: Any) -> Any:
    return _splatting(_REGISTER, value)


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring flat position `at` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], 1)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, to_keep, data = _INT32(0), _INT32(3), _INT32(1)
        builder.call(fetch, [address, to_read, to_keep, data])

    return types.void(array, types.intp), generate


@intrinsic
def add_byte_pairs(_: Any, array: Any, at: Any, pair: Any, sums: Any) -> Any:
    """Add to 16 `sums` the products of 16 pairs of bytes with the two 16-bit halves of `pair`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.VectorType(_INT32, 32)
        codes = builder.load(_address(context, builder, array, args[0], args[1], 32), align=1)
        halves = builder.bitcast(args[2], ir.VectorType(ir.IntType(16), 32))
        products = builder.mul(builder.sext(codes, wide), builder.sext(halves, wide))
        even, odd = (_select(builder, products, range(first, 32, 2)) for first in (0, 1))
        return builder.add(builder.add(even, odd), args[3])

    return _INTEGERS(array, types.intp, _INTEGERS, _INTEGERS), generate


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = ("contract", "nsz")
        return builder.fadd(builder.fmul(args[0], args[1], flags=flags), args[2], flags=flags)

    return a(a, b, c), generate


@intrinsic
def divide(_: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fdiv(args[0], args[1])

    return a(a, b), generate


@intrinsic
def clip(_: Any, vector: Any, low: Any, high: Any) -> Any:
    """Hold each of eight doubles between its limits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        raised = builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[0], args[1])
        return builder.select(builder.fcmp_ordered("<", raised, args[2]), raised, args[2])

    return vector(vector, low, high), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's doubles."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        double = ir.DoubleType()
        kind = ir.FunctionType(double, [double, args[0].type])
        name = f"llvm.vector.reduce.fadd.v{args[0].type.count}f64"
        add = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(add, [double(0.0), args[0]], fastmath=("reassoc", "nsz"))

    return types.float64(vector), generate


@inner_kernel
def sum_of(vector: Floats) -> float:
    sums = splat(0.0)
    for i in range(0, len(vector), LANES):
        sums = fma(load(vector, i), splat(1.0), sums)
    return total(sums)


@inner_kernel
def dot(a: Floats, b: Floats, length: int) -> float:
    result = 0.0
    for i in range(length):
        result += a[i] * b[i]
    return result


@inner_kernel
def copy(source: Floats, target: Floats) -> None:
    for i in range(0, source.size, LANES):
        store(target, i, load(source, i))


@inner_kernel
def fill(target: Floats, value: float) -> None:
    for i in range(0, target.size, LANES):
        store(target, i, splat(value))


@inner_kernel
def exp(x: float) -> float:
    """Vectorises, unlike the C library's. Stays within 1e-304 and 1e304."""
    x = min(max(x, -700.0), 700.0)
    twos = np.rint(x * 1.4426950408889634)
    r = x - twos * 0.6931471805599453
    series = 1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600)))
    series = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * series)))
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * series))))
    return series * np.int64((np.int32(twos) + 1023) << 52).view(np.float64)


@inner_kernel
def log(x: float) -> float:
    """Vectorises, unlike the C library's. For positive `x`."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a factor between 0.71 and 1.41
    factor = np.int64(bits - (twos << 52)).view(np.float64)
    r = (factor - 1.0) / (factor + 1.0)
    z = r * r
    series = 1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z * (1 / 19))))
    series = 1.0 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * series))))
    return 2.0 * r * series + np.int32(twos) * 0.6931471805599453
