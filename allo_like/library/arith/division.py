"""Integer division and remainder of an `A` by a `B`, as an `R`. A zero divisor gives any answer."""

from __future__ import annotations

from allo_like.ir.scalars import Int, UInt
from allo_like.library.arith.bits import long_divide
from allo_like.template import generic, meta_else, meta_if


@generic("N", "D")
def _unsigned(dividend: UInt(N), divisor: UInt(D)) -> (UInt(N), UInt(D)):
    """All divisors above the dividend give one answer, so no step is much wider than the dividend."""
    with meta_if(D > N + 1):
        return long_divide[N, N + 1](0, dividend, (divisor >> N != 0) << N | divisor[0:N])
    with meta_else():
        return long_divide[N, D](0, dividend, divisor)


@generic("A", "B", "R")
def truncating_divide(a: A, b: B) -> R:
    quotient, _ = _unsigned[A.bits, B.bits](abs(a), abs(b))
    return -quotient if (a < 0) ^ (b < 0) else quotient


@generic("A", "B")
def _floored(a: A, b: B) -> (Int(A.bits + 1), Int(B.bits + 1)):
    """Python's `divmod`. For a negative `n` and a positive `d`, `n // d` is `~(~n // d)`."""
    dividend = -a if b < 0 else a
    divisor: UInt(B.bits) = abs(b)
    invert: Int(1) = dividend < 0
    quotient, rest = _unsigned[A.bits, B.bits](dividend ^ invert, divisor)
    remainder: UInt(B.bits) = (rest ^ invert) + (divisor & invert)
    return quotient ^ invert, -remainder if b < 0 else remainder


@generic("A", "B", "R")
def floor_divide(a: A, b: B) -> R:
    quotient, _ = _floored[A, B](a, b)
    return quotient


@generic("A", "B", "R")
def modulo(a: A, b: B) -> R:
    _, remainder = _floored[A, B](a, b)
    return remainder
