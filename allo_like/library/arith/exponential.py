"""Exponentials, logarithms, powers and tanh, on the bit patterns of a format `T`."""

from __future__ import annotations

from allo_like.ir.scalars import Float, Int, UInt
from allo_like.ir.types import ConstExpr
from allo_like.library.arith.bits import normalize
from allo_like.library.arith.curves import BASE_2, exp2_minus_one, fit, log2_of_e, tanh_ratio
from allo_like.library.arith.fields import (
    classify,
    exponent_type,
    rounded,
    unpack,
    unpack_normalized,
    wide_exponent,
)
from allo_like.library.arith.polynomial import evaluate, rounded_product, small_exponent, working_bits
from allo_like.template import generic


def _argument_bits(dtype: Float) -> int:
    """The width of a base-2 logarithm of a result, as a fixed-point magnitude."""
    return dtype.exponent + 1 + working_bits(dtype)


@generic("T")
def _exp2(
    negative: bool,
    exponent: wide_exponent(T),
    significand: UInt(_argument_bits(T)),
    extreme: bool,
    sign: bool,
    nan: bool,
) -> UInt(T.bits):
    """2 to the power of a number whose significand has two integer bits. `sign` is the result's.

    `extreme` gives zero or infinity. The caller sets it from the exponent `T.bias + T.exponent` upwards.
    """
    K: ConstExpr[int] = working_bits(T)
    distance: UInt(T.exponent + 1) = T.bias + T.exponent - 1 - exponent
    invert: Int(1) = negative
    argument = significand >> distance ^ invert
    excess = evaluate[fit(exp2_minus_one, K), K](argument)
    # Added as a float's fraction, an excess just outside 0 to 1 carries into the exponent harmlessly.
    encoded = ((argument >> K) + T.bias << K) + excess
    return rounded[T, Int(T.exponent + 3), K + 1](
        sign, encoded >> K, 1 << K | encoded[0:K], extreme & negative, extreme & (not negative), nan
    )


@generic("T")
def exp(x: UInt(T.bits)) -> UInt(T.bits):
    W: ConstExpr[int] = _argument_bits(T)
    exponent, significand = unpack[T](x)
    _, _, nan = classify[T](x)
    LOG2_E: ConstExpr[UInt(W)] = log2_of_e(W - 2)
    scaled: UInt(W) = significand * LOG2_E >> T.fracs
    return _exp2[T](x[T.bits - 1], exponent, scaled, exponent >= T.bias + T.exponent, 0, nan)


@generic("T", "BASE", "K")
def _logarithm(x: UInt(T.bits)) -> (bool, wide_exponent(T), UInt(K + 2)):
    """The sign, exponent and significand of the logarithm of `abs(x)`, with a relative error near 2**-K.

    With `x = 2**n * (1 + t)`, it is `n * log(2) + t * curve(t)`. As `t` is exact, nothing cancels near 1.
    """
    F: ConstExpr[int] = T.fracs
    W: ConstExpr[int] = T.exponent + F + 1 + K
    exponent, significand = unpack_normalized[T](x)
    halved = significand[F - 1]
    n: Int(T.exponent + 1) = exponent - T.bias + halved
    t: Int(F + 1) = significand if halved else significand[0:F] << 1
    ratio = evaluate[fit(BASE, K), F](significand)
    total: Int(W + 1) = (n * BASE.of_two(K + 2) << F - 1) + t * ratio
    normalized, zeros = normalize[W, T.exponent + F + 2](total ^ total >> W)
    return total[W], T.bias + T.exponent - 1 - zeros, normalized[W - K - 2 : W]


@generic("T", "BASE")
def log(x: UInt(T.bits)) -> UInt(T.bits):
    K: ConstExpr[int] = working_bits(T) + BASE.extra_bits
    negative, exponent, significand = _logarithm[T, BASE, K](x)
    zero, infinite, nan = classify[T](x)
    return rounded[T, exponent_type(T, -T.fracs - 3, T.exponent), K + 2](
        negative,
        exponent,
        significand,
        x == T.bias << T.fracs,
        zero | infinite,
        nan | x[T.bits - 1] & (not zero),
    )


@generic("T")
def power(x: UInt(T.bits), y: UInt(T.bits)) -> UInt(T.bits):
    """C99's `pow`, as 2 to the power of `y * log2(abs(x))`."""
    F: ConstExpr[int] = T.fracs
    SIGN: ConstExpr[int] = T.bits - 1
    # The integer part of the product takes as many bits from the logarithm as it has.
    K: ConstExpr[int] = working_bits(T) + T.exponent
    below_one, log_exponent, log_significand = _logarithm[T, BASE_2, K](x)
    y_exponent, y_significand = unpack[T](y)
    exponent: wide_exponent(T) = log_exponent + y_exponent - T.bias
    product: UInt(_argument_bits(T)) = log_significand * y_significand >> F + 2

    # The units bit of y, above its fraction bits.
    units: UInt(F + 2) = y_significand << min(max(y_exponent - (T.bias - 1), 0), F + 2)
    x_zero, x_infinite, x_nan = classify[T](x)
    y_zero, y_infinite, y_nan = classify[T](y)
    fractional: bool = units[0 : F + 1] != 0
    invalid: bool = x_nan | y_nan | x[SIGN] & fractional & (not (x_zero | x_infinite))
    # In these two cases the product is 0, whatever the other operand is.
    unit: bool = x[0:SIGN] == T.bias << F
    trivial: bool = unit | y_zero
    extreme: bool = x_zero | x_infinite | y_infinite | (exponent >= T.bias + T.exponent)
    return _exp2[T](
        below_one ^ y[SIGN],
        exponent,
        product,
        extreme & (not trivial),
        x[SIGN] & units[F + 1] & (not fractional),
        invalid & (not (y_zero | unit & (not x[SIGN]))),
    )


@generic("T")
def tanh(x: UInt(T.bits)) -> UInt(T.bits):
    F: ConstExpr[int] = T.fracs
    K: ConstExpr[int] = working_bits(T) + 1
    SMALL: ConstExpr[int] = small_exponent(T)
    exponent, significand = unpack[T](x)
    _, _, nan = classify[T](x)
    below_one: bool = exponent < T.bias
    distance: UInt((T.bias - SMALL).bit_length()) = T.bias - exponent if below_one else 0
    # From the seventh binade on, the result is 1 in every format.
    eighth: UInt(3) = 0 if below_one else min(exponent - (T.bias - 1), 7)
    within: UInt(K) = significand << K - F >> distance
    ratio = evaluate[fit(tanh_ratio, K, 1), K + 3](eighth << K | within)
    result = rounded_product[T, UInt(T.exponent), F, K](
        x[T.bits - 1], T.bias - distance, significand, ratio, nan
    )
    return x if exponent < SMALL else result
