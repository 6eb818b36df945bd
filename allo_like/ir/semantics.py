"""What each operator and cast means, on raw values. Every target agrees with this file bit for bit."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

from allo_like.errors import InternalError
from allo_like.ir import floats
from allo_like.ir.ops import COMPARISONS, Op
from allo_like.ir.scalars import AlloType, Float, IntegerType, Overflow, Rounding

Number = int | float | Fraction


def number(raw: int, dtype: AlloType) -> Number:
    """The value that `raw` stands for."""
    if isinstance(dtype, Float):
        return floats.decode(raw, dtype)
    return raw * Fraction(2) ** -dtype.fracs if dtype.fracs else raw


_HALF = Fraction(1, 2)
_ROUNDINGS: dict[Rounding, Callable[[Fraction], int]] = {
    "floor": math.floor,
    "zero": math.trunc,
    "half_up": lambda x: math.floor(x + _HALF),
    "half_down": lambda x: math.ceil(x - _HALF),
    "half_zero": lambda x: math.ceil(x - _HALF) if x > 0 else math.floor(x + _HALF),
    "half_away": lambda x: math.floor(x + _HALF) if x > 0 else math.ceil(x - _HALF),
    "even": round,
}


def convert(value: Number, dtype: AlloType, rounding: Rounding = "floor", overflow: Overflow = "wrap") -> int:
    """The raw value of `value` as a `dtype`. Floats ignore the modes: they round to nearest even."""
    if isinstance(dtype, Float):
        return floats.encode(value, dtype)
    if isinstance(value, float) and not math.isfinite(value):
        if math.isnan(value):
            return 0
        raw = dtype.hi + 1 if value > 0 else dtype.lo - 1
    elif isinstance(value, int) and dtype.fracs >= 0:
        raw = value << dtype.fracs
    else:
        raw = _ROUNDINGS[rounding](Fraction(value) * Fraction(2) ** dtype.fracs)
    if overflow == "wrap":
        return dtype.wrap(raw)
    if overflow == "zero":
        return raw if dtype.lo <= raw <= dtype.hi else 0
    lowest = -dtype.hi if overflow == "symmetric" and dtype.signed else dtype.lo
    return min(max(raw, lowest), dtype.hi)


def _truncating_divide(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _float_divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _in_bounds(subscript: int, extent: int) -> int:
    if not 0 <= subscript < extent:
        raise IndexError(subscript, extent)
    return subscript


def _nonzero(divisor: int) -> int:
    if not divisor:
        raise ZeroDivisionError
    return divisor


_ON_NUMBERS: dict[Op, Callable[..., Any]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.FLOORDIV: operator.floordiv,
    Op.MOD: operator.mod,
    Op.NEG: operator.neg,
    Op.ABS: abs,
    Op.MIN: min,
    Op.MAX: max,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.SHR: operator.rshift,
    Op.LT: lambda a, b: int(a < b),
    Op.LE: lambda a, b: int(a <= b),
    Op.GT: lambda a, b: int(a > b),
    Op.GE: lambda a, b: int(a >= b),
    Op.EQ: lambda a, b: int(a == b),
    Op.NE: lambda a, b: int(a != b),
    Op.NOT: lambda a: 1 - a,
    Op.IN_BOUNDS: _in_bounds,
    Op.NONZERO: _nonzero,
}
# A double has over twice the precision of the narrower formats, so rounding twice changes nothing.
_ON_FLOATS: dict[Op, Callable[..., float]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: _float_divide,
    Op.SQRT: lambda a: math.sqrt(a) if a >= 0 else math.nan,
}


@cache
def meaning(op: Op, operands: tuple[AlloType, ...], result: AlloType) -> Callable[..., int]:
    """`op` as a function of raw values. It raises `ZeroDivisionError` or `IndexError` on a fault."""
    first = operands[0]
    if op is Op.BITCAST:
        return result.wrap
    if op is Op.REVERSE:
        return lambda a: result.wrap(int(f"{a % (1 << first.bits):0{first.bits}b}"[::-1], 2))
    if op is Op.SHL:
        return lambda a, count: result.wrap(a << min(count, result.bits))
    if op is Op.SELECT:
        _, yes, no = operands
        return lambda c, a, b: rescale(a, yes, result) if c else rescale(b, no, result)
    if all(isinstance(dtype, IntegerType) for dtype in (*operands, result)):
        return _truncating_divide if op is Op.DIV else _ON_NUMBERS[op]
    if op in COMPARISONS:
        return lambda *raws: int(_ON_NUMBERS[op](*map(number, raws, operands)))
    if isinstance(result, Float):
        return _float_meaning(op, result)
    function: Callable[..., Any] = Fraction if op is Op.DIV else _ON_NUMBERS[op]
    return lambda *raws: convert(function(*map(number, raws, operands)), result, "zero")


def rescale(raw: int, source: AlloType, result: AlloType) -> int:
    """The raw value of the same number in a type that holds it."""
    return raw if source.fracs == result.fracs else convert(number(raw, source), result)


def _float_meaning(op: Op, dtype: Float) -> Callable[..., int]:
    # These four move bits, so they keep a NaN's payload.
    if op is Op.NEG:
        return lambda a: a ^ dtype.sign_bit
    if op is Op.ABS:
        return lambda a: a & ~dtype.sign_bit
    if op is Op.MIN:
        return lambda a, b: b if floats.decode(b, dtype) < floats.decode(a, dtype) else a
    if op is Op.MAX:
        return lambda a, b: b if floats.decode(b, dtype) > floats.decode(a, dtype) else a
    if op not in _ON_FLOATS:
        raise InternalError(f"{op.value} of {dtype} is a library kernel; lower it first")
    function = _ON_FLOATS[op]
    return lambda *raws: floats.encode(function(*[floats.decode(raw, dtype) for raw in raws]), dtype)
