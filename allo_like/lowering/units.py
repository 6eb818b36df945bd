"""Replacing operators by the arithmetic units of `library.arith`."""

from collections.abc import Callable, Sequence

from allo_like.ir import build, floats
from allo_like.ir.expr import Apply, Cast, Const, Expr, Operation
from allo_like.ir.ops import COMPARISONS, DIVISIONS, LIBRARY_MATH, Op
from allo_like.ir.scalars import BOOL, Float, holding, raw_type
from allo_like.ir.stmt import Design, Function
from allo_like.ir.visit import map_bodies, transform_exprs
from allo_like.lowering.rounding import bits_of, from_bits


def apply_math(design: Design) -> Design:
    """Replaces the float operators that only the library defines."""
    return _rewritten(design, _math)


def apply_units(design: Design) -> Design:
    """Replaces all float arithmetic, and integer division by anything but a constant.

    Floats are then only stored, selected and bit-cast. The design has been through `lower_fixed`, which
    also leaves only one mode of conversion from a float to an integer.
    """
    return _rewritten(design, _hardware)


def fused_sum(total: Expr, live: Sequence[Expr], rows: Sequence[Sequence[Expr]], scale: Expr | None) -> Expr:
    """`total + scale * sum(product of the rows)` over the live lanes. Only their factors are evaluated."""
    from allo_like.library.arith import catalog, fused

    dtype, span = total.dtype, total.span
    assert isinstance(dtype, Float)
    nothing = Const(0, raw_type(dtype))
    factors = [
        build.select(flag, bits_of(factor), nothing)
        for row in rows
        for flag, factor in zip(live, row, strict=True)
    ]
    flags = [build.cast(flag, BOOL) for flag in live]
    partial = Apply(catalog.terms_unit(dtype, len(live), len(rows)), (*flags, *factors), span=span)
    width = fused.sum_width(dtype, len(live))
    if scale is not None:
        partial = Apply(catalog.scale_unit(dtype, width), (partial, bits_of(scale)), span=span)
    return _applied(catalog.accumulate_unit(dtype, width), [total, partial], total)


def _rewritten(design: Design, rule: Callable[[Expr], Expr]) -> Design:
    return map_bodies(design, lambda function: transform_exprs(function.body, rule))


def _math(node: Expr) -> Expr:
    if isinstance(node, Operation) and node.op in LIBRARY_MATH and isinstance(node.dtype, Float):
        return _float_operation(node, node.dtype)
    return node


def _hardware(node: Expr) -> Expr:
    if isinstance(node, Cast) and (isinstance(node.dtype, Float) or isinstance(node.value.dtype, Float)):
        return _conversion(node)
    if not isinstance(node, Operation) or node.op in (Op.SELECT, Op.BITCAST):
        return node
    first, last = node.args[0], node.args[-1]
    if isinstance(first.dtype, Float):
        return _float_operation(node, first.dtype)
    if node.op in DIVISIONS and not (isinstance(last, Const) and last.raw):
        return _division(node)
    return node


def _applied(unit: Function, args: list[Expr], node: Expr) -> Expr:
    """The unit in the place of `node`."""
    typed = (build.cast(bits_of(arg), param.dtype) for arg, param in zip(args, unit.params, strict=True))
    return from_bits(Apply(unit, tuple(typed), span=node.span), node.dtype)


def _conversion(node: Cast) -> Expr:
    from allo_like.library.arith.catalog import conversion_unit

    value = node.value
    source = holding(value.lo, value.hi) if value.is_integer else value.dtype
    return _applied(conversion_unit(source, node.dtype), [value], node)


def _division(node: Operation) -> Expr:
    from allo_like.library.arith.catalog import division_unit

    dividend, divisor = node.args
    unit = division_unit(node.op, *(holding(e.lo, e.hi) for e in (dividend, divisor, node)))
    if build.can_fault(node):
        divisor = build.operation(Op.NONZERO, [divisor], divisor.dtype, node.span)
    return _applied(unit, [dividend, divisor], node)


def _float_operation(node: Operation, dtype: Float) -> Expr:
    op, args = node.op, list(node.args)
    if op in COMPARISONS:
        return build.cast(_comparison(op, args[0], args[1], dtype), node.dtype, span=node.span)
    if op in (Op.MIN, Op.MAX):
        second_wins = _comparison(Op.LT if op is Op.MIN else Op.GT, args[1], args[0], dtype)
        return build.select(second_wins, args[1], args[0])
    if op is Op.ABS:
        return from_bits(_magnitude(args[0], dtype), dtype)
    if op is Op.NEG:
        return _negated(args[0], dtype)
    if op is Op.SUB:
        op, args[1] = Op.ADD, _negated(args[1], dtype)
    if op is Op.DIV and (reciprocal := _exact_reciprocal(args[1], dtype)):
        op, args[1] = Op.MUL, reciprocal

    from allo_like.library.arith.catalog import float_unit

    return _applied(float_unit(op, dtype), args, node)


def _exact_reciprocal(value: Expr, dtype: Float) -> Const | None:
    """The reciprocal of a constant, normal power of two. A multiplier is far smaller than a divider."""
    if not isinstance(value, Const) or value.raw % (1 << dtype.fracs):
        return None
    if not 0 < value.raw % dtype.sign_bit < dtype.infinity:
        return None
    return build.constant(1 / floats.decode(value.raw, dtype), dtype, value.span)


def _negated(value: Expr, dtype: Float) -> Expr:
    return from_bits(build.exact(Op.XOR, bits_of(value), dtype.sign_bit, span=value.span), dtype)


def _magnitude(value: Expr, dtype: Float) -> Expr:
    return build.exact(Op.AND, bits_of(value), dtype.sign_bit - 1, span=value.span)


def _comparison(op: Op, a: Expr, b: Expr, dtype: Float) -> Expr:
    """Plain logic and no unit, so that it chains within a cycle and folds against a constant."""
    if op in (Op.GT, Op.GE):
        return _comparison(Op.LT if op is Op.GT else Op.LE, b, a, dtype)
    if op is Op.NE:
        return build.negation(_comparison(Op.EQ, a, b, dtype))

    def test(op: Op, *args: Expr | int) -> Expr:
        return build.cast(build.exact(op, *args, span=a.span), BOOL)

    x, y = _magnitude(a, dtype), _magnitude(b, dtype)
    a_negative, b_negative = (test(Op.SHR, bits_of(e), dtype.bits - 1) for e in (a, b))
    ordered = test(Op.AND, test(Op.LE, x, dtype.infinity), test(Op.LE, y, dtype.infinity))
    same_sign = test(Op.EQ, a_negative, b_negative)
    equal = test(Op.AND, test(Op.EQ, x, y), test(Op.OR, same_sign, test(Op.EQ, y, 0)))
    if op is Op.EQ:
        return test(Op.AND, ordered, equal)
    # Whether a is the lesser, if the two are not equal.
    less = build.select(test(Op.LT, x, y), build.negation(b_negative), a_negative)
    holds = test(Op.OR, less, equal) if op is Op.LE else test(Op.AND, less, build.negation(equal))
    return test(Op.AND, ordered, holds)
