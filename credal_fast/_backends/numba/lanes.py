"""SIMD vectors for Numba, which has none: arithmetic on `Lanes` emits LLVM instructions while Numba compiles."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

DOUBLE = ir.DoubleType()
INT32, INT64 = ir.IntType(32), ir.IntType(64)


def _vector_bytes() -> int:
    """The register width of the CPU that Numba compiles for."""
    features = numba.config.CPU_FEATURES
    if features is None:
        try:
            features = binding.get_host_cpu_features().flatten() if numba.config.ENABLE_AVX else ""
        except RuntimeError:  # LLVM cannot tell on every platform
            features = ""
    flags = features.split(",")
    return 64 if "+avx512f" in flags else 32 if "+avx" in flags else 16


VECTOR_BYTES = _vector_bytes()


class Lanes:
    """A vector of floats. Operands are other vectors or Python numbers; comparisons give masks for `where`."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.bits = 64 if value.type.element == DOUBLE else 32

    def like(self, other: Any) -> Lanes:
        """A Python number or a float64 scalar of the compiled code, in every lane of a vector of this type."""
        if isinstance(other, Lanes):
            return other
        kind = self.value.type
        if isinstance(other, (int, float)):
            return self._new(ir.Constant(kind, [float(other)] * kind.count))
        return _broadcast(self.builder, other if self.bits == 64 else self.builder.fptrunc(other, kind.element), kind)

    def __add__(self, other: Any) -> Lanes:
        return self._new(self.builder.fadd(self.value, self.like(other).value))

    def __sub__(self, other: Any) -> Lanes:
        return self._new(self.builder.fsub(self.value, self.like(other).value))

    def __mul__(self, other: Any) -> Lanes:
        return self._new(self.builder.fmul(self.value, self.like(other).value))

    def __truediv__(self, other: Any) -> Lanes:
        return self._new(self.builder.fdiv(self.value, self.like(other).value))

    def __neg__(self) -> Lanes:
        return self._new(self.builder.fneg(self.value))

    def __abs__(self) -> Lanes:
        return self._call("fabs")

    def __lt__(self, other: Any) -> Any:
        return self.builder.fcmp_ordered("<", self.value, self.like(other).value)

    def __gt__(self, other: Any) -> Any:
        return self.builder.fcmp_ordered(">", self.value, self.like(other).value)

    def sqrt(self) -> Lanes:
        return self._call("sqrt")

    def fma(self, factor: Any, addend: Any) -> Lanes:
        """self * factor + addend, in one rounding where the CPU can."""
        return self._call("fmuladd", factor, addend)

    def where(self, mask: Any, otherwise: Any) -> Lanes:
        return self._new(self.builder.select(mask, self.value, self.like(otherwise).value))

    def at_most(self, limit: Any) -> Lanes:
        return self.where(self < limit, limit)

    def polynomial(self, coefficients: list[float]) -> Lanes:
        """Σ coefficients[k] * self**k."""
        result = self.like(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            result = result.fma(self, coefficient)
        return result

    def on_bits(self, instruction: str, operand: Lanes | int) -> Lanes:
        """An integer instruction on the bit patterns."""
        kind = ir.VectorType(ir.IntType(self.bits), self.value.type.count)
        cast = self.builder.bitcast
        other = cast(operand.value, kind) if isinstance(operand, Lanes) else ir.Constant(kind, [operand] * kind.count)
        return self._new(cast(getattr(self.builder, instruction)(cast(self.value, kind), other), self.value.type))

    def total(self) -> Any:
        """The sum of the lanes, as a scalar."""
        parts = [self.builder.extract_element(self.value, INT32(lane)) for lane in range(self.value.type.count)]
        while len(parts) > 1:
            half = len(parts) // 2
            parts = [self.builder.fadd(a, b) for a, b in zip(parts[:half], parts[half:], strict=True)]
        return parts[0]

    def _new(self, value: Any) -> Lanes:
        return Lanes(self.builder, value)

    def _call(self, name: str, *others: Any) -> Lanes:
        kind = self.value.type
        signature = ir.FunctionType(kind, [kind] * (1 + len(others)))
        full_name = f"llvm.{name}.v{kind.count}f{self.bits}"
        function = cgutils.get_or_insert_function(self.builder.module, signature, full_name)
        return self._new(self.builder.call(function, [self.value, *(self.like(other).value for other in others)]))


class Variable:
    """A vector that a loop carries from one turn to the next."""

    def __init__(self, initial: Lanes) -> None:
        self._builder = initial.builder
        self._slot = cgutils.alloca_once(self._builder, initial.value.type)
        self.set(initial)

    def get(self) -> Lanes:
        return Lanes(self._builder, self._builder.load(self._slot))

    def set(self, lanes: Lanes) -> None:
        self._builder.store(lanes.value, self._slot)


class Floats:
    """A pointer to float32 or float64. Adding an integer, of Python or of the compiled code, moves it."""

    def __init__(self, builder: Any, address: Any, element: Any) -> None:
        self._builder, self._address, self._element = builder, address, element
        self._size = 8 if element == DOUBLE else 4
        self.lanes = VECTOR_BYTES // self._size
        self._vector = ir.VectorType(element, self.lanes)

    def __add__(self, offset: Any) -> Floats:
        step = INT64(offset) if isinstance(offset, int) else offset
        return Floats(self._builder, self._builder.gep(self._address, [step], inbounds=True), self._element)

    def zeros(self) -> Lanes:
        return Lanes(self._builder, ir.Constant(self._vector, [0.0] * self.lanes))

    def broadcast(self) -> Lanes:
        return _broadcast(self._builder, self._builder.load(self._address), self._vector)

    def load(self) -> Lanes:
        return Lanes(self._builder, self._builder.load(self._as(self._vector), align=self._size))

    def load_wide(self) -> Lanes:
        """As many values as a vector of float64 holds, widened to that."""
        count = VECTOR_BYTES // 8
        values = self._builder.load(self._as(ir.VectorType(self._element, count)), align=self._size)
        wide = values if self._size == 8 else self._builder.fpext(values, ir.VectorType(DOUBLE, count))
        return Lanes(self._builder, wide)

    def store(self, lanes: Lanes) -> None:
        self._builder.store(lanes.value, self._as(self._vector), align=self._size)

    def _as(self, kind: Any) -> Any:
        return self._builder.bitcast(self._address, kind.as_pointer())


@contextmanager
def steps(builder: Any, stop: Any, step: int = 1) -> Iterator[Any]:
    """Emit `for index in range(0, stop, step)` around the body."""
    end = INT64(stop) if isinstance(stop, int) else stop
    with cgutils.for_range_slice(builder, INT64(0), end, INT64(step)) as (index, _):
        yield index


def any_lane(builder: Any, mask: Any) -> Any:
    whole = ir.IntType(mask.type.count)
    return builder.icmp_unsigned("!=", builder.bitcast(mask, whole), whole(0))


def emitted(result: Any = types.void) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *arguments)` callable from compiled code, as a function of the arguments alone.

    Pointers arrive as `Floats`, integers as int64 and other numbers as float64.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [
                Floats(builder, value, context.get_value_type(kind.dtype))
                if isinstance(kind, types.CPointer)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            returned = emit(builder, *arguments)
            return context.get_dummy_value() if returned is None else returned

        @functools.wraps(emit)
        def declare(typing_context: Any, *kinds: Any) -> Any:
            return result(*map(_promote, kinds)), generate

        return intrinsic(declare)

    return decorate


def _promote(kind: Any) -> Any:
    if isinstance(kind, types.Integer):
        return types.int64
    return types.float64 if isinstance(kind, types.Float) else types.unliteral(kind)


def _broadcast(builder: Any, scalar: Any, kind: Any) -> Lanes:
    first = builder.insert_element(ir.Constant(kind, ir.Undefined), scalar, INT32(0))
    return Lanes(builder, builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(INT32, kind.count), None)))
