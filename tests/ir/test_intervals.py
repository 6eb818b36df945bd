"""Back ends cut words to these bounds, so a value outside them would be a wrong result."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allo_like.ir.intervals import result_interval
from allo_like.ir.ops import BITWISE, COMPARISONS, DIVISIONS, LIBRARY_MATH, Op
from allo_like.ir.scalars import Int, UInt, holding
from allo_like.ir.semantics import meaning

WIDE = Int(512)
ANY, COUNT, BIT = (-(2**70), 2**70), (0, 80), (0, 1)
#: The values that each operand may take.
DOMAINS = {
    **dict.fromkeys(
        sorted({Op.ADD, Op.SUB, Op.MUL, Op.MIN, Op.MAX} | DIVISIONS | BITWISE | COMPARISONS, key=str),
        (ANY, ANY),
    ),
    **dict.fromkeys((Op.NEG, Op.ABS, Op.NONZERO, Op.BITCAST, Op.REVERSE), (ANY,)),
    **dict.fromkeys((Op.SHL, Op.SHR), (ANY, COUNT)),
    Op.NOT: (BIT,),
    Op.SELECT: (BIT, ANY, ANY),
    Op.IN_BOUNDS: (ANY, ANY),
}
WRAPPING = (Op.SHL, Op.BITCAST, Op.REVERSE)


def results(op, intervals, points, dtype):
    """Of the operands that do not fault."""
    function = meaning(op, tuple(holding(*interval) for interval in intervals), dtype)
    for operands in itertools.product(*points):
        try:
            yield function(*operands)
        except (ZeroDivisionError, IndexError):
            continue


def test_every_integer_operator_is_covered():
    assert set(Op) - set(DOMAINS) == (LIBRARY_MATH - DIVISIONS) | {Op.SQRT}


@pytest.mark.parametrize("op", DOMAINS, ids=lambda op: op.name)
@given(data=st.data())
def test_bounds_hold_every_result(op, data):
    intervals, points = [], []
    for least, most in DOMAINS[op]:
        number = st.integers(max(least, -9), min(most, 9)) | st.integers(least, most)
        lo, inside, hi = sorted(data.draw(st.tuples(number, number, number)))
        intervals.append((lo, hi))
        points.append([value for value in (lo, inside, hi, -1, 0, 1) if lo <= value <= hi])
    dtype = data.draw(st.sampled_from([Int(4), UInt(7), Int(64), WIDE])) if op in WRAPPING else WIDE
    lo, hi = result_interval(op, intervals, dtype)
    assert all(lo <= value <= hi for value in results(op, intervals, points, dtype))


@pytest.mark.parametrize("op", DOMAINS, ids=lambda op: op.name)
def test_bounds_hold_for_all_small_intervals(op):
    """They are also exact, but for the operators whose extremes need not lie at the ends."""
    loose = {Op.MOD, Op.SELECT, Op.IN_BOUNDS, Op.NONZERO, *BITWISE, *WRAPPING}
    choices = [
        list(itertools.combinations_with_replacement(range(max(least, -3), min(most, 3) + 1), 2))
        for least, most in DOMAINS[op]
    ]
    dtype = Int(4) if op in WRAPPING else WIDE
    for intervals in itertools.product(*choices):
        if values := list(results(op, intervals, [range(lo, hi + 1) for lo, hi in intervals], dtype)):
            lo, hi = result_interval(op, intervals, dtype)
            assert lo <= min(values) and max(values) <= hi, intervals
            assert op in loose or (lo, hi) == (min(values), max(values)), intervals


@pytest.mark.parametrize(
    ("op", "operands", "expected"),
    [
        (Op.MOD, [(0, 1000), (8, 8)], (0, 7)),
        (Op.MOD, [(-1000, 1000), (8, 8)], (0, 7)),
        (Op.MOD, [(0, 3), (8, 8)], (0, 3)),
        (Op.AND, [(-1000, 1000), (15, 15)], (0, 15)),
        (Op.SHL, [(0, 3), (0, 4)], (0, 48)),
        (Op.IN_BOUNDS, [(-1000, 1000), (8, 8)], (0, 7)),
    ],
)
def test_the_idioms_of_subscripts_get_narrow_bounds(op, operands, expected):
    assert result_interval(op, operands, Int(32)) == expected
