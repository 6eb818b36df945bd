"""Constructors of IR that fold what they can. Each returns exactly the type that it was asked for."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce

from allo_like.errors import GENERATED, Span
from allo_like.ir import semantics
from allo_like.ir.expr import Apply, Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.intervals import result_interval
from allo_like.ir.ops import COMPARISONS, DIVISIONS, LIBRARY_MATH, NEGATED, SHIFTS, Op
from allo_like.ir.scalars import (
    BOOL,
    INDEX,
    AlloType,
    Float,
    IntegerType,
    Overflow,
    Rounding,
    holding,
    integer,
)
from allo_like.ir.stmt import Block, For, If
from allo_like.ir.symbols import Symbol

TRUE = Const(1, BOOL)
FALSE = Const(0, BOOL)


def _exact_type(lo: int, hi: int) -> IntegerType:
    return INDEX if INDEX.lo <= lo and hi <= INDEX.hi else holding(lo, hi)


def as_expr(value: Expr | int) -> Expr:
    return value if isinstance(value, Expr) else Const(value, _exact_type(value, value))


def constant(value: semantics.Number, dtype: AlloType, span: Span = GENERATED) -> Const:
    return Const(semantics.convert(value, dtype), dtype, span=span)


def bare(expr: Expr) -> Expr:
    """`expr` without the casts around it that change nothing but an integer's type."""
    while isinstance(expr, Cast) and expr.keeps_value:
        expr = expr.value
    return expr


def is_op(expr: Expr, op: Op) -> bool:
    return isinstance(expr, Operation) and expr.op is op


def cast(
    value: Expr,
    dtype: AlloType,
    rounding: Rounding = "floor",
    overflow: Overflow = "wrap",
    span: Span | None = None,
) -> Expr:
    """Applies the modes given here. The front end looks up those of a fixed-point type."""
    if value.dtype == dtype and overflow != "symmetric":
        return value
    if isinstance(dtype, Float):
        rounding, overflow = "floor", "wrap"
    elif isinstance(value.dtype, Float) and overflow == "wrap":
        overflow = "saturate"
    value, span = bare(value), span or value.span
    if isinstance(value, Const):
        number = semantics.number(value.raw, value.dtype)
        return Const(semantics.convert(number, dtype, rounding, overflow), dtype, span=span)
    if value.dtype == dtype and overflow != "symmetric":
        return value
    return Cast(value, dtype, rounding, overflow, span=span)


def operation(op: Op, args: Sequence[Expr], dtype: AlloType, span: Span = GENERATED) -> Expr:
    """`dtype` must hold the exact result; see `Op`."""
    if op is Op.BITCAST and args[0].dtype == dtype:
        return args[0]
    if op not in (Op.BITCAST, Op.REVERSE):
        args = [bare(arg) for arg in args]
    # A rewrite may have widened a count's or a condition's range, to values that a guard keeps from use.
    if op in SHIFTS and args[1].lo < 0:
        args = [args[0], bare(exact(Op.MAX, args[1], 0, span=span))]
    if op in (Op.SELECT, Op.NOT) and not args[0].fits(BOOL):
        args = [exact(Op.NE, args[0], 0, span=args[0].span), *args[1:]]
    node = Operation(op, tuple(args), dtype, span=span)
    if can_fault(node) or (op in LIBRARY_MATH and isinstance(dtype, Float)):
        return node
    raws = [arg.raw for arg in args if isinstance(arg, Const)]
    if len(raws) == len(args):
        raw = semantics.meaning(op, tuple(arg.dtype for arg in args), dtype)(*raws)
        # Only a branch that never runs can leave the type.
        return Const(dtype.wrap(raw), dtype, span=span)
    if node.lo == node.hi:
        return Const(node.lo, dtype, span=span)
    simpler = _identity(node)
    return node if simpler is None else cast(simpler, dtype)


