"""What the math functions share: evaluating a `curves.Fit`, and scaling by the value that it gives."""

from __future__ import annotations

from allo_like.ir.scalars import Float, Int, UInt
from allo_like.ir.types import ConstExpr
from allo_like.library.arith.bits import normalize
from allo_like.library.arith.fields import rounded
from allo_like.template import generic, meta_else, meta_if


def working_bits(dtype: Float) -> int:
    """Fraction bits that keep the error before the last rounding under half a unit in the last place.

    So a result that the format can hold comes out exactly.
    """
    return dtype.fracs + 5


def small_exponent(dtype: Float) -> int:
    """Below this exponent, the square of a number is too small to change a rounded result."""
    return dtype.bias - (dtype.fracs + 1) // 2 - 2


@generic("FIT", "N", "POWER")
def _horner(segment: UInt(FIT.index_bits), offset: Int(N)) -> FIT.sum_type(POWER):
    coefficients: FIT.column_type(POWER)[1 << FIT.index_bits] = FIT.columns[POWER]
    with meta_if(FIT.degree == POWER):
        return coefficients[segment]
    with meta_else():
        higher = _horner[FIT, N, POWER + 1](segment, offset)
        # The higher terms are small, so they need only the top bits of the offset.
        USED: ConstExpr[int] = min(N, FIT.sum_type(POWER + 1).hi.bit_length() + 1)
        return coefficients[segment] + (higher * (offset >> N - USED) >> USED)


@generic("FIT", "W")
def evaluate(position: UInt(W)) -> FIT.sum_type(0):
    """The curve at the fraction `position / 2**W`."""
    N: ConstExpr[int] = W - FIT.index_bits
    return _horner[FIT, N, 0](position[N:W], position[0:N] ^ 1 << N - 1)


@generic("T", "X", "W", "K")
def rounded_product(sign: bool, exponent: X, factor: UInt(W + 1), ratio: UInt(K + 2), nan: bool) -> UInt(
    T.bits
):
    """Rounds a product from 1/2 up to 8, scaled by the exponent. `W` and `K` count fraction bits."""
    product: UInt(K + 4) = factor * ratio >> W - 1
    normalized, zeros = normalize[K + 4, 3](product)
    return rounded[T, X, K + 4](sign, exponent + 2 - zeros, normalized, 0, 0, nan)
