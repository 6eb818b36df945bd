"""The typing rules of scalar operators. Integers and fixed point are exact; floats take a format."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from allo_like.errors import KernelError, Span
from allo_like.frontend.conversions import (
    bit_count,
    check_width,
    convert,
    from_bits,
    scalar,
    truncated_quotient,
    typed,
)
from allo_like.frontend.values import Quotient, Scalar, Unformatted, describe
from allo_like.ir import build, semantics
from allo_like.ir.expr import Const, Expr
from allo_like.ir.intervals import Interval, result_interval
from allo_like.ir.ops import BITWISE, COMPARISONS, Op
from allo_like.ir.scalars import (
    BOOL,
    INDEX,
    AlloType,
    Fixed,
    FixedType,
    Float,
    IntegerType,
    Struct,
    UFixed,
    integer,
    raw_type,
)
from allo_like.ir.types import float32, float64

#: The least width of a left shift by a run-time amount, and the most that a type gains needlessly.
WORD = 64
#: A float constant beside a fixed-point operand keeps at least the significant bits of a float32.
_CONSTANT_BITS = float32.fracs + 1
#: Whole powers of a float up to this are products, which stay within the error bound of `power`.
_LONGEST_PRODUCT = 4

_SHIFTS = frozenset({Op.SHL, Op.SHR})
#: The operators whose result would be a fraction if an operand were.
_KEEP_FRACTIONS = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.POW, Op.MIN, Op.MAX, Op.NEG, Op.ABS})
_MIRRORED = {Op.LT: Op.GT, Op.GT: Op.LT, Op.LE: Op.GE, Op.GE: Op.LE, Op.EQ: Op.EQ, Op.NE: Op.NE}
_PYTHON: dict[Op, Callable[..., Any]] = {
    Op.ADD: operator.add, Op.SUB: operator.sub, Op.MUL: operator.mul, Op.DIV: operator.truediv,
    Op.FLOORDIV: operator.floordiv, Op.MOD: operator.mod, Op.POW: operator.pow, Op.MIN: min, Op.MAX: max,
    Op.AND: operator.and_, Op.OR: operator.or_, Op.XOR: operator.xor,
    Op.SHL: operator.lshift, Op.SHR: operator.rshift, Op.NEG: operator.neg, Op.ABS: abs,
    Op.LT: operator.lt, Op.LE: operator.le, Op.GT: operator.gt, Op.GE: operator.ge,
    Op.EQ: operator.eq, Op.NE: operator.ne,
}  # fmt: skip

#: A scalar with no `Quotient` around it.
_Operand = Expr | int | float | Unformatted


def apply(op: Op, values: Sequence[object], span: Span) -> Scalar:
    """An arithmetic, bitwise or comparing operator, or a function of `math`."""
    operands, quotient = _unwrapped(values, span)
    if op not in _PYTHON:
        if quotient:
            raise truncated_quotient(quotient, span)
        return _math(op, operands, span)
    if op in BITWISE | _SHIFTS:
        _check_bitwise(op, operands, span)
    result = _folded(op, operands, span) if _all_constant(operands) else _applied(op, operands, span)
    if op is Op.DIV and not quotient and _truncates(operands):
        assert isinstance(result, Expr | int)
        return Quotient(result, span)
    return _rewrapped(result, quotient if op in _KEEP_FRACTIONS else None, span)


def choose(condition: Expr, yes: object, no: object, span: Span) -> Scalar:
    """The ternary, in the arms' common type."""
    for arm in (yes, no):
        if isinstance(arm, dict) or (isinstance(arm, Expr) and isinstance(arm.dtype, Struct)):
            struct = next((v.dtype for v in (yes, no) if isinstance(v, Expr)), typed(arm, span).dtype)
            return build.select(condition, convert(yes, struct, span), convert(no, struct, span))
    arms, quotient = _unwrapped((yes, no), span)

    def in_type(dtype: AlloType) -> Expr:
        return build.operation(Op.SELECT, (condition, *(convert(a, dtype, span) for a in arms)), dtype, span)

    if not any(map(_is_float, _with_fixed_constants(arms, span))):
        operands = [typed(arm, span) for arm in _with_fixed_constants(arms, span)]
        dtype = _exact_type(Op.SELECT, operands, span)
        return _rewrapped(build.operation(Op.SELECT, (condition, *operands), dtype, span), quotient, span)
    widest = _format(arms)
    return in_type(widest) if widest else Unformatted(in_type)


