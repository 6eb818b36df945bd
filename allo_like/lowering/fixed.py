"""Replaces fixed-point numbers and structs by their raw integers.

The casts that remain are these: integer to integer, which wraps; integer or float to float; and float to
integer, toward zero and saturating.
"""

from collections.abc import Sequence
from dataclasses import replace

from allo_like.ir.build import bare, cast, exact, operation, with_operands
from allo_like.ir.expr import Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.ops import COMPARISONS, Op
from allo_like.ir.scalars import AlloType, Float, IntegerType, raw_type
from allo_like.ir.stmt import Call, Declare, Design, Fill, Function, Get, Print, Put, Stmt, Store, View
from allo_like.ir.symbols import Buffer, Parameter, Stream, Symbol
from allo_like.ir.visit import all_expressions, declared_in, subexpressions, transform, with_expressions
from allo_like.lowering.rounding import confined, fixed_to_float, from_float, scaled


def lower_fixed(design: Design) -> Design:
    """A `Print` keeps the types of its operands, through a `BITCAST` of each raw value."""
    lowering = _Lowering()
    return design.with_functions(*map(lowering.function, filter(_has_work, design.functions.values())))


def _is_plain(dtype: AlloType) -> bool:
    return isinstance(dtype, IntegerType | Float)


def _lowered_type(dtype: AlloType) -> AlloType:
    return dtype if _is_plain(dtype) else raw_type(dtype)


def _stays(node: Expr) -> bool:
    if not (_is_plain(node.dtype) and all(_is_plain(operand.dtype) for operand in node.operands)):
        return False
    if not isinstance(node, Cast) or isinstance(node.dtype, Float):
        return True
    if node.value.is_integer:
        return node.overflow == "wrap"
    return (node.rounding, node.overflow) == ("zero", "saturate")


def _has_work(function: Function) -> bool:
    named = (*function.signature, *declared_in(function.body))
    return not (all(_is_plain(p.dtype) for p in named) and all(map(_stays, all_expressions(function.body))))


def on_raw(node: Expr, raw_operands: Sequence[Expr]) -> Expr:
    """The raw value of an operation or a cast, from those of its operands. Floats stay floats."""
    if isinstance(node, Cast):
        return _cast(node, raw_operands[0])
    assert isinstance(node, Operation)
    dtype = _lowered_type(node.dtype)
    if _stays(node) or node.op in (Op.BITCAST, Op.REVERSE, Op.NONZERO):
        return operation(node.op, raw_operands, dtype, node.span)
    value, fracs = _exact(node, raw_operands)
    return cast(scaled(value, node.dtype.fracs - fracs, "zero"), dtype, span=node.span)


def _exact(node: Operation, raws: Sequence[Expr]) -> tuple[Expr, int]:
    """An integer, and how many of its bits are the result's fraction."""
    op, span, fracs = node.op, node.span, [arg.dtype.fracs for arg in node.args]
    if op is Op.MUL:
        return exact(op, *raws, span=span), sum(fracs)
    if op is Op.DIV:
        shift = node.dtype.fracs - fracs[0] + fracs[1]
        dividend, divisor = scaled(raws[0], max(shift, 0)), scaled(raws[1], max(-shift, 0))
        return exact(op, dividend, divisor, span=span), node.dtype.fracs
    first = int(op is Op.SELECT)
    common = max(fracs[first:])
    aligned = [scaled(raw, common - own) for raw, own in zip(raws[first:], fracs[first:], strict=True)]
    is_whole = op in COMPARISONS or op is Op.FLOORDIV
    return exact(op, *raws[:first], *aligned, span=span), 0 if is_whole else common


def _cast(node: Cast, raw: Expr) -> Expr:
    source, target = node.value.dtype, node.dtype
    if _stays(node):
        return with_operands(node, [raw])
    if isinstance(target, Float):
        return fixed_to_float(raw, source.fracs, target)
    if not isinstance(source, Float):
        value = scaled(raw, target.fracs - source.fracs, node.rounding)
        return confined(value, raw_type(target), node.overflow)
    if not target.fracs and (node.rounding, node.overflow) == ("zero", "saturate"):
        return cast(raw, raw_type(target), "zero", "saturate", node.span)
    return from_float(raw, target, node.rounding, node.overflow)


class _Lowering:
    def __init__(self) -> None:
        # One table for the design, since functions may share stateful and constant buffers.
        self._retyped: dict[Parameter, Parameter] = {}

    def function(self, function: Function) -> Function:
        return replace(
            function,
            params=tuple(map(self._parameter, function.params)),
            results=tuple(map(self._buffer, function.results)),
            body=transform(function.body, self._statement),
        )

    def _parameter(self, old: Parameter) -> Parameter:
        if old not in self._retyped:
            self._retyped[old] = old if _is_plain(old.dtype) else replace(old, dtype=raw_type(old.dtype))
        return self._retyped[old]

    def _buffer(self, old: Buffer) -> Buffer:
        new = self._parameter(old)
        assert isinstance(new, Buffer)
        return new

    def _view(self, old: View) -> View:
        return View(self._buffer(old.buffer), old.index)

    def _statement(self, old: Stmt) -> Stmt:
        if isinstance(old, Print):
            return replace(old, parts=tuple(p if isinstance(p, str) else self._printed(p) for p in old.parts))
        stmt = with_expressions(old, self._expr)
        match stmt:
            case Declare() | Store():
                return replace(stmt, buffer=self._buffer(stmt.buffer))
            case Fill():
                return replace(stmt, target=self._view(stmt.target))
            case Call():
                return replace(
                    stmt, args=tuple(self._view(a) if isinstance(a, View) else a for a in stmt.args)
                )
            case Put() | Get():
                stream = self._buffer(stmt.stream)
                assert isinstance(stream, Stream)
                if isinstance(stmt, Get):
                    return replace(stmt, stream=stream, target=self._buffer(stmt.target))
                return replace(stmt, stream=stream)
        return stmt

    def _printed(self, part: Expr) -> Expr:
        raw = self._expr(part)
        return raw if _is_plain(part.dtype) else Operation(Op.BITCAST, (raw,), part.dtype, span=part.span)

    def _expr(self, root: Expr) -> Expr:
        done: dict[int, Expr] = {}
        for node in subexpressions([root]):
            done[id(node)] = self._node(node, [done[id(operand)] for operand in node.operands])
        return done[id(root)]

    def _node(self, node: Expr, operands: list[Expr]) -> Expr:
        if _stays(node):
            return with_operands(node, operands)
        match node:
            case Const():
                return Const(node.raw, raw_type(node.dtype), span=node.span)
            case Var():
                symbol = self._parameter(node.symbol)
                assert isinstance(symbol, Symbol)
                return Var(symbol, span=node.span)
            case Load():
                return Load(self._buffer(node.buffer), tuple(map(bare, operands)), span=node.span)
        return on_raw(node, operands)
