"""Python's `%` and `//` on the bit patterns of a format `T`, with NumPy's results for a zero divisor."""

from __future__ import annotations

from allo_like.ir.scalars import Float, Int, UInt
from allo_like.ir.types import ConstExpr, float32
from allo_like.library.arith.bits import normalize
from allo_like.library.arith.conversions import float_to_float
from allo_like.library.arith.curves import fit, reciprocal
from allo_like.library.arith.fields import classify, rounded, unpack_normalized, wide_exponent
from allo_like.library.arith.ieee import add, divide
from allo_like.library.arith.polynomial import evaluate
from allo_like.template import generic, meta_else, meta_if


def _squarings(dtype: Float) -> int:
    """The low bits of a difference of exponents without which 2 to its power is at most a significand."""
    return ((2 * dtype.bias + dtype.fracs) // (dtype.fracs + 1)).bit_length()


@generic("F")
def _reduce(x: Int(2 * F + 4), modulus: UInt(F + 1), inverse: UInt(F + 8)) -> Int(F + 2):
    """Barrett's reduction, of `x` within twice the square of the modulus, to within the modulus of zero."""
    quotient: Int(F + 4) = (x >> F - 3) * inverse + (1 << F + 9) >> F + 10
    return x - quotient * modulus


@generic("T")
def _fmod(a: UInt(T.bits), b: UInt(T.bits)) -> UInt(T.bits):
    """The exact remainder with the sign of `a`.

    Long division would take a step for each unit of the exponents' difference. Squaring takes one a bit.
    """
    F: ConstExpr[int] = T.fracs
    SIGN: ConstExpr[int] = T.bits - 1
    STEPS: ConstExpr[int] = _squarings(T)
    a_exponent, dividend = unpack_normalized[T](a)
    b_exponent, modulus = unpack_normalized[T](b)
    inverse = evaluate[fit(reciprocal, F + 7), F](modulus)
    difference: UInt(T.exponent + 1) = a_exponent - b_exponent
    pending: UInt(STEPS) = difference
    residue: Int(F + 2) = 1 << (difference >> STEPS)
    for _ in range(STEPS):
        square = residue * residue
        residue = _reduce[F](square << 1 if pending[STEPS - 1] else square, modulus, inverse)
        pending = pending << 1
    residue = _reduce[F](residue * dividend, modulus, inverse)
    normalized, zeros = normalize[F + 1, F](residue + (modulus if residue < 0 else 0))

    _, a_infinite, a_nan = classify[T](a)
    b_zero, _, b_nan = classify[T](b)
    nan: bool = a_infinite | a_nan | b_zero | b_nan
    result = rounded[T, wide_exponent(T), F + 1](
        a[SIGN], b_exponent - zeros, normalized, residue == 0, 0, nan
    )
    return a if (a[0:SIGN] < b[0:SIGN]) & (not nan) else result


@generic("T")
def modulo(a: UInt(T.bits), b: UInt(T.bits)) -> UInt(T.bits):
    SIGN: ConstExpr[int] = T.bits - 1
    remainder = _fmod[T](a, b)
    wrapped = add[T](remainder, b)
    return b & T.sign_bit if remainder[0:SIGN] == 0 else wrapped if a[SIGN] ^ b[SIGN] else remainder


@generic("T")
def _nearest_whole(x: UInt(T.bits)) -> UInt(T.bits):
    """For an `x` not between -1 and 1. Ties go down."""
    field = x[T.fracs : T.bits - 1]
    fraction_mask: UInt(T.fracs) = (1 << T.fracs) - 1 >> max(field - T.bias, 0)
    half: UInt(T.fracs) = fraction_mask + x[T.bits - 1] >> 1
    return x + half & (fraction_mask ^ -1)


@generic("T")
def floor_divide(a: UInt(T.bits), b: UInt(T.bits)) -> UInt(T.bits):
    """The steps and roundings of CPython and NumPy, which does the narrow formats in float32."""
    with meta_if(T.bits < 32):
        wide = floor_divide[float32](float_to_float[T, float32](a), float_to_float[T, float32](b))
        return float_to_float[float32, T](wide)
    with meta_else():
        SIGN: ConstExpr[int] = T.bits - 1
        remainder = _fmod[T](a, b)
        multiple = add[T](a, remainder ^ T.sign_bit)
        quotient = divide[T](a if b[0:SIGN] == 0 else multiple, b)
        negative: bool = a[SIGN] ^ b[SIGN]
        lowered = add[T](quotient, T.sign_bit | T.bias << T.fracs)
        floored = lowered if negative & (remainder[0:SIGN] != 0) else quotient
        whole = _nearest_whole[T](floored)
        return negative << SIGN if floored[0:SIGN] == 0 else whole
