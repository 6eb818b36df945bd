"""Rounding, saturation and conversions to and from floats, as shifts, sums and selections of integers."""

from allo_like.ir.build import as_expr, bare, cast, exact, operation, select
from allo_like.ir.expr import Expr
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, Float, IntegerType, Overflow, Rounding, raw_type


def bits_of(value: Expr) -> Expr:
    """A float's bit pattern. An integer stays as it is."""
    return value if value.is_integer else operation(Op.BITCAST, [value], raw_type(value.dtype), value.span)


def from_bits(bits: Expr, dtype: AlloType) -> Expr:
    return operation(Op.BITCAST, [cast(bits, raw_type(dtype))], dtype, bits.span)


def clamped(value: Expr, lo: int, hi: int) -> Expr:
    return exact(Op.MIN, exact(Op.MAX, value, lo), hi)


def magnitude_bits(value: Expr) -> int:
    return max(-value.lo, value.hi).bit_length()


def scaled(value: Expr, shift: int, rounding: Rounding = "floor") -> Expr:
    """`value * 2**shift`, rounded to an integer."""
    if shift >= 0:
        return exact(Op.SHL, value, shift) if shift else value
    # Once the value is below a quarter, shifting further changes no result.
    drop = min(-shift, magnitude_bits(value) + 2)
    half, negative = 1 << drop - 1, exact(Op.LT, value, 0)
    bias: Expr | int
    match rounding:
        case "floor":
            bias = 0
        case "zero":
            bias = select(negative, as_expr(2 * half - 1), as_expr(0))
        case "half_up":
            bias = half
        case "half_down":
            bias = half - 1
        case "half_zero":
            bias = select(negative, as_expr(half), as_expr(half - 1))
        case "half_away":
            bias = select(negative, as_expr(half - 1), as_expr(half))
        case "even":
            bias = select(_bit(value, drop), as_expr(half), as_expr(half - 1))
    return exact(Op.SHR, exact(Op.ADD, value, bias), drop)


def _bit(value: Expr, position: Expr | int) -> Expr:
    return exact(Op.NE, exact(Op.AND, exact(Op.SHR, value, position), 1), 0)


def confined(value: Expr, dtype: IntegerType, overflow: Overflow) -> Expr:
    """`value` as a `dtype`, by a cast that only wraps."""
    if overflow == "zero":
        inside = exact(Op.AND, exact(Op.GE, value, dtype.lo), exact(Op.LE, value, dtype.hi))
        value = select(inside, cast(value, dtype), cast(as_expr(0), dtype))
    elif overflow != "wrap":
        value = clamped(value, -dtype.hi if overflow == "symmetric" and dtype.signed else dtype.lo, dtype.hi)
    return cast(value, dtype)


def from_float(value: Expr, dtype: AlloType, rounding: Rounding, overflow: Overflow) -> Expr:
    """The raw value of a float cast to an integer or fixed-point type."""
    source = value.dtype
    assert isinstance(source, Float)
    bits = bits_of(value)
    unsigned = exact(Op.AND, bits, source.sign_bit - 1)
    field = exact(Op.SHR, unsigned, source.fracs)
    hidden = exact(Op.SHL, exact(Op.NE, field, 0), source.fracs)
    significand = exact(Op.OR, hidden, exact(Op.AND, bits, (1 << source.fracs) - 1))

    # `significand * 2**shift` is the result with one more fraction bit, which decides the rounding.
    shift = exact(Op.ADD, exact(Op.MAX, field, 1), dtype.fracs + 1 - source.bias - source.fracs)
    # At this shift every value but zero overflows, so that one shifter to the right does all the work.
    most = max(0, dtype.bits + 1 - source.fracs)
    if shift.lo > most:
        most = dtype.bits + 1
    drop = clamped(exact(Op.SUB, most, shift), 0, most + source.fracs + 1)
    halves = exact(Op.SHR, scaled(significand, most), drop)
    negative = exact(Op.GE, bits, source.sign_bit)
    if rounding == "zero":
        number = _negated_if(negative, scaled(halves, -1))
    else:
        lost = exact(Op.SUB, exact(Op.SHL, 1, clamped(exact(Op.NEG, shift), 0, source.fracs + 1)), 1)
        sticky = exact(Op.NE, exact(Op.AND, significand, lost), 0)
        number = scaled(_negated_if(negative, exact(Op.OR, scaled(halves, 1), sticky)), -2, rounding)

    result = raw_type(dtype)
    overflow = "saturate" if overflow == "wrap" else overflow
    ends = (confined(as_expr(beyond), result, overflow) for beyond in (result.lo - 1, result.hi + 1))
    special = select(exact(Op.EQ, unsigned, source.infinity), select(negative, *ends), as_expr(0))
    finite = exact(Op.LT, unsigned, source.infinity)
    return cast(select(finite, confined(number, result, overflow), special), result)


def _negated_if(condition: Expr, value: Expr) -> Expr:
    return select(condition, exact(Op.NEG, value), value)


def fixed_to_float(raw: Expr, fracs: int, dtype: Float) -> Expr:
    """The float nearest to `raw * 2**-fracs`."""
    if not fracs:
        return cast(raw, dtype)
    if fracs < dtype.bias and magnitude_bits(raw) - min(fracs, 0) <= dtype.bias:
        # Nothing overflows or is subnormal, so the integer's float needs only another exponent.
        moved = exact(Op.SUB, bits_of(cast(raw, dtype)), fracs << dtype.fracs)
        return from_bits(select(exact(Op.NE, raw, 0), moved, as_expr(0)), dtype)
    return composed_float(raw, fracs, dtype)


def composed_float(raw: Expr, fracs: int, dtype: Float) -> Expr:
    """The float nearest to `raw * 2**-fracs`, from integer operations alone."""
    magnitude = bare(exact(Op.ABS, raw))
    # The low bits that a subnormal result loses. Each binade above loses one more.
    least = fracs + 1 - dtype.bias - dtype.fracs
    binade = clamped(exact(Op.SUB, _bit_length(magnitude), least + dtype.fracs + 1), 0, 2 * dtype.bias)
    padding = max(0, 1 - binade.lo - least)
    padded = scaled(magnitude, padding)
    drop = exact(Op.MIN, exact(Op.ADD, binade, least + padding), magnitude_bits(padded) + 2)
    below_half = exact(Op.SUB, exact(Op.SHL, 1, exact(Op.SUB, drop, 1)), 1)
    significand = exact(Op.SHR, exact(Op.ADD, exact(Op.ADD, padded, below_half), _bit(padded, drop)), drop)
    # The hidden bit adds one to the exponent field, and so does a carry out of the rounding.
    unsigned = exact(Op.MIN, exact(Op.ADD, scaled(binade, dtype.fracs), significand), dtype.infinity)
    sign = scaled(exact(Op.LT, raw, 0), dtype.bits - 1)
    return from_bits(select(exact(Op.NE, raw, 0), exact(Op.OR, sign, unsigned), as_expr(0)), dtype)


def _bit_length(value: Expr) -> Expr:
    """By halving. Zero counts as one bit."""
    length = as_expr(1)
    while value.hi > 1:
        half = 1 << (value.hi.bit_length() - 1).bit_length() - 1
        upper = exact(Op.SHR, value, half)
        is_long = exact(Op.NE, upper, 0)
        length = exact(Op.ADD, length, select(is_long, as_expr(half), as_expr(0)))
        value = select(is_long, upper, exact(Op.AND, value, (1 << half) - 1))
    return length
