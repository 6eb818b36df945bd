"""Integer division and remainder of an `A` by a `B`, as an `R`. A zero divisor gives any answer."""

from __future__ import annotations

from allo_like.ir.scalars import Int, UInt
from allo_like.library.arith.bits import long_divide
from allo_like.template import generic


@generic("A", "B", "R")
def truncating_divide(a: A, b: B) -> R:
    quotient, _ = long_divide[A.bits, B.bits](0, abs(a), abs(b))
    return -quotient if (a < 0) ^ (b < 0) else quotient


@generic("A", "B")
def _floored(a: A, b: B) -> (Int(A.bits + 1), Int(B.bits + 1)):
    """Python's `divmod`. For a negative `n` and a positive `d`, `n // d` is `~(~n // d)`."""
    dividend = -a if b < 0 else a
    divisor: UInt(B.bits) = abs(b)
    invert: Int(1) = dividend < 0
    quotient, rest = long_divide[A.bits, B.bits](0, dividend ^ invert, divisor)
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
