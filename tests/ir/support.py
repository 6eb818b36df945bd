"""Random integer expressions, each with the Python text that it was built from."""

import itertools

from hypothesis import strategies as st

from allo_like.errors import GENERATED
from allo_like.ir import semantics
from allo_like.ir.build import as_expr, exact
from allo_like.ir.expr import Cast, Const, Var
from allo_like.ir.ops import Op
from allo_like.ir.scalars import INDEX
from allo_like.ir.symbols import Symbol

i = Var(Symbol("i", INDEX, GENERATED, (0, 7)))
j = Var(Symbol("j", INDEX, GENERATED, (-3, 3)))
POINTS = [{"i": a, "j": b} for a, b in itertools.product(range(8), range(-3, 4))]


def _constants(least, most):
    return st.integers(least, most).map(lambda value: (as_expr(value), f"({value})"))


def _binary(op, left, right):
    return exact(op, left[0], right[0]), f"({left[1]} {op.value} {right[1]})"


def expressions(ops):
    """Sums, multiples, quotients and shifts, joined also by the binary operators `ops`."""

    def grow(inner):
        divisors = _constants(1, 9) | _constants(-4, -1)
        return (
            st.builds(_binary, st.sampled_from([Op.ADD, Op.SUB, *ops]), inner, inner)
            | st.builds(_binary, st.sampled_from([Op.MUL, Op.FLOORDIV, Op.MOD, Op.AND]), inner, divisors)
            | st.builds(_binary, st.sampled_from([Op.SHL, Op.SHR]), inner, _constants(0, 4))
            | inner.map(lambda pair: (exact(Op.NEG, pair[0]), f"(-{pair[1]})"))
        )

    return st.recursive(st.sampled_from([(i, "i"), (j, "j")]) | _constants(-9, 9), grow, max_leaves=8)


def value_of(expr, point):
    if isinstance(expr, Const):
        return expr.raw
    if isinstance(expr, Var):
        return point[expr.symbol.name]
    operands = [value_of(operand, point) for operand in expr.operands]
    if isinstance(expr, Cast):
        return expr.dtype.wrap(*operands)
    return semantics.meaning(expr.op, tuple(arg.dtype for arg in expr.args), expr.dtype)(*operands)
