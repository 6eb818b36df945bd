"""The fused float sum: terms are aligned to the largest, added as integers, and rounded once.

`dot` or `total` makes a *partial sum*, `scale` multiplies it by a float, and `accumulate` adds it to one.
A partial sum has a wider exponent than any product needs, so only the final result can overflow or underflow.

Terms are aligned by whole digits of four bits. Each is first shifted by the low two bits of its exponent, and
is then ranked by its leading digit as it really is, so a subnormal factor needs no normalization.
"""

from __future__ import annotations

from dataclasses import dataclass

from allo_like.ir.scalars import Float, Int, IntegerType, UInt, holding
from allo_like.ir.types import ConstExpr
from allo_like.library.arith.bits import leading_zeros, shift_left_by_pairs, shift_right_by_pairs
from allo_like.library.arith.fields import classify, pack, unpack, unpack_normalized
from allo_like.template import generic, meta_for


@dataclass(frozen=True)
class Terms:
    """The sizes of the terms of a sum, each a product of one or two floats of format `dtype`."""

    dtype: Float
    factors: int

    @property
    def width(self) -> int:
        return self.factors * (self.dtype.fracs + 1) + 3

    @property
    def lowest_digit(self) -> int:
        """A term that starts below this digit has the least exponent, and is whole if it is the largest."""
        return self.dtype.fracs // 4

    @property
    def digits(self) -> int:
        """How many can be the leading one."""
        return (self.width + 3) // 4 - self.lowest_digit

    @property
    def padding(self) -> int:
        return point(self.dtype) - 4 * self.lowest_digit

    @property
    def place(self) -> IntegerType:
        """A type for the place of any digit."""
        return holding(0, (self.factors * (2 * self.dtype.bias + 1) >> 2) + self.digits - 1)

    @property
    def offset(self) -> int:
        """The biased exponent of the digit at place 0."""
        bias = self.dtype.bias
        return 4 * self.lowest_digit + bias - self.factors * (bias + self.dtype.fracs)


def point(dtype: Float) -> int:
    """The largest term of a partial sum has at least this many bits below its leading one.

    Cutting a term there loses less than half of what one rounded addition may lose.
    """
    return dtype.fracs + 2


def sum_width(dtype: Float, lanes: int) -> int:
    """With a sign, and a bit for `scale`, so that all sums can take turns at one `accumulate`."""
    return point(dtype) + 4 + (lanes - 1).bit_length() + 2


def exponent_width(dtype: Float) -> int:
    return dtype.exponent + 3


def partial_type(dtype: Float, width: int) -> UInt:
    """From the top: the kinds of terms, a sign, the biased exponent of the bit `point`, and a signed sum."""
    return UInt(4 + 1 + exponent_width(dtype) + width)


#: The kinds of terms in a sum, one bit each. A NaN counts as both infinities, and a zero as both signs.
PLUS_INFINITY, MINUS_INFINITY, PLUS, MINUS = range(4)


@generic("T", "W")
def join(kinds: UInt(4), negated: bool, exponent: Int(exponent_width(T)), value: Int(W)) -> partial_type(
    T, W
):
    X: ConstExpr[int] = exponent_width(T)
    return ((kinds << 1 | negated) << X | exponent[0:X]) << W | value[0:W]


@generic("T", "W")
def parts(partial: partial_type(T, W)) -> (UInt(4), bool, Int(exponent_width(T)), Int(W)):
    X: ConstExpr[int] = exponent_width(T)
    return partial[W + X + 1 : W + X + 5], partial[W + X], partial[W : W + X], partial[0:W]


@generic()
def kinds_of(negative: bool, zero: bool, infinite: bool, nan: bool) -> UInt(4):
    positive: bool = not negative
    signs = (zero | negative) << MINUS | (zero | positive) << PLUS
    return (
        signs | (nan | infinite & negative) << MINUS_INFINITY | (nan | infinite & positive) << PLUS_INFINITY
    )


