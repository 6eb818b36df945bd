"""Sine, cosine and tangent, on the bit patterns of a format `T`."""

from __future__ import annotations

from allo_like.ir.scalars import Float, Int, IntegerType, UInt
from allo_like.ir.types import ConstExpr
from allo_like.library.arith.bits import normalize
from allo_like.library.arith.curves import fit, reciprocal, sine_ratio, tangent_ratio, two_over_pi
from allo_like.library.arith.fields import exponent_type
from allo_like.library.arith.polynomial import evaluate, rounded_product, small_exponent, working_bits
from allo_like.template import generic


def cancelled_bits(dtype: Float) -> int:
    """No float of the format comes within 2**-this right angles of a nonzero multiple of one."""
    # 355/113 is so good a fraction for pi that 177.5 needs 17 bits.
    return max(dtype.bits, 17)


def _angle_bits(dtype: Float) -> int:
    return cancelled_bits(dtype) + working_bits(dtype)


def _result_exponent(dtype: Float) -> IntegerType:
    return exponent_type(dtype, -cancelled_bits(dtype) - 3, cancelled_bits(dtype) + 3)


def _windows(dtype: Float, width: int) -> list[int]:
    """For every 16th exponent, the `width` bits of 2/pi that end where a significand stops mattering."""
    ends = [field - dtype.bias + 1 + _angle_bits(dtype) for field in range(15, 1 << dtype.exponent, 16)]
    digits = two_over_pi(ends[-1])
    return [(digits >> ends[-1] - end) % (1 << width) for end in ends]


@generic("T")
def _right_angles(x: UInt(T.bits)) -> (UInt(2), UInt(_angle_bits(T))):
    """The quadrant of a normal `abs(x)`, and the fraction of it, by Payne and Hanek's method.

    The bits of 2/pi above the window would only add whole turns.
    """
    F: ConstExpr[int] = T.fracs
    W: ConstExpr[int] = 2 + _angle_bits(T) + F + 1
    windows: UInt(W + 15)[1 << T.exponent - 4] = _windows(T, W + 15)
    window: UInt(W) = windows[x[F + 4 : T.bits - 1]] >> (x[F : F + 4] ^ 15)
    angle: UInt(W) = (1 << F | x[0:F]) * window
    return angle[W - 2 : W], angle[F + 1 : W - 2]


@generic("T", "COSINE")
def sine(x: UInt(T.bits)) -> UInt(T.bits):
    """The sine, or if `COSINE` is 1, the sine of one right angle more."""
    K: ConstExpr[int] = working_bits(T)
    W: ConstExpr[int] = _angle_bits(T)
    turned, fraction = _right_angles[T](x)
    quadrant: UInt(2) = turned + COSINE
    falling: Int(1) = quadrant[0]
    angle: UInt(W) = fraction ^ falling
    ratio = evaluate[fit(sine_ratio, K), K](angle[W - K : W])
    normalized, zeros = normalize[W, cancelled_bits(T) - 1](angle)
    field = x[T.fracs : T.bits - 1]
    sign: bool = quadrant[1] ^ x[T.bits - 1] & (not COSINE)
    result = rounded_product[T, _result_exponent(T), K, K](
        sign, T.bias - 1 - zeros, normalized[W - K - 1 : W], ratio, field > 2 * T.bias
    )
    return (T.bias << T.fracs if COSINE else x) if field < small_exponent(T) else result


@generic("T")
def tangent(x: UInt(T.bits)) -> UInt(T.bits):
    """A smooth ratio, times the distance to the nearest zero or over the distance to the nearest pole."""
    K: ConstExpr[int] = working_bits(T) + 1
    W: ConstExpr[int] = _angle_bits(T)
    quadrant, fraction = _right_angles[T](x)
    falling: Int(1) = quadrant[0]
    angle: UInt(W) = fraction ^ falling
    ratio = evaluate[fit(tangent_ratio, K), K](angle[W - K : W])
    near_pole: Int(1) = angle[W - 1]
    normalized, zeros = normalize[W - 1, cancelled_bits(T) - 2](angle ^ near_pole)
    distance = normalized[W - K - 2 : W - 1]
    inverse = evaluate[fit(reciprocal, K), K](distance)
    field = x[T.fracs : T.bits - 1]
    result = rounded_product[T, _result_exponent(T), K, K](
        quadrant[0] ^ x[T.bits - 1],
        T.bias + zeros if near_pole else T.bias - 2 - zeros,
        inverse if near_pole else distance,
        ratio,
        field > 2 * T.bias,
    )
    return x if field < small_exponent(T) else result