def invert(value: object, span: Span) -> Scalar:
    """`~`, which flips the bits of an unsigned value's own width."""
    (operand,), _ = _unwrapped([value], span)
    if isinstance(operand, int):
        return ~int(operand)
    if not (isinstance(operand, Expr) and operand.is_integer):
        raise KernelError(f"`~` needs an integer, not {describe(operand)}", span)
    ones = Const(operand.dtype.wrap(-1), operand.dtype)
    return build.operation(Op.XOR, (operand, ones), operand.dtype, span)


def _unwrapped(values: Sequence[object], span: Span) -> tuple[list[_Operand], Quotient | None]:
    numbers = [scalar(value, span) for value in values]
    quotient = next((number for number in numbers if isinstance(number, Quotient)), None)
    operands = [number.value if isinstance(number, Quotient) else number for number in numbers]
    if quotient and not all(map(_is_integer, operands)):
        raise truncated_quotient(quotient, span)
    return operands, quotient


def _rewrapped(result: _Operand, quotient: Quotient | None, span: Span) -> Scalar:
    if quotient is None:
        return result
    if not (isinstance(result, Expr | int) and _is_integer(result)):
        raise truncated_quotient(quotient, span)
    return Quotient(result, quotient.span)


def _truncates(operands: Sequence[_Operand]) -> bool:
    dividend, divisor = operands
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend % divisor != 0
    return _is_integer(dividend) and _is_integer(divisor)


def _all_constant(operands: Sequence[_Operand]) -> bool:
    return all(isinstance(operand, int | float) for operand in operands)


def _is_integer(operand: _Operand) -> bool:
    return isinstance(operand, int) or (isinstance(operand, Expr) and operand.is_integer)


def _is_fixed(operand: _Operand) -> bool:
    return isinstance(operand, Expr) and isinstance(operand.dtype, FixedType)


def _is_float(operand: _Operand) -> bool:
    return not _is_integer(operand) and not _is_fixed(operand)


def _check_bitwise(op: Op, operands: Sequence[_Operand], span: Span) -> None:
    for position, operand in enumerate(operands):
        if not _is_integer(operand) and not (op in _SHIFTS and position == 0 and _is_fixed(operand)):
            remedy = "`x.bitcast()` gives the bits of a number"
            raise KernelError(f"`{op.value}` needs integers, not {describe(operand)}", span, remedy=remedy)
    if op in _SHIFTS and isinstance(operands[1], int) and operands[1] < 0:
        raise KernelError("a shift count cannot be negative", span, remedy="shift the other way")


def _folded(op: Op, operands: Sequence[Any], span: Span) -> int | float:
    """Constants keep their full value."""
    first, last = operands[0], operands[-1]
    if isinstance(first, int) and isinstance(last, int):
        if op is Op.SHL or (op is Op.POW and abs(first) > 1):
            check_width(last + first.bit_length() if op is Op.SHL else last * (first.bit_length() - 1), span)
        if op is Op.DIV and last:
            return int(Fraction(first, last))
    try:
        if op is Op.DIV and not last and float in (type(first), type(last)):
            return float(first) * math.copysign(math.inf, last)
        result: int | float | complex = _PYTHON[op](*operands)
    except ArithmeticError as error:
        raise KernelError(f"this constant has no value: {error.args[-1]}", span) from None
    return math.nan if isinstance(result, complex) else result


def _applied(op: Op, operands: Sequence[_Operand], span: Span) -> _Operand:
    if op is Op.POW:
        return _power(*operands, span=span)
    if op in _SHIFTS:
        return _shift(op, typed(operands[0], span), typed(operands[1], span), span)
    if op in COMPARISONS and (on_grid := _compared_with_constant(op, *operands, span=span)):
        return on_grid
    exact_operands = _with_fixed_constants(operands, span)
    if any(map(_is_float, exact_operands)):
        return _floating(op, operands, span)
    args = [typed(operand, span) for operand in exact_operands]
    if op in COMPARISONS:
        return build.operation(op, args, BOOL, span)
    if op in (Op.FLOORDIV, Op.MOD) and any(map(_is_fixed, args)):
        return _fixed_floor_division(op, args, span)
    return build.operation(op, args, _exact_type(op, args, span), span)


def _format(operands: Sequence[_Operand]) -> Float | None:
    """The widest format among the operands, the first on ties."""
    formats = [o.dtype for o in operands if isinstance(o, Expr) and isinstance(o.dtype, Float)]
    return max(formats, key=lambda format: format.bits, default=None)


