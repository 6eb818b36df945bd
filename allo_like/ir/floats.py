"""Exact conversions between numbers and the bit patterns of floats."""

import math
import struct
from fractions import Fraction

from allo_like.ir.scalars import Float

_CODECS = {
    "float16": (struct.Struct("<e"), struct.Struct("<H")),
    "float32": (struct.Struct("<f"), struct.Struct("<I")),
    "float64": (struct.Struct("<d"), struct.Struct("<Q")),
}


def decode(raw: int, dtype: Float) -> float:
    """The value of a bit pattern. A Python float holds every supported format exactly."""
    if dtype.name == "bfloat16":
        (as_float, as_bits), raw = _CODECS["float32"], raw << 16
    else:
        as_float, as_bits = _CODECS[dtype.name]
    value: float = as_float.unpack(as_bits.pack(raw))[0]
    return value


def encode(value: float | Fraction, dtype: Float) -> int:
    """The bit pattern nearest to `value`, ties to even."""
    if isinstance(value, float):
        if math.isnan(value):
            return dtype.nan
        sign = dtype.sign_bit if math.copysign(1.0, value) < 0 else 0
        if math.isinf(value):
            return sign | dtype.infinity
        if dtype.name in _CODECS and abs(value) < 2.0**dtype.bias:
            as_float, as_bits = _CODECS[dtype.name]
            raw: int = as_bits.unpack(as_float.pack(value))[0]
            return raw
    else:
        sign = dtype.sign_bit if value < 0 else 0
    return sign | _encode_magnitude(abs(Fraction(value)), dtype)


def _encode_magnitude(value: Fraction, dtype: Float) -> int:
    if not value:
        return 0
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    if value < Fraction(2) ** exponent:
        exponent -= 1
    exponent = max(exponent, 1 - dtype.bias)
    significand = round(value / Fraction(2) ** (exponent - dtype.fracs))
    # The hidden bit adds one to the exponent field, and so does a carry out of the rounding.
    return min(((exponent + dtype.bias - 1) << dtype.fracs) + significand, dtype.infinity)
