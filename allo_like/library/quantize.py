"""Requantisation: from a wide sum to a narrow integer, with a scale and a bias for each channel."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from allo_like.dsl import cast, grid
from allo_like.errors import ConfigError
from allo_like.ir.scalars import AlloType
from allo_like.ir.types import int32, uint6
from allo_like.template import generic

_LONGEST_SHIFT = uint6.hi


def multipliers(scales: ArrayLike, bits: int = 16) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each real scale, the nearest `multiplier / 2**shift` whose multiplier is an `Int(bits)`."""
    real = np.asarray(scales, np.float64)
    if not isinstance(bits, int) or not 2 <= bits <= 53:
        raise ConfigError(f"a multiplier has 2 to 53 bits, not {bits!r}")
    largest = 2 ** (bits - 1) - 1
    if (unfit := real[~(np.abs(real) <= largest)]).size:
        raise ConfigError(
            f"a scale of {unfit[0]} does not fit a multiplier of {bits} bits",
            remedy=f"give finite scales of at most {largest}, or more bits",
        )
    shift = np.minimum(bits - 1 - np.frexp(real)[1], _LONGEST_SHIFT)
    # Rounding may carry into the sign bit.
    shift = shift - (np.abs(np.rint(np.ldexp(real, shift))) > largest)
    return np.rint(np.ldexp(real, shift)).astype(np.int64), shift.astype(np.int64)


def requantized(
    total: ArrayLike,
    bias: ArrayLike,
    multiplier: ArrayLike,
    shift: ArrayLike,
    zero_point: ArrayLike,
    dtype: AlloType,
) -> NDArray[np.int64]:
    """What `requantize` gives, in NumPy and with broadcasting. `dtype` is the type of the result."""
    # Python's integers, since the product may not fit in 64 bits.
    total, bias, multiplier, shift, zero_point = (
        np.asarray(value).astype(object) for value in (total, bias, multiplier, shift, zero_point)
    )
    scaled = ((total + bias) * multiplier + (1 << shift >> 1)) >> shift
    return np.asarray(np.clip(np.asarray(scaled + zero_point, object), dtype.lo, dtype.hi), np.int64)


@generic("Sum", "Multiplier", "Out")
def requantize(total: "Sum", bias: "Sum", multiplier: "Multiplier", shift: uint6, zero_point: "Out") -> "Out":
    """`(total + bias) * multiplier / 2**shift + zero_point`, rounded half up and saturated."""
    # Keeping one more bit through the shift needs no second shifter for the half.
    halves = ((total + bias) * multiplier << 1) >> shift
    return cast((halves + 1 >> 1) + zero_point, Out, overflow="saturate")


@generic("Sum", "Multiplier", "Out", M=int32, N=int32)
def requantize_channels(
    totals: "Sum[M, N]", bias: "Sum[N]", multiplier: "Multiplier[N]", shift: "uint6[N]", zero_point: "Out"
) -> "Out[M, N]":
    """Each column is a channel."""
    out: Out[M, N]
    for m, n in grid(M, N, name="requantize"):
        out[m, n] = requantize[Sum, Multiplier, Out](
            totals[m, n], bias[n], multiplier[n], shift[n], zero_point
        )
    return out