@generic("K")
def leading_place(term: UInt(K.width), base: K.place, live: bool) -> K.place:
    """The place of the term's leading digit, given that of its `lowest_digit`; 0 for no term."""
    digit: holding(0, K.digits - 1) = 0
    with meta_for(1, K.digits) as n:
        LOW: ConstExpr[int] = 4 * (K.lowest_digit + n)
        digit = n if term[LOW : min(LOW + 4, K.width)] != 0 else digit
    return base + digit if live & (term >> 4 * K.lowest_digit != 0) else 0


@generic("K")
def aligned(term: UInt(K.width), base: K.place, top: K.place, live: bool) -> UInt(point(K.dtype) + 4):
    """The digit at the place `top`, and `point` bits below it."""
    N: ConstExpr[int] = ((K.width + K.padding + 3) // 4).bit_length()
    distance: K.place = top - base
    digits: UInt(N) = distance if live & (distance >> N == 0) else -1
    return shift_right_by_pairs[UInt(K.width + K.padding), N, 2](term << K.padding, digits)


@generic("K", "L")
def add_terms(
    terms: UInt(K.width)[L], bases: K.place[L], signs: bool[L], kinds: UInt(4)[L], live: bool[L]
) -> partial_type(K.dtype, sum_width(K.dtype, L)):
    """Each tree lies in an array: the leaves, and then the parent of 2n and 2n + 1 at L + n."""
    W: ConstExpr[int] = sum_width(K.dtype, L)
    places: K.place[2 * L - 1]
    met: UInt(4)[2 * L - 1]
    for n in range(L):
        places[n] = leading_place[K](terms[n], bases[n], live[n])
        met[n] = kinds[n] if live[n] else 0
    for n in range(L - 1):
        places[L + n] = max(places[2 * n], places[2 * n + 1])
        met[L + n] = met[2 * n] | met[2 * n + 1]
    top = places[2 * L - 2]

    # A node keeps the sign of its left child apart, so that no term needs a negator of its own.
    sums: Int(W)[2 * L - 1]
    negated: bool[2 * L - 1]
    for n in range(L):
        sums[n] = aligned[K](terms[n], bases[n], top, live[n])
        negated[n] = signs[n] & live[n]
    for n in range(L - 1):
        subtract: bool = negated[2 * n] ^ negated[2 * n + 1]
        invert: Int(1) = subtract
        # An extra low bit carries in the 1 of the negation.
        sums[L + n] = (sums[2 * n] << 1 | 1) + ((sums[2 * n + 1] ^ invert) << 1 | subtract) >> 1
        negated[L + n] = negated[2 * n]
    return join[K.dtype, W](met[2 * L - 2], negated[2 * L - 2], 4 * top + K.offset, sums[2 * L - 2])


@generic("T", "L")
def dot(live: bool[L], a: UInt(T.bits)[L], b: UInt(T.bits)[L]) -> partial_type(T, sum_width(T, L)):
    """The sum of `a[n] * b[n]` over the live lanes."""
    terms: UInt(Terms(T, 2).width)[L]
    bases: Terms(T, 2).place[L]
    signs: bool[L]
    kinds: UInt(4)[L]
    for n in range(L):
        a_exponent, a_significand = unpack[T](a[n])
        b_exponent, b_significand = unpack[T](b[n])
        exponent = a_exponent + b_exponent
        # A DSP has room for the three bits, and a factor has fewer bits to shift than the product.
        terms[n] = a_significand * (b_significand << exponent[0:2])
        bases[n] = exponent >> 2
        signs[n] = a[n][T.bits - 1] ^ b[n][T.bits - 1]
        a_zero, a_infinite, a_nan = classify[T](a[n])
        b_zero, b_infinite, b_nan = classify[T](b[n])
        zero: bool = a_zero | b_zero
        infinite: bool = a_infinite | b_infinite
        kinds[n] = kinds_of(signs[n], zero, infinite, a_nan | b_nan | zero & infinite)
    return add_terms[Terms(T, 2), L](terms, bases, signs, kinds, live)


@generic("T", "L")
def total(live: bool[L], a: UInt(T.bits)[L]) -> partial_type(T, sum_width(T, L)):
    """The sum of `a[n]` over the live lanes."""
    terms: UInt(Terms(T, 1).width)[L]
    bases: Terms(T, 1).place[L]
    signs: bool[L]
    kinds: UInt(4)[L]
    for n in range(L):
        exponent, significand = unpack[T](a[n])
        terms[n] = significand << exponent[0:2]
        bases[n] = exponent >> 2
        signs[n] = a[n][T.bits - 1]
        zero, infinite, nan = classify[T](a[n])
        kinds[n] = kinds_of(signs[n], zero, infinite, nan)
    return add_terms[Terms(T, 1), L](terms, bases, signs, kinds, live)


@generic("T", "W")
def scale(partial: partial_type(T, W), factor: UInt(T.bits)) -> partial_type(T, W):
    """As if each term had been multiplied by `factor`."""
    kinds, negated, exponent, value = parts[T, W](partial)
    factor_exponent, significand = unpack_normalized[T](factor)
    zero, infinite, nan = classify[T](factor)
    flips: bool = factor[T.bits - 1]
    rises: bool = kinds[PLUS_INFINITY] | infinite & kinds[PLUS]
    falls: bool = kinds[MINUS_INFINITY] | infinite & kinds[MINUS]
    undefined: bool = nan | zero & (rises | falls)
    # A partial sum is scaled once at most, so only its infinities still matter.
    scaled_kinds = (undefined | (falls if flips else rises)) << PLUS_INFINITY
    return join[T, W](
        scaled_kinds | (undefined | (rises if flips else falls)) << MINUS_INFINITY,
        negated ^ flips,
        0 if zero else exponent + factor_exponent - T.bias,
        value * significand >> T.fracs,
    )


@generic("T", "W")
def accumulate(x: UInt(T.bits), partial: partial_type(T, W)) -> UInt(T.bits):
    """`x` plus the partial sum, rounded to nearest even. A sum that cancels is +0."""
    GUARD: ConstExpr[int] = 2
    POINT: ConstExpr[int] = point(T) + GUARD
    M: ConstExpr[int] = W + GUARD
    N: ConstExpr[int] = (M - 1).bit_length()
    kinds, negated, partial_exponent, value = parts[T, W](partial)
    x_exponent, x_significand = unpack[T](x)
    x_negative: bool = x[T.bits - 1]

    gap = partial_exponent - x_exponent
    x_leads: bool = gap < 0
    distance: UInt(exponent_width(T)) = x_exponent - partial_exponent if x_leads else gap
    leading = x_significand << POINT - T.fracs if x_leads else value << GUARD
    trailing = value << GUARD if x_leads else x_significand << POINT - T.fracs
    count: UInt(N) = distance if distance >> N == 0 else -1
    subtract: bool = x_negative ^ negated
    invert: Int(1) = subtract
    shifted = shift_right_by_pairs[Int(M), N, 0](trailing, count)
    signed: Int(M + 1) = (leading << 1 | 1) + ((shifted ^ invert) << 1 | subtract) >> 1
    negative: Int(1) = signed[M]
    magnitude: UInt(M) = (signed ^ negative) + signed[M]

    # The exponent of the top bit, less one: how far the sum may shift before it is subnormal.
    room: UInt(exponent_width(T) - 1) = (x_exponent if x_leads else partial_exponent) + (M - 2 - POINT)
    zeros: UInt(N) = min(leading_zeros[M](magnitude), room)
    normalized = shift_left_by_pairs[M, N](magnitude, zeros)
    exponent: UInt(exponent_width(T) - 1) = room + 1 - zeros

    _, x_infinite, x_nan = classify[T](x)
    rises: bool = kinds[PLUS_INFINITY] | x_nan | x_infinite & (not x_negative)
    falls: bool = kinds[MINUS_INFINITY] | x_nan | x_infinite & x_negative
    sign: bool = ((x_negative if x_leads else negated) ^ signed[M]) & (magnitude != 0)
    KEPT: ConstExpr[int] = M - T.fracs - 2
    return pack[T](
        falls if rises | falls else sign,
        exponent,
        normalized[KEPT:M],
        normalized[0:KEPT] != 0,
        0,
        rises | falls | (exponent > 2 * T.bias) & normalized[M - 1],
        rises & falls,
    )
