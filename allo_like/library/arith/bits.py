"""Counting, shifting and dividing on bare bits."""

from __future__ import annotations

from allo_like.ir.scalars import Int, UInt, holding
from allo_like.ir.types import ConstExpr
from allo_like.template import generic, meta_else, meta_for, meta_if


def count_type(most: int) -> UInt:
    return holding(0, most)


@generic("W")
def leading_zeros(x: UInt(W)) -> count_type(W - 1):
    """A tree, for where latency matters. The answer for 0 means nothing."""
    with meta_if(W <= 2):
        return not x[W - 1]
    with meta_else():
        HALF: ConstExpr[int] = 1 << (W - 1).bit_length() - 1
        upper = leading_zeros[HALF](x[W - HALF : W])
        lower = leading_zeros[W - HALF](x[0 : W - HALF])
        return HALF | lower if x[W - HALF : W] == 0 else upper


@generic("W", "MOST")
def normalize(x: UInt(W)) -> (UInt(W), count_type(MOST)):
    """`x` shifted left until its top bit is set, and the distance, for `x` with at most `MOST` leading zeros.

    A binary search: smaller than `leading_zeros` and a shifter, and slower.
    """
    shifted: UInt(W) = x
    distance: count_type(MOST) = 0
    with meta_for(MOST.bit_length()) as level:
        STEP: ConstExpr[int] = 1 << MOST.bit_length() - 1 - level
        empty: bool = shifted[W - STEP : W] == 0
        shifted = shifted << STEP if empty else shifted
        distance = distance << 1 | empty
    return shifted, distance


@generic("W", "N")
def shift_right(x: UInt(W), distance: UInt(N)) -> (UInt(W), bool):
    """`x >> distance`, and whether a set bit fell off."""
    shifted: UInt(W) = x
    # Two running ORs, for alternate levels, keep up with the shifter where one would trail it.
    sticky: bool = 0
    other: bool = 0
    with meta_for(N) as level:
        STEP: ConstExpr[int] = min(W, 1 << N - 1 - level)
        sticky, other = other | distance[N - 1 - level] & (shifted[0:STEP] != 0), sticky
        shifted = shifted >> STEP if distance[N - 1 - level] else shifted
    return shifted, sticky | other


@generic("X", "N", "PLACE")
def shift_right_by_pairs(x: X, steps: UInt(N)) -> X:
    """`x >> (steps << PLACE)`. Two bits of the count at a time fill a six-input LUT.

    The long shifts come first, which leaves the least to shift where only low bits are used.
    """
    shifted: X = x
    with meta_for((N + 1) // 2) as level:
        LOW: ConstExpr[int] = 2 * ((N - 1) // 2 - level)
        shifted = shifted >> (steps[LOW : min(LOW + 2, N)] << LOW + PLACE)
    return shifted


@generic("W", "N")
def shift_left_by_pairs(x: UInt(W), count: UInt(N)) -> UInt(W):
    shifted: UInt(W) = x
    with meta_for((N + 1) // 2) as level:
        LOW: ConstExpr[int] = 2 * ((N - 1) // 2 - level)
        shifted = shifted << (count[LOW : min(LOW + 2, N)] << LOW)
    return shifted


@generic("N", "D")
def long_divide(upper: UInt(D), digits: UInt(N), divisor: UInt(D)) -> (UInt(N), UInt(D)):
    """The quotient and remainder of `upper << N | digits`, for `upper` below the divisor.

    Non-restoring, so that a step is one adder. An extra low bit carries in the 1 of each negation.
    """
    rest: Int(D + 1) = upper
    pending: UInt(N) = digits
    quotient: UInt(N) = 0
    for _ in range(N):
        addend: Int(D + 2) = divisor << 1 if rest[D] else divisor << 1 ^ -1
        doubled: Int(D + 2) = (rest << 2 | pending[N - 1] << 1 | 1) + addend
        rest = doubled >> 1
        pending = pending << 1
        quotient = quotient << 1 | (not rest[D])
    return quotient, rest + (divisor if rest[D] else 0)