def can_fault(node: Operation) -> bool:
    """Whether the operator itself, its operands aside, can stop a simulation."""
    if node.op is Op.IN_BOUNDS:
        return node.args[0].lo < 0 or node.args[0].hi >= node.args[1].lo
    if (node.op in DIVISIONS or node.op is Op.NONZERO) and not isinstance(node.dtype, Float):
        return node.args[-1].lo <= 0 <= node.args[-1].hi
    return False


_NEUTRAL = {Op.ADD: 0, Op.OR: 0, Op.XOR: 0, Op.MUL: 1, Op.AND: -1}
_NEUTRAL_ON_THE_RIGHT = {**_NEUTRAL, Op.SUB: 0, Op.SHL: 0, Op.SHR: 0, Op.DIV: 1, Op.FLOORDIV: 1}


def _identity(node: Operation) -> Expr | None:
    op, first, last = node.op, node.args[0], node.args[-1]
    if op is Op.SELECT:
        return _select_identity(*node.args)
    if op is Op.BITCAST and is_op(first, Op.BITCAST) and first.operands[0].dtype == node.dtype:
        return first.operands[0]
    if op is Op.NOT and isinstance(first, Operation):
        if first.op is Op.NOT:
            return first.args[0]
        if first.op in NEGATED and all(arg.is_integer for arg in first.args):
            return Operation(NEGATED[first.op], first.args, BOOL, span=first.span)
    if not (node.is_integer and first.is_integer and last.is_integer):
        return None
    if op in (Op.IN_BOUNDS, Op.NONZERO) or (op is Op.ABS and first.lo >= 0):
        return first
    if isinstance(last, Const) and _NEUTRAL_ON_THE_RIGHT.get(op) == last.raw:
        return first
    if isinstance(first, Const) and _NEUTRAL.get(op) == first.raw:
        return last
    if op is Op.MOD and first.lo >= 0 and first.hi < last.lo:
        return first
    if op in (Op.MIN, Op.MAX) and (first.hi <= last.lo or last.hi <= first.lo):
        return first if (first.hi <= last.lo) == (op is Op.MIN) else last
    if op in COMPARISONS and first == last:
        return TRUE if op in (Op.EQ, Op.LE, Op.GE) else FALSE
    if op in (Op.XOR, Op.SUB) and first == last and not first.operands:
        return Const(0, node.dtype, span=node.span)
    if op in (Op.NE, Op.EQ) and isinstance(last, Const) and first.dtype == BOOL:
        return first if last.raw == (op is Op.EQ) else negation(first)
    return None


def _select_identity(condition: Expr, yes: Expr, no: Expr) -> Expr | None:
    if isinstance(condition, Const):
        return yes if condition.raw else no
    if yes == no:
        return yes
    if yes.is_integer and no.is_integer and isinstance(yes, Const) and isinstance(no, Const):
        if (yes.raw, no.raw) == (1, 0):
            return condition
        if (yes.raw, no.raw) == (0, 1):
            return negation(condition)
    return None


def exact(op: Op, *args: Expr | int, span: Span = GENERATED) -> Expr:
    """An integer operator, with a type chosen from the ranges of its operands."""
    operands = [as_expr(arg) for arg in args]
    if op in COMPARISONS or op is Op.NOT:
        return operation(op, operands, BOOL, span)
    bounds = result_interval(op, [(arg.lo, arg.hi) for arg in operands], None)
    return operation(op, operands, _exact_type(*bounds), span)


def select(condition: Expr, yes: Expr, no: Expr) -> Expr:
    """The arms are integers, or have one type."""
    if yes.dtype == no.dtype:
        return operation(Op.SELECT, (condition, yes, no), yes.dtype, yes.span)
    return exact(Op.SELECT, condition, yes, no, span=yes.span)


def to_word(value: Expr, word: AlloType) -> Expr:
    """The value's bits, as the low ones of an unsigned integer."""
    return cast(operation(Op.BITCAST, (value,), integer(value.dtype.bits, False), value.span), word)


