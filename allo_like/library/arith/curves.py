"""The constants and smooth curves behind the math functions, and their fits by piecewise polynomials.

Nothing here depends on the host's floating point, so every machine builds the same tables.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from functools import cache
from itertools import count

from allo_like.ir.scalars import IntegerType, holding

#: A function on the open interval (0, 1). It may jump at multiples of 1/8.
Curve = Callable[[Decimal], Decimal]

_CONTEXT = Context(prec=50)
#: Of a fit. A logarithm near 1 loses half of them.
_GUARD_DIGITS = 16
_HALF = Decimal("0.5")


@cache
def _scaled_pi(bits: int) -> int:
    """Pi times 2**bits, by Machin's formula."""
    guard = 32

    def arccot(n: int) -> int:
        total, power, k = 0, (1 << bits + guard) // n, 1
        while power:
            total += power // k if k % 4 == 1 else -(power // k)
            power, k = power // (n * n), k + 2
        return total

    return 16 * arccot(5) - 4 * arccot(239) >> guard


def two_over_pi(bits: int) -> int:
    """The first `bits` bits of the fraction 2/pi."""
    precision = bits + 32
    return (2 << bits + precision) // _scaled_pi(precision)


_HALF_PI = _CONTEXT.divide(_scaled_pi(200), 2 << 200)
_LN_2 = _CONTEXT.ln(2)


@dataclass(frozen=True)
class Logarithm:
    """As a curve: log(1 + t) / t, where 1 + t is the significand 1 + u brought into [0.75, 1.5)."""

    ln_base: Decimal
    #: The curve's leading zeros after the point, which a fit must make up for.
    extra_bits: int

    def __call__(self, u: Decimal) -> Decimal:
        t = u if u < _HALF else (u - 1) / 2
        return (1 + t).ln() / (t * self.ln_base)

    def of_two(self, bits: int) -> int:
        """The logarithm of 2, with `bits` fraction bits."""
        with localcontext(_CONTEXT):
            return round(_LN_2 / self.ln_base * (1 << bits))


BASE_2 = Logarithm(_LN_2, 0)
BASE_E = Logarithm(Decimal(1), 1)
BASE_10 = Logarithm(_CONTEXT.ln(10), 2)


def log2_of_e(bits: int) -> int:
    return round(_CONTEXT.divide(1 << bits, _LN_2))


def exp2_minus_one(u: Decimal) -> Decimal:
    return (u * _LN_2).exp() - 1


def reciprocal(u: Decimal) -> Decimal:
    return 1 / (1 + u)


def sine_ratio(u: Decimal) -> Decimal:
    """The sine of `u` right angles, over `u`."""
    square, term, total = (u * _HALF_PI) ** 2, _HALF_PI, Decimal(0)
    for k in count(2, 2):
        if total + term == total:
            break
        total, term = total + term, -term * square / (k * (k + 1))
    return total


def tangent_ratio(u: Decimal) -> Decimal:
    """The tangent of `u` right angles, without its zero or pole: over u below a half, else times 4 - 4u."""
    ratio = sine_ratio(u) / sine_ratio(1 - u)
    return ratio / (1 - u) if u < _HALF else 4 * u * ratio


def tanh_ratio(u: Decimal) -> Decimal:
    """The first eighth is tanh(x) / x below 1. Each later one is a binade of tanh(x) / x's significand."""
    eighth, within = divmod(8 * u, 1)
    divisor = 1 + within if eighth else within
    growth = (divisor * (1 << max(int(eighth), 1))).exp()
    return (growth - 1) / (growth + 1) / divisor


@dataclass(frozen=True, eq=False)
class Fit:
    """One polynomial for each of `2**index_bits` equal segments, in an offset from -1/2 to 1/2."""

    index_bits: int
    #: `columns[k][segment]` is the coefficient of the k-th power.
    columns: tuple[tuple[int, ...], ...]

    @property
    def degree(self) -> int:
        return len(self.columns) - 1

    def column_type(self, power: int) -> IntegerType:
        return holding(min(self.columns[power]), max(self.columns[power]))

    def sum_type(self, power: int) -> IntegerType:
        """Holds the partial sum of Horner's rule that ends with this column."""
        reach = 0
        for column in reversed(self.columns[power + 1 :]):
            reach = (max(map(abs, column)) + reach) // 2 + 2
        return holding(min(self.columns[power]) - reach, max(self.columns[power]) + reach)


@cache
def fit(curve: Curve, bits: int, refinement: int = 0) -> Fit:
    """The fit of least degree within 2**-bits of the curve, with coefficients of `bits` fraction bits.

    Evaluation rounds too, and ends within 4 * 2**-bits. Each `refinement` halves the segments.
    """
    index_bits = (6 if bits < 48 else 7) + refinement
    rows, degree = [], 1
    with localcontext(_CONTEXT, prec=bits // 3 + _GUARD_DIGITS):
        for segment in range(1 << index_bits):

            def scaled(offset: Decimal, middle: Decimal = segment + _HALF) -> Decimal:
                return curve((middle + offset) / (1 << index_bits)) * (1 << bits)

            while _error(row := _interpolate(scaled, degree), scaled) > 1:
                degree += 1
            # Each product is floored, which loses a half on average.
            rows.append([round(c + _HALF) for c in row[:-1]] + [round(row[-1])])
    return Fit(index_bits, tuple(zip(*[row + [0] * (degree + 1 - len(row)) for row in rows], strict=True)))


@cache
def _chebyshev_nodes(degree: int) -> list[Decimal]:
    with localcontext(_CONTEXT):
        angles = (Decimal(2 * k - degree) / (degree + 1) for k in range(degree + 1))
        return [angle * sine_ratio(angle) / 2 for angle in angles]


def _interpolate(function: Curve, degree: int) -> list[Decimal]:
    """The coefficients, lowest first, by Newton's divided differences."""
    nodes = _chebyshev_nodes(degree)
    terms = [function(node) for node in nodes]
    for level in range(1, degree + 1):
        for k in range(degree, level - 1, -1):
            terms[k] = (terms[k] - terms[k - 1]) / (nodes[k] - nodes[k - level])
    for level in reversed(range(degree)):
        for k in range(level, degree):
            terms[k] -= nodes[level] * terms[k + 1]
    return terms


def _error(coefficients: list[Decimal], function: Curve) -> Decimal:
    """Interpolation at Chebyshev's nodes is at its worst at the ends of the segment."""
    end = Decimal("0.499999")
    return max(abs(sum(c * t**k for k, c in enumerate(coefficients)) - function(t)) for t in (-end, end))
