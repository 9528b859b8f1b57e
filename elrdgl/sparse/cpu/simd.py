"""Fixed-width vectors for Numba kernels.

The matrices here are a few dozen columns wide, too narrow for LLVM's loop vectoriser to pay off.
A ``Lanes`` value holds one such row in registers; LLVM lowers it to whatever the processor has.
Offsets count elements from the start of a contiguous array and are not checked.
"""

import operator
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_FUSE = ("contract", "reassoc", "nsz")


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        # LLVM keeps only vectors of a power of two in registers. The spare lanes load as zero.
        self.padded = 1 << (width - 1).bit_length()
        super().__init__(name=f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.padded))


def _call(builder: Any, name: str, lanes: Lanes, result: Any, *args: Any) -> Any:
    name = f"llvm.{name}.v{lanes.padded}f{lanes.dtype.bitwidth}"
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _place(context: Any, builder: Any, signature: Any, args: Any, lanes: Lanes) -> Any:
    """The address, alignment and mask that LLVM's masked loads and stores take."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    pointer = context.get_value_type(lanes).as_pointer()
    used = [cgutils.bool_t(lane < lanes.width) for lane in range(lanes.padded)]
    mask = ir.Constant(ir.VectorType(cgutils.bool_t, lanes.padded), used)
    return builder.bitcast(builder.gep(data, [args[1]]), pointer), cgutils.int32_t(1), mask


def _picked(builder: Any, vector: Any, lanes: Iterable[int | None], size: int = 0) -> Any:
    """Those ``lanes`` of ``vector``, with 0 for None, and further zeros up to ``size``."""
    zero = vector.type.count
    places = [zero if lane is None else lane for lane in lanes]
    places += [zero] * (size - len(places))
    mask = ir.Constant(ir.VectorType(cgutils.int32_t, len(places)), places)
    return builder.shuffle_vector(vector, vector.type(None), mask)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """``array.flat[offset : offset + width]``; ``width`` is a compile-time constant."""
    lanes = Lanes(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(lanes)
        place = _place(context, builder, signature, args, lanes)
        return _call(builder, "masked.load", lanes, vector, *place, vector(None))

    return lanes(array, types.intp, width), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """``array.flat[offset : offset + width] = lanes``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = _place(context, builder, signature, args, lanes)
        _call(builder, "masked.store", lanes, ir.VoidType(), args[2], *place)

    return types.void(array, types.intp, lanes), emit


@intrinsic(prefer_literal=True)
def prefetch(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """Start to bring what ``load`` would read into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        first = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        hints = [*map(cgutils.int32_t, (0, 3, 1))]  # for reading, at every level, and no code
        kind = ir.FunctionType(ir.VoidType(), [first.type, *(hint.type for hint in hints)])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for byte in range(0, width.literal_value * array.dtype.bitwidth // 8, 64):
            builder.call(fetch, [builder.gep(first, [cgutils.intp_t(byte)]), *hints])

    return types.void(array, types.intp, width), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, width: Any) -> Any:
    """``value`` in every lane."""
    lanes = Lanes(value, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        blank = ir.Constant(context.get_value_type(lanes), ir.Undefined)
        first = builder.insert_element(blank, args[0], ir.IntType(32)(0))
        return _picked(builder, first, [0] * lanes.padded)

    return lanes(value, width), emit


@intrinsic(prefer_literal=True)
def repeated(_: Any, lanes: Any, times: Any) -> Any:
    """Each lane so many ``times`` in a row."""
    run = times.literal_value
    result = Lanes(lanes.dtype, lanes.width * run)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = (min(lane // run, lanes.width - 1) for lane in range(result.padded))
        return _picked(builder, args[0], places)

    return result(lanes, times), emit


@intrinsic(prefer_literal=True)
def totals(_: Any, lanes: Any, count: Any) -> Any:
    """The sum of each of ``count`` equal runs of lanes."""
    result = Lanes(lanes.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        run = lanes.padded if result.width == 1 else lanes.width // result.width
        while run > 1:  # add the second half of each run to its first
            half = (run + 1) // 2
            places = [(k * run, lane) for k in range(result.width) for lane in range(half)]
            firsts = (start + lane for start, lane in places)
            seconds = (start + half + lane if half + lane < run else None for start, lane in places)
            halves = (_picked(builder, vector, part) for part in (firsts, seconds))
            vector, run = builder.fadd(*halves, flags=_FUSE), half
        return _picked(builder, vector, range(result.width), result.padded)

    return result(lanes, count), emit


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return left(left, right), emit


@intrinsic
def bits_at_least(_: Any, lanes: Any, bounds: Any) -> Any:
    """An integer whose bit k says whether ``lanes[k] >= bounds[k]``; 2, 4, ... or 64 lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *args), ir.IntType(lanes.width))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(lanes, bounds), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=_FUSE)

        return left(left, right), emit

    @overload(symbol)
    def on_lanes(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        if isinstance(left, Lanes) and left == right:
            return lambda left, right: apply(left, right)
        return None


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.mul, "fmul")
