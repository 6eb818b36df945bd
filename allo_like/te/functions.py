"""The scalar functions of tensor expressions."""

from collections.abc import Callable

from allo_like.errors import KernelError, Span
from allo_like.frontend import arithmetic
from allo_like.frontend.conversions import convert, truth, typed
from allo_like.frontend.values import describe, plain
from allo_like.ir import build
from allo_like.ir import expr as ir
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, Float
from allo_like.te import dtypes
from allo_like.te.expr import Expr, matched, number, operate
from allo_like.te.position import caller


def const(value: object, dtype: object = None) -> Expr:
    span, value = caller(), plain(value)
    if not isinstance(value, int | float):
        raise KernelError(f"a constant is a number, not {describe(value)}", span, remedy="use `.astype`")
    if dtype is None and not isinstance(value, bool):
        return Expr(typed(value, span))
    return Expr(convert(value, dtypes.parse(bool if dtype is None else dtype, span), span))


def min_value(dtype: object) -> Expr:
    """The least finite value."""
    of = dtypes.parse(dtype, caller())
    return Expr(ir.Const(of.sign_bit | _greatest(of) if isinstance(of, Float) else of.lo, of))


def max_value(dtype: object) -> Expr:
    """The greatest finite value."""
    of = dtypes.parse(dtype, caller())
    return Expr(ir.Const(_greatest(of), of))


def _greatest(dtype: AlloType) -> int:
    return dtype.infinity - 1 if isinstance(dtype, Float) else dtype.hi


def condition(value: object, span: Span) -> ir.Expr:
    return truth(number(value, span), span)


def if_then_else(cond: object, t: object, f: object) -> Expr:
    """Only the chosen arm is evaluated, so the condition may guard a subscript."""
    span = caller()
    (yes, no), dtype = matched((t, f), span)
    chosen = arithmetic.choose(condition(cond, span), yes, no, span)
    return Expr(convert(chosen, dtype, span) if dtype else typed(chosen, span))


def all(*conditions: object) -> Expr:
    """Evaluates from the left, as far as it must."""
    span = caller()
    return Expr(build.all_of(condition(value, span) for value in conditions))


def any(*conditions: object) -> Expr:
    """Evaluates from the left, as far as it must."""
    span = caller()
    return Expr(build.any_of(condition(value, span) for value in conditions))


def _unary(op: Op) -> Callable[[object], Expr]:
    return lambda x: operate(op, [x], caller())


def _binary(op: Op) -> Callable[[object, object], Expr]:
    return lambda a, b: operate(op, (a, b), caller())


abs, sqrt, exp, log, log2, log10 = map(_unary, (Op.ABS, Op.SQRT, Op.EXP, Op.LOG, Op.LOG2, Op.LOG10))
sin, cos, tan, tanh = map(_unary, (Op.SIN, Op.COS, Op.TAN, Op.TANH))
power = _binary(Op.POW)
floordiv = indexdiv = _binary(Op.FLOORDIV)
floormod = indexmod = _binary(Op.MOD)
div = truncdiv = _binary(Op.DIV)


def truncmod(a: object, b: object) -> Expr:
    """The remainder that has the dividend's sign."""
    span = caller()
    if not typed(number(truncdiv(a, b), span), span).is_integer:
        raise KernelError("`truncmod` takes integers", span, remedy="`a % b` takes any numbers")
    return operate(Op.SUB, (a, truncdiv(a, b) * b), span)