def _floating(op: Op, operands: Sequence[_Operand], span: Span) -> Expr | Unformatted:
    def in_format(format: AlloType) -> Expr:
        args = [convert(operand, format, span) for operand in operands]
        return build.operation(op, args, BOOL if op in COMPARISONS else format, span)

    if (format := _format(operands)) or op in COMPARISONS:
        return in_format(format or float32)
    return Unformatted(
        lambda dtype: convert(in_format(float64 if dtype == float64 else float32), dtype, span)
    )


def _math(op: Op, operands: Sequence[_Operand], span: Span) -> _Operand:
    if not _all_constant(operands):
        return _floating(op, operands, span)
    argument = semantics.number(convert(operands[0], float64, span).lo, float64)
    with np.errstate(all="ignore"):
        return float(getattr(np, op.value)(argument))


def _power(base: _Operand, exponent: _Operand, *, span: Span) -> _Operand:
    count = exponent.raw if isinstance(exponent, Const) and exponent.is_integer else exponent
    if isinstance(count, float) and _is_float(base) and count.is_integer():
        count = int(count)
    if isinstance(count, int) and not _is_float(base) and count >= 0:
        return _product(base, count, span) if count else 1
    if isinstance(count, int) and 1 <= count <= _LONGEST_PRODUCT:
        return _product(base, count, span)
    doubles = isinstance(base, int) and base == 2 and _is_integer(count)
    if doubles and isinstance(count, Expr) and 0 <= count.lo <= count.hi <= float64.bias:
        return build.operation(Op.SHL, (build.as_expr(1), count), integer(max(32, count.hi + 2), True), span)
    if isinstance(base, Expr) and not _is_float(base) and base.dtype.bits > 32 and base.dtype != INDEX:
        base = convert(base, float64, span)
    return _floating(Op.POW, (base, exponent), span)


