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


@generic("T")
def pack(
    sign: bool,
    exponent: UInt(T.exponent),
    significand: UInt(T.fracs + 2),
    sticky: bool,
    zero: bool,
    infinite: bool,
    nan: bool,
) -> UInt(T.bits):
    """Rounds to nearest even. The significand ends in a guard bit; `sticky` says that more follows.

    Its top bit is clear for a subnormal. Any flag overrides the number; `nan` wins, then `zero`.
    The caller sets `infinite` for too great an exponent, since it can often tell early.
    """
    F: ConstExpr[int] = T.fracs
    ordinary: bool = not (zero | nan | infinite)
    forced: UInt(T.bits - 1) = (2 * T.bias + 1 if nan | (not zero) else 0) << F | nan << F - 1
    field: UInt(T.exponent) = exponent if significand[F + 1] else 0
    truncated: UInt(T.bits - 1) = field << F | significand[1 : F + 1] if ordinary else forced
    up: bool = (significand[0] & ordinary) & (significand[1] | sticky)
    # A carry out of the fraction steps the exponent, up to infinity.
    magnitude: UInt(T.bits - 1) = truncated + up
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
    overflows: bool = infinite | (exponent > 2 * T.bias)
    with meta_if(X.signed):
        N: ConstExpr[int] = KEPT.bit_length()
        deficit: UInt(X.bits) = 1 - exponent if exponent < 1 else 0
        shifted, sticky = shift_right[KEPT, N](kept, deficit)
        vanishes: bool = zero | (deficit >> N != 0) & (not infinite)
        return pack[T](sign, exponent, shifted, sticky | inexact, vanishes, overflows, nan)
    with meta_else():
        return pack[T](sign, exponent, kept, inexact, zero, overflows, nan)
