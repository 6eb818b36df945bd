"""Conversions from a type `S` to a type `T`, where at least one is a float's bit pattern."""

from __future__ import annotations

from allo_like.ir.scalars import Int, UInt
from allo_like.ir.types import ConstExpr
from allo_like.library.arith.bits import normalize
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


@generic("S", "T")
def float_to_integer(x: UInt(S.bits)) -> T:
    """Toward zero and saturating. NaN gives 0."""
    # The bits of the greatest magnitude that both types hold.
    B: ConstExpr[int] = max(1, min(T.bits - T.signed, S.bias + 1))
    exponent, significand = unpack[S](x)
    distance: Int(max(S.exponent, B.bit_length()) + 2) = S.bias + B - 1 - exponent
    aligned: UInt(B) = significand << B >> S.fracs + 1
    magnitude: UInt(B) = aligned >> distance[0 : B.bit_length()] if exponent >= S.bias else 0
    _, _, nan = classify[S](x)
    negative: T = T.lo if distance < 0 or T.lo == 0 else -magnitude
    positive: T = T.hi if distance < 0 or T.hi == 0 else magnitude
    return 0 if nan else negative if x[S.bits - 1] else positive
