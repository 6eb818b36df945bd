"""Taking the bit pattern of a float of format `T` apart, and rounding a result into one.

Exponents are biased throughout.
"""

from __future__ import annotations

from allo_like.ir.scalars import Float, Int, IntegerType, UInt, holding
from allo_like.ir.types import ConstExpr
from allo_like.library.arith.bits import normalize, shift_right
from allo_like.template import generic, meta_else, meta_if


def exponent_type(dtype: Float, least: int, most: int) -> IntegerType:
    """A type for the exponents of 2**least to 2**most. It is signed if a result can be subnormal."""
    return holding(dtype.bias + least - 1, dtype.bias + most)


def wide_exponent(dtype: Float) -> Int:
    """A type for the exponent of any product or quotient."""
    return Int(dtype.exponent + 2)


@generic("T")
def classify(x: UInt(T.bits)) -> (bool, bool, bool):
    """Whether `x` is zero, infinite, NaN."""
    field = x[T.fracs : T.bits - 1]
    special: bool = field == 2 * T.bias + 1
    whole: bool = x[0 : T.fracs] == 0
    return (field == 0) & whole, special & whole, special & (not whole)


@generic("T")
def unpack(x: UInt(T.bits)) -> (UInt(T.exponent), UInt(T.fracs + 1)):
    """The exponent and the significand. A subnormal has the exponent 1 and a clear top bit."""
    field = x[T.fracs : T.bits - 1]
    return field | (field == 0), (field != 0) << T.fracs | x[0 : T.fracs]


@generic("T")
def unpack_normalized(x: UInt(T.bits)) -> (wide_exponent(T), UInt(T.fracs + 1)):
    """The exponent and the significand, whose top bit is set unless `x` is zero."""
    exponent, significand = unpack[T](x)
    normalized, distance = normalize[T.fracs + 1, T.fracs](significand)
    return exponent - distance, normalized


@generic("T", "X")
def pack(
    sign: bool, exponent: X, significand: UInt(T.fracs + 3), zero: bool, infinite: bool, nan: bool
) -> UInt(T.bits):
    """Rounds to nearest even. The significand ends in a guard bit and a sticky bit.

    Its top bit is clear for a subnormal. Each of the flags overrides the number and the flags before it.
    """
    F: ConstExpr[int] = T.fracs
    huge: bool = infinite | nan | (exponent > 2 * T.bias) & (not zero)
    ordinary: bool = not (huge | zero)
    forced_field: UInt(T.exponent) = 2 * T.bias + 1 if huge else 0
    ordinary_field: UInt(T.exponent) = exponent if ordinary else forced_field
    field: UInt(T.exponent) = ordinary_field if significand[F + 2] else forced_field
    fraction: UInt(F) = significand[2 : F + 2] if ordinary else nan << F - 1
    up: bool = (significand[1] & ordinary) & (significand[0] | significand[2])
    # A carry out of the fraction steps the exponent, up to infinity.
    magnitude: UInt(T.bits - 1) = (field << F | fraction) + up
    return (sign & (not nan)) << T.bits - 1 | magnitude


@generic("T", "X", "W")
def rounded(sign: bool, exponent: X, significand: UInt(W), zero: bool, infinite: bool, nan: bool) -> UInt(
    T.bits
):
    """`pack` for a significand of any width, and exponents below 1 if `X` is signed."""
    KEPT: ConstExpr[int] = T.fracs + 2
    PADDED: ConstExpr[int] = max(W, KEPT + 1)
    padded: UInt(PADDED) = significand << PADDED - W
    kept = padded[PADDED - KEPT : PADDED]
    inexact: bool = padded[0 : PADDED - KEPT] != 0
    with meta_if(X.signed):
        N: ConstExpr[int] = KEPT.bit_length()
        deficit: UInt(X.bits) = 1 - exponent if exponent < 1 else 0
        shifted, sticky = shift_right[KEPT, N](kept, deficit)
        vanishes: bool = zero | (deficit >> N != 0)
        return pack[T, X](sign, exponent, shifted << 1 | sticky | inexact, vanishes, infinite, nan)
    with meta_else():
        return pack[T, X](sign, exponent, kept << 1 | inexact, zero, infinite, nan)
