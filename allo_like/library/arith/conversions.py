"""Conversions from a type `S` to a type `T`, where at least one is a float's bit pattern."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from math import inf

from allo_like.ir import semantics
from allo_like.ir.scalars import Float, Int, IntegerType, Overflow, Rounding, UInt, holding
from allo_like.ir.types import ConstExpr
from allo_like.library.arith.bits import normalize, shift_right
from allo_like.library.arith.fields import classify, exponent_type, rounded, unpack, unpack_normalized
from allo_like.template import generic, meta_else, meta_if


@generic("S", "T")
def float_to_float(x: UInt(S.bits)) -> UInt(T.bits):
    zero, infinite, nan = classify[S](x)
    REBIAS: ConstExpr[int] = T.bias - S.bias
    with meta_if(REBIAS > 0):
        exponent, significand = unpack_normalized[S](x)
        return rounded[T, UInt(T.exponent), S.fracs + 1](
            x[S.bits - 1], exponent + REBIAS, significand, zero, infinite, nan
        )
    with meta_else():
        # What is subnormal stays so, and needs no normalization.
        exponent, significand = unpack[S](x)
        return rounded[T, exponent_type(T, 1 - S.bias, S.bias + 1), S.fracs + 1](
            x[S.bits - 1], exponent + REBIAS, significand, 0, infinite, nan
        )


@generic("S", "T")
def integer_to_float(x: S) -> UInt(T.bits):
    normalized, zeros = normalize[S.bits, S.bits - 1](abs(x))
    TOP: ConstExpr[int] = T.bias + S.bits - 1
    return rounded[T, exponent_type(T, 0, S.bits - 1), S.bits](x < 0, TOP - zeros, normalized, x == 0, 0, 0)


@dataclass(frozen=True)
class Modes:
    """A rounding mode and an overflow mode as constants, taken from the IR's own definition of them."""

    #: Bit `sign << 3 | odd << 2 | guard << 1 | sticky` says whether to add 1 to the truncated magnitude.
    round_up: int
    #: No magnitude of more bits needs to be computed.
    magnitude_bits: int
    #: The results for numbers below and above the range.
    under: int
    over: int

    @staticmethod
    def of(source: Float, result: IntegerType, rounding: Rounding, overflow: Overflow) -> Modes:
        round_up = 0
        for case, (sign, quarters) in enumerate(product((1, -1), range(8))):
            nearby = semantics.convert(Fraction(sign * quarters, 4), Int(8), rounding)
            round_up |= (abs(nearby) - quarters // 4) << case
        under, over = (semantics.convert(end, result, rounding, overflow) for end in (-inf, inf))
        bits = result.bits - (result.signed and overflow != "zero")
        return Modes(round_up, max(1, min(bits, source.bias + 1)), under, over)


@generic("S", "T", "MODES")
def float_to_integer(x: UInt(S.bits)) -> T:
    """NaN gives 0."""
    F: ConstExpr[int] = S.fracs
    B: ConstExpr[int] = MODES.magnitude_bits
    N: ConstExpr[int] = (B + 1).bit_length()
    sign = x[S.bits - 1]
    exponent, significand = unpack[S](x)
    distance: Int(max(S.exponent, N) + 2) = S.bias + B - 1 - exponent
    shifted, lost = shift_right[F + 1 + B, N](significand << B, distance if distance >> N == 0 else -1)
    whole = shifted[F + 1 : F + 1 + B]
    case: UInt(4) = sign << 3 | whole[0] << 2 | shifted[F] << 1 | lost | (shifted[0:F] != 0)
    magnitude: holding(0, (1 << B) - (MODES.round_up == 0)) = whole + (MODES.round_up >> case & 1)

    _, _, nan = classify[S](x)
    under: bool = sign & ((distance < 0) | (magnitude > -T.lo))
    over: bool = (not sign) & ((distance < 0) | (magnitude > T.hi))
    value: T = -magnitude if sign else magnitude
    # Only the symmetric mode gives a result below the range that is above a value within it.
    with meta_if(T.lo < MODES.under < 0 or MODES.under == -T.hi != T.lo):
        under |= value == T.lo
    return 0 if nan else MODES.under if under else MODES.over if over else value
