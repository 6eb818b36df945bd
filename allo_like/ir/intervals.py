"""Range analysis: bounds on an integer operator's result, from bounds on its operands."""

from collections.abc import Sequence

from allo_like.ir.ops import BITWISE, COMPARISONS, NEGATED, Op
from allo_like.ir.scalars import AlloType, holding

#: Both ends are included.
Interval = tuple[int, int]


def result_interval(op: Op, operands: Sequence[Interval], dtype: AlloType | None) -> Interval:
    """`dtype` matters only to the operators that wrap."""
    lo, hi = operands[0]
    if op is Op.SELECT:
        return min(operands[1][0], operands[2][0]), max(operands[1][1], operands[2][1])
    if op is Op.NONZERO:
        return lo, hi
    if op is Op.NOT:
        return 1 - hi, 1 - lo
    if op is Op.NEG:
        return -hi, -lo
    if op is Op.ABS:
        return max(0, lo, -hi), max(-lo, hi)
    if op in (Op.BITCAST, Op.REVERSE):
        assert dtype is not None
        return dtype.lo, dtype.hi
    other_lo, other_hi = operands[1]
    if op is Op.ADD:
        return lo + other_lo, hi + other_hi
    if op is Op.SUB:
        return lo - other_hi, hi - other_lo
    if op is Op.MUL:
        return _hull([a * b for a in (lo, hi) for b in (other_lo, other_hi)])
    if op in COMPARISONS:
        return int(_always(op, *operands)), int(not _always(NEGATED[op], *operands))
    if op in BITWISE:
        return _bitwise(op, *operands)
    if op is Op.MIN:
        return min(lo, other_lo), min(hi, other_hi)
    if op is Op.MAX:
        return max(lo, other_lo), max(hi, other_hi)
    if op is Op.SHR:
        return _hull([a >> max(b, 0) for a in (lo, hi) for b in (other_lo, other_hi)])
    if op is Op.SHL:
        return _shifted_left(operands[0], operands[1], dtype)
    if op is Op.IN_BOUNDS:
        return 0, max(0, other_hi - 1)
    return _division(op, *operands)


def _hull(values: Sequence[int]) -> Interval:
    return min(values), max(values)


def _always(op: Op, a: Interval, b: Interval) -> bool:
    if op is Op.EQ:
        return a[0] == a[1] == b[0] == b[1]
    if op is Op.NE:
        return a[1] < b[0] or b[1] < a[0]
    if op in (Op.GT, Op.GE):
        a, b = b, a
    return a[1] < b[0] if op in (Op.LT, Op.GT) else a[1] <= b[0]


def _bitwise(op: Op, a: Interval, b: Interval) -> Interval:
    if op is Op.AND and (masks := [hi for lo, hi in (a, b) if lo >= 0]):
        return 0, min(masks)
    both = holding(min(a[0], b[0]), max(a[1], b[1]))
    return both.lo, both.hi


def _shifted_left(value: Interval, count: Interval, dtype: AlloType | None) -> Interval:
    counts = [max(0, min(end, dtype.bits if dtype else end)) for end in count]
    lo, hi = _hull([a << b for a in value for b in counts])
    return (dtype.lo, dtype.hi) if dtype and not dtype.lo <= lo <= hi <= dtype.hi else (lo, hi)


def _division(op: Op, a: Interval, b: Interval) -> Interval:
    divisors = [d for d in (*b, -1, 1) if d and b[0] <= d <= b[1]] or [1]
    if op is Op.MOD:
        if a[0] >= 0 and b[0] >= 0:
            return 0, min(a[1], max(divisors) - 1)
        return min(0, min(divisors) + 1), max(0, max(divisors) - 1)
    if op is Op.DIV:
        return _hull([n // d if (n < 0) == (d < 0) else -(-n // d) for n in a for d in divisors])
    return _hull([n // d for n in a for d in divisors])
