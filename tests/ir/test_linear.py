import pytest
from hypothesis import given

from allo_like.ir.build import as_expr, exact, operation
from allo_like.ir.linear import differ, is_affine, linear, simplified
from allo_like.ir.ops import Op
from allo_like.ir.printer import expr_text
from allo_like.ir.scalars import UInt
from tests.ir.support import POINTS, expressions, i, j, value_of

SUBSCRIPTS = expressions([Op.MUL])
FOUR_I = exact(Op.MUL, i, 4)


@given(SUBSCRIPTS)
def test_a_sum_has_the_value_the_bounds_and_the_stride_that_it_claims(case):
    expr, text = case
    form, short = linear(expr), simplified(expr)
    for point in POINTS:
        value = eval(text, {}, point)
        assert value_of(expr, point) == value_of(short, point) == value
        assert form.lo <= value <= form.hi
        assert (value - form.constant) % form.stride == 0 if form.stride else value == form.constant


@given(SUBSCRIPTS, SUBSCRIPTS)
def test_subscripts_that_differ_never_meet(left, right):
    meet = any(eval(f"{left[1]} == {right[1]}", {}, point) for point in POINTS)
    assert not (meet and differ((left[0],), (right[0],)))


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (exact(Op.SUB, exact(Op.ADD, j, i), j), "i"),
        (exact(Op.ADD, j, exact(Op.SHL, i, 2)), "i * 4 + j"),
        (exact(Op.SUB, exact(Op.NEG, i), -3), "3 - i"),
        (exact(Op.FLOORDIV, exact(Op.ADD, exact(Op.MUL, j, 8), i), 8), "j"),
        (exact(Op.MOD, exact(Op.ADD, exact(Op.MUL, j, 8), i), 8), "i"),
        (exact(Op.AND, exact(Op.ADD, FOUR_I, j), 3), "j % 4"),
        (exact(Op.DIV, i, 2), "i // 2"),
        (exact(Op.DIV, j, 2), "j / 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_short_forms(expr, text):
    assert expr_text(simplified(expr)) == text


def test_what_is_affine():
    assert is_affine(exact(Op.MOD, exact(Op.FLOORDIV, exact(Op.ADD, FOUR_I, j), 3), 5))
    assert not is_affine(exact(Op.MUL, i, j))
    assert not is_affine(exact(Op.FLOORDIV, exact(Op.MUL, i, j), 2))
    assert not is_affine(operation(Op.SHL, (i, as_expr(2)), UInt(4))), "this shift wraps"


def test_subscripts_differ_by_range_or_by_stride():
    assert differ((j, i), (i, exact(Op.ADD, i, 1)))
    assert differ((FOUR_I,), (exact(Op.ADD, exact(Op.MUL, j, 2), 1),))
    assert not differ((i,), (j,))
    assert not differ((None,), (i,))
