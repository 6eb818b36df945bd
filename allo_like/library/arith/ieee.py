"""The correctly rounded operations of IEEE 754, on the bit patterns of a format `T`."""

from __future__ import annotations

from allo_like.ir.scalars import Int, UInt
from allo_like.ir.types import ConstExpr
from allo_like.library.arith.bits import leading_zeros, long_divide, normalize, shift_right
from allo_like.library.arith.fields import (
    classify,
    pack,
    rounded,
    unpack,
    unpack_normalized,
    wide_exponent,
)
from allo_like.template import generic, meta_for


@generic("T")
def add(a: UInt(T.bits), b: UInt(T.bits)) -> UInt(T.bits):
    SIGN: ConstExpr[int] = T.bits - 1
    # The sum has a carry bit above the significand, and guard, round and sticky bits below it.
    W: ConstExpr[int] = T.fracs + 5
    N: ConstExpr[int] = (T.fracs + 2).bit_length()
    a_exponent, a_significand = unpack[T](a)
    b_exponent, b_significand = unpack[T](b)
    subtract: bool = a[SIGN] ^ b[SIGN]
    swap: bool = a[0:SIGN] < b[0:SIGN]
    exponent = b_exponent if swap else a_exponent
    larger = b_significand if swap else a_significand
    smaller = a_significand if swap else b_significand
    distance: UInt(T.exponent) = b_exponent - a_exponent if swap else a_exponent - b_exponent

    aligned, sticky = shift_right[W - 2, N](smaller << 2, distance)
    # Below a quarter of the last place, the smaller operand cannot change the rounded sum.
    addend: UInt(W - 1) = aligned << 1 | sticky if distance >> N == 0 else 0
    invert: Int(1) = subtract
    # An extra low bit carries in the 1 of the negation.
    total: UInt(W) = (larger << 4 | 1) + (addend << 1 ^ invert) >> 1

    # This bit stops the normalization where the sum becomes subnormal.
    floor: UInt(W) = 1 << W - 1 >> exponent
    zeros = leading_zeros[W](total | floor)
    normalized: UInt(W) = total << zeros

    _, a_infinite, a_nan = classify[T](a)
    _, b_infinite, b_nan = classify[T](b)
    nan: bool = a_nan | b_nan | a_infinite & b_infinite & subtract
    infinite: bool = a_infinite | b_infinite | (exponent == 2 * T.bias) & total[W - 1]
    cancels: bool = subtract & (total == 0)
    sign: bool = (b[SIGN] if swap else a[SIGN]) & (not cancels)
    return pack[T](sign, exponent + 1 - zeros, normalized[3:W], normalized[0:3] != 0, 0, infinite, nan)


@generic("T")
def multiply(a: UInt(T.bits), b: UInt(T.bits)) -> UInt(T.bits):
    """One shifter after the multiplier serves both subnormal operands and subnormal results."""
    F: ConstExpr[int] = T.fracs
    W: ConstExpr[int] = 2 * F + 3
    N: ConstExpr[int] = W.bit_length()
    a_exponent, a_significand = unpack[T](a)
    b_exponent, b_significand = unpack[T](b)
    product: UInt(W - 1) = a_significand * b_significand

    # The product of two subnormals underflows, so one count is enough.
    zeros = leading_zeros[F + 1](b_significand if a_significand[F] else a_significand)
    headroom: wide_exponent(T) = a_exponent + b_exponent - (T.bias + 1)
    spare: wide_exponent(T) = headroom - zeros
    distance: UInt(T.exponent + 1) = F - (headroom if spare < 0 else zeros)
    shifted, sticky = shift_right[W, N](product << 1, distance)
    carry = shifted[F + 2]
    significand: UInt(F + 2) = shifted >> 1 if carry else shifted
    # The carry comes last, so it only chooses between finished answers.
    base: UInt(T.exponent + 1) = 1 if spare < 0 else spare + 1
    exponent: UInt(T.exponent) = base + 1 if carry else base

    a_zero, a_infinite, a_nan = classify[T](a)
    b_zero, b_infinite, b_nan = classify[T](b)
    infinite: bool = a_infinite | b_infinite
    nan: bool = a_nan | b_nan | infinite & (a_zero | b_zero)
    zero: bool = a_zero | b_zero | (distance >> N != 0)
    overflows: bool = infinite | (base >= 2 * T.bias) if carry else infinite | (base > 2 * T.bias)
    sign: bool = a[T.bits - 1] ^ b[T.bits - 1]
    return pack[T](sign, exponent, significand, sticky | carry & shifted[0], zero, overflows, nan)


@generic("T")
def divide(a: UInt(T.bits), b: UInt(T.bits)) -> UInt(T.bits):
    F: ConstExpr[int] = T.fracs
    a_exponent, dividend = unpack_normalized[T](a)
    b_exponent, divisor = unpack_normalized[T](b)
    quotient, rest = long_divide[F + 3, F + 1](dividend >> 1, dividend[0] << F + 2, divisor)
    normalized, short = normalize[F + 3, 1](quotient)

    a_zero, a_infinite, a_nan = classify[T](a)
    b_zero, b_infinite, b_nan = classify[T](b)
    return rounded[T, wide_exponent(T), F + 3](
        a[T.bits - 1] ^ b[T.bits - 1],
        a_exponent - b_exponent + T.bias - short,
        normalized | (rest != 0),
        a_zero | b_infinite,
        a_infinite | b_zero,
        a_nan | b_nan | a_zero & b_zero | a_infinite & b_infinite,
    )


@generic("T")
def square_root(x: UInt(T.bits)) -> UInt(T.bits):
    """Non-restoring, a bit at a time, with each adder only as wide as the root so far."""
    W: ConstExpr[int] = T.fracs + 2
    exponent, significand = unpack_normalized[T](x)
    # The bias is odd, so an even exponent is an odd power of two.
    radicand: UInt(2 * W) = (significand if exponent[0] else significand << 1) << W
    root: UInt(W) = 0
    rest: Int(W + 2) = 0
    with meta_for(W) as step:
        pair = radicand[2 * (W - step) - 2 : 2 * (W - step)]
        subtract: Int(1) = not rest[W + 1]
        narrowed: Int(step + 3) = (rest << 2 | pair) + ((root ^ subtract) << 2 | 3)
        rest = narrowed
        root = root << 1 | (not narrowed[step + 2])

    zero, infinite, nan = classify[T](x)
    sign = x[T.bits - 1]
    # No root lies halfway between two floats, so the sticky bit may always be set.
    return pack[T](sign, exponent + T.bias >> 1, root, 1, zero, infinite, nan | sign & (not zero))