def from_word(word: Expr, dtype: AlloType) -> Expr:
    """The low bits of an unsigned integer, as a value of `dtype`."""
    return operation(Op.BITCAST, (cast(word, integer(dtype.bits, False)),), dtype, word.span)


def negation(condition: Expr) -> Expr:
    return operation(Op.NOT, (condition,), BOOL, condition.span)


def all_of(conditions: Iterable[Expr]) -> Expr:
    """Short-circuits from the left."""
    start: Expr = TRUE
    return reduce(lambda a, b: select(a, b, FALSE), conditions, start)


def any_of(conditions: Iterable[Expr]) -> Expr:
    start: Expr = FALSE
    return reduce(lambda a, b: select(a, TRUE, b), conditions, start)


def connective(condition: Expr) -> tuple[str, Expr, Expr] | None:
    """`("and", a, b)` or `("or", a, b)`, if the condition is one of those."""
    if not isinstance(condition, Operation) or not all(a.is_integer for a in condition.args):
        return None
    if not all(arg.fits(BOOL) for arg in condition.args):
        return None
    first, last = condition.args[0], condition.args[-1]
    if condition.op in (Op.AND, Op.OR):
        return condition.op.name.lower(), first, last
    if condition.op is Op.SELECT and last.hi == 0:
        return "and", first, condition.args[1]
    if condition.op is Op.SELECT and condition.args[1].lo == 1:
        return "or", first, last
    return None


def conjuncts(condition: Expr) -> list[Expr]:
    """The conditions that all hold exactly when `condition` does."""
    parts = connective(bare(condition))
    if parts and parts[0] == "and":
        return conjuncts(parts[1]) + conjuncts(parts[2])
    return [] if condition.lo == 1 else [bare(condition)]


def with_operands(expr: Expr, operands: Sequence[Expr]) -> Expr:
    """`expr` over other operands, of the same types as its own or (for integers) the same values."""
    if all(new is old for new, old in zip(operands, expr.operands, strict=True)):
        return expr
    match expr:
        case Load():
            return Load(expr.buffer, tuple(map(bare, operands)), span=expr.span)
        case Operation():
            return operation(expr.op, operands, expr.dtype, expr.span)
        case Cast():
            return cast(operands[0], expr.dtype, expr.rounding, expr.overflow, expr.span)
        case _:
            assert isinstance(expr, Apply)
            return Apply(expr.function, tuple(operands), span=expr.span)


def counter(name: str, start: Expr, stop: Expr, span: Span) -> Symbol:
    """The variable of a loop from `start` to `stop`."""
    return Symbol(name, INDEX, span, (start.lo, max(start.lo, stop.hi - 1)))


def loop_nest(
    names: Sequence[str],
    extents: Sequence[Expr | int],
    body: Callable[[tuple[Expr, ...]], Block],
    span: Span,
    label: str = "",
) -> Block:
    """Loops from 0 to each of `extents`, outermost first, around `body(variables)`."""
    zero, stops = as_expr(0), [as_expr(stop) for stop in extents]
    symbols = [counter(name, zero, stop, span) for name, stop in zip(names, stops, strict=True)]
    block = body(tuple(Var(symbol, span=span) for symbol in symbols))
    for depth in reversed(range(len(symbols))):
        block = (For(symbols[depth], zero, stops[depth], block, "" if depth else label, span=span),)
    return block


def once(name: str, body: Block, span: Span, dataflow: bool = False, concurrent: bool = False) -> For:
    """A loop of one iteration, which keeps its body together as one stage."""
    (loop,) = loop_nest([name], [1], lambda _: body, span, name)
    assert isinstance(loop, For)
    return replace(loop, dataflow=dataflow, concurrent=concurrent)


def nested(loops: Sequence[For], body: Block) -> Block:
    """The loops, outermost first, around another body."""
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body


def guarded(condition: Expr, then: Block, span: Span, otherwise: Block = ()) -> Block:
    if isinstance(condition, Const):
        return then if condition.raw else otherwise
    return (If(condition, then, otherwise, span=span),) if then or otherwise else ()