def _product(base: _Operand, count: int, span: Span) -> _Operand:
    check_width(count, span)
    if count == 1:
        return base
    half = _product(base, count // 2, span)
    return reduce(lambda a, b: _applied(Op.MUL, (a, b), span), [half, half, *[base] * (count % 2)])


def _shift(op: Op, value: Expr, count: Expr, span: Span) -> Expr:
    dtype, count = value.dtype, bit_count(count)
    if isinstance(dtype, FixedType):
        raw = build.operation(Op.BITCAST, (value,), raw_type(dtype), span)
        return from_bits(build.operation(op, (raw, count), raw.dtype, span), dtype, span)
    if op is Op.SHL and isinstance(count, Const):
        check_width(count.raw, span)
        dtype = _integer_type(
            dtype.bits + count.raw, (value.lo << count.raw, value.hi << count.raw), [value], span
        )
    elif op is Op.SHL and dtype.bits < WORD:
        dtype = integer(WORD, dtype.signed)
    return build.operation(op, (value, count), dtype, span)


def _with_fixed_constants(operands: Sequence[_Operand], span: Span) -> Sequence[_Operand]:
    """Beside a fixed-point operand a float constant is fixed point too, so that it costs no float unit."""
    widths = [o.dtype.bits for o in operands if isinstance(o, Expr) and isinstance(o.dtype, FixedType)]

    def fixed(operand: _Operand) -> _Operand:
        if not (widths and isinstance(operand, float) and math.isfinite(operand)):
            return operand
        unit = Fraction(2) ** (math.frexp(operand)[1] - max(_CONSTANT_BITS, *widths))
        value = round(Fraction(operand) / unit) * unit
        raw, fracs = value.numerator, value.denominator.bit_length() - 1
        return Const(raw, _fixed_type((raw, raw), fracs, False, span), span=span)

    return [fixed(operand) for operand in operands]


def _compared_with_constant(op: Op, left: _Operand, right: _Operand, *, span: Span) -> Expr | None:
    """An integer or a fixed-point value against a float constant, exactly and with no float unit."""
    if isinstance(left, float):
        op, left, right = _MIRRORED[op], right, left
    if not (isinstance(left, Expr) and not _is_float(left) and isinstance(right, float)):
        return None
    if math.isfinite(right):
        scaled = Fraction(right) * Fraction(2) ** left.dtype.fracs
        raw = math.ceil(scaled) if op in (Op.LT, Op.GE) else math.floor(scaled)
        if left.lo <= raw <= left.hi and (raw == scaled or op not in (Op.EQ, Op.NE)):
            return build.operation(op, (left, Const(raw, left.dtype)), BOOL, span)
    # No value of the operand changes the answer.
    return build.TRUE if _PYTHON[op](semantics.number(left.lo, left.dtype), right) else build.FALSE


def _bits_for(lo: int, hi: int, signed: bool) -> int:
    return max((~lo).bit_length() if lo < 0 else 0, max(hi, 0).bit_length(), 1 - signed) + signed


def _integer_type(nominal: int, bounds: Interval, args: Sequence[Expr], span: Span) -> IntegerType:
    """A type of the `nominal` width, or wider if `bounds` need it."""
    lo, hi = bounds
    if any(arg.dtype == INDEX for arg in args) and INDEX.lo <= lo and hi <= INDEX.hi:
        return INDEX
    signed = lo < 0 or any(arg.dtype.signed for arg in args)
    nominal = min(nominal, max(WORD, *(arg.dtype.bits for arg in args)))
    return integer(check_width(max(nominal, _bits_for(lo, hi, signed)), span), signed)


def _exact_type(op: Op, args: Sequence[Expr], span: Span) -> AlloType:
    if any(map(_is_fixed, args)):
        return _fixed_result(op, args, span)
    ranges = [(arg.lo, arg.hi) for arg in args]
    bounds = result_interval(op, [(0, 1), *ranges] if op is Op.SELECT else ranges, None)
    signed = any(arg.dtype.signed for arg in args)
    widths = [arg.dtype.bits for arg in args]
    common = max(arg.dtype.bits + (signed and not arg.dtype.signed) for arg in args)
    if op in BITWISE:
        # A mask does not widen a word: `u32 ^ 1` still has 32 bits, so it can be bitcast.
        if bounds[0] >= 0 and bounds[1].bit_length() == max(widths):
            return integer(max(widths), False)
        nominal = max(widths)
    elif op in (Op.DIV, Op.FLOORDIV, Op.NEG, Op.ABS):
        nominal = widths[0]
    else:
        nominal = sum(widths) if op is Op.MUL else common + (op in (Op.ADD, Op.SUB))
    return _integer_type(nominal, bounds, args, span)


def _fixed_type(bounds: Interval, fracs: int, signed: bool, span: Span) -> FixedType:
    signed = signed or bounds[0] < 0
    check_width(abs(fracs), span)
    return (Fixed if signed else UFixed)(check_width(_bits_for(*bounds, signed), span), fracs)


def _fixed_result(op: Op, args: Sequence[Expr], span: Span) -> FixedType:
    first, last = args[0].dtype, args[-1].dtype
    ranges = [(arg.lo, arg.hi) if arg.dtype == INDEX else (arg.dtype.lo, arg.dtype.hi) for arg in args]
    if op is Op.MUL:
        fracs = first.fracs + last.fracs
    elif op is Op.DIV:
        fracs = _quotient_fracs(*args)
        # The raw quotient is (a << shift) / b; a negative shift only makes it smaller.
        shift = max(0, fracs - first.fracs + last.fracs)
        ranges = [(ranges[0][0] << shift, ranges[0][1] << shift), (args[1].lo, args[1].hi)]
    else:
        fracs = max(first.fracs, last.fracs)
        shifts = [fracs - arg.dtype.fracs for arg in args]
        ranges = [(lo << shift, hi << shift) for (lo, hi), shift in zip(ranges, shifts, strict=True)]
    bounds = result_interval(op, [(0, 1), *ranges] if op is Op.SELECT else ranges, None)
    return _fixed_type(bounds, fracs, first.signed or last.signed, span)


def _quotient_fracs(dividend: Expr, divisor: Expr) -> int:
    """Allo's precisions. A constant, like a loop variable, counts as 32 whole bits."""
    a, b = dividend.dtype, divisor.dtype
    if isinstance(divisor, Const) or b == INDEX:
        return max(32, b.bits - b.fracs if b != INDEX else 0) + a.fracs
    if isinstance(dividend, Const) or a == INDEX:
        return max(32, b.bits)
    return max(0, a.bits - b.fracs if dividend.is_integer else b.bits - b.fracs + a.fracs)


def _fixed_floor_division(op: Op, args: Sequence[Expr], span: Span) -> Expr:
    common = _fixed_result(Op.SELECT, args, span)
    raws = [build.operation(Op.BITCAST, (build.cast(arg, common),), raw_type(common), span) for arg in args]
    result = build.operation(op, raws, _exact_type(op, raws, span), span)
    return result if op is Op.FLOORDIV else from_bits(result, common, span)
