"""Builds the values of a graph: exact integer expressions, with no casts that only change a type."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from allo_like.errors import GENERATED, Span
from allo_like.ir import build
from allo_like.ir.build import FALSE, TRUE, bare, conjuncts
from allo_like.ir.expr import Apply, Cast, Expr, Operation
from allo_like.ir.ops import Op


def rebuilt(value: Expr, operands: Sequence[Expr]) -> Expr:
    """`value` over other operands, typed afresh, since their ranges may differ from the old ones'."""
    if all(new is old for new, old in zip(operands, value.operands, strict=True)):
        return value
    if isinstance(value, Cast):
        return bare(build.cast(operands[0], value.dtype, span=value.span))
    if isinstance(value, Apply):
        return Apply(value.function, tuple(operands), span=value.span)
    assert isinstance(value, Operation)
    if value.op is Op.REVERSE:
        operands = [build.cast(operands[0], value.dtype)]
    if value.op in (Op.REVERSE, Op.SHL):
        return bare(build.operation(value.op, operands, value.dtype, value.span))
    return calc(value.op, *operands, span=value.span)


def calc(op: Op, *args: Expr | int, span: Span = GENERATED) -> Expr:
    return bare(build.exact(op, *args, span=span))


def balanced(op: Op, values: Iterable[Expr], neutral: Expr) -> Expr:
    level = list(dict.fromkeys(value for value in values if value != neutral)) or [neutral]
    while len(level) > 1:
        level = [
            calc(op, *level[n : n + 2]) if n + 1 < len(level) else level[n] for n in range(0, len(level), 2)
        ]
    return level[0]


def every(conditions: Iterable[Expr]) -> Expr:
    return balanced(Op.AND, conditions, TRUE)


def some(conditions: Iterable[Expr]) -> Expr:
    return balanced(Op.OR, conditions, FALSE)


def choice(condition: Expr, yes: Expr, no: Expr) -> Expr:
    return calc(Op.SELECT, condition, yes, no, span=yes.span)


def negated(condition: Expr) -> Expr:
    return bare(build.negation(condition))


def either_of(a: Expr, b: Expr) -> Expr:
    """`a or b`, with what they have in common taken out, so that analysis still sees it."""
    ours, theirs = conjuncts(a), conjuncts(b)
    left, right = (every(c for c in one if c not in other) for one, other in ((ours, theirs), (theirs, ours)))
    return every([*(c for c in ours if c in theirs), TRUE if left == negated(right) else some([left, right])])


def multiplexer(selector: Expr, cases: dict[int, Expr]) -> Expr:
    """`cases[selector]`, as a tree over the selector's bits. A missing case gives any value."""
    bit = 0
    while len(cases) > 1:
        high = bare(build.cast(calc(Op.SHR, selector, bit), TRUE.dtype))
        pairs = {number >> 1: (cases.get(number | 1), cases.get(number & ~1)) for number in cases}
        cases = {
            n: choice(high, yes, no) if yes and no else yes or no or FALSE for n, (yes, no) in pairs.items()
        }
        bit += 1
    return next(iter(cases.values()))
