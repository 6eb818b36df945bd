"""Marks the subscripts that a simulation has to check."""

from dataclasses import replace
from functools import partial

from allo_like.analysis.accesses import Access, Collector
from allo_like.analysis.bounds import doubtful_dims, strays
from allo_like.analysis.effort import unless_too_hard
from allo_like.errors import Span
from allo_like.ir.build import exact, with_operands
from allo_like.ir.expr import Expr, Load
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Call, Design, Fill, Function, Get, Put, Stmt, Store, View, extent
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import map_bodies, subexpressions, with_blocks, with_expressions

_Unproved = dict[tuple[Stmt, Buffer], set[tuple[int, Expr | None]]]


def insert_checks(design: Design) -> Design:
    """Wraps each subscript that is not provably inside its array in `IN_BOUNDS`."""
    return map_bodies(design, lambda function: _checked_body(design, function))


def _checked_body(design: Design, function: Function) -> Block:
    if not any(map(doubtful_dims, Collector(design, function.body, through_calls=False).accesses)):
        return function.body
    from allo_like.analysis.model import Model

    model = Model(design, function.body, through_calls=False)
    unproved: _Unproved = {}

    def straying(access: Access) -> list[int]:
        return [dim for dim, _, _ in strays(model, access)]

    for access in filter(doubtful_dims, model.accesses):
        for dim in unless_too_hard(partial(straying, access), doubtful_dims(access)):
            unproved.setdefault((access.stmt, access.buffer), set()).add((dim, access.index[dim]))
    affected = {stmt for stmt, _ in unproved}

    def rewrite(block: Block) -> Block:
        return tuple(with_blocks(_Checker(s, unproved).run() if s in affected else s, rewrite) for s in block)

    return rewrite(function.body)


class _Checker:
    def __init__(self, stmt: Stmt, unproved: _Unproved) -> None:
        self.stmt, self.unproved = stmt, unproved

    def run(self) -> Stmt:
        old = self.stmt
        new = with_expressions(old, self.expr)
        match old:
            case Store() | Put() | Get():
                assert isinstance(new, Store | Put | Get)
                buffer = old.buffer if isinstance(old, Store) else old.stream
                return replace(new, index=self.index(buffer, old.index, old.span))
            case Fill():
                assert isinstance(new, Fill)
                return replace(new, target=self.view(old.target))
            case Call():
                assert isinstance(new, Call)
                pairs = zip(old.args, new.args, strict=True)
                return replace(new, args=tuple(self.view(a) if isinstance(a, View) else b for a, b in pairs))
        return new

    def expr(self, root: Expr) -> Expr:
        done: dict[int, Expr] = {}
        for expr in subexpressions([root]):
            operands = [done[id(operand)] for operand in expr.operands]
            if isinstance(expr, Load):
                pairs = enumerate(zip(expr.index, operands, strict=True))
                operands = [
                    self.subscript(expr.buffer, dim, old, new, expr.span) for dim, (old, new) in pairs
                ]
            done[id(expr)] = with_operands(expr, operands)
        return done[id(root)]

    def subscript(self, buffer: Buffer, dim: int, old: Expr, new: Expr, span: Span) -> Expr:
        if (dim, old) in self.unproved.get((self.stmt, buffer), ()):
            return exact(Op.IN_BOUNDS, new, extent(buffer, dim), span=span)
        return new

    def index(self, buffer: Buffer, index: tuple[Expr, ...], span: Span) -> tuple[Expr, ...]:
        return tuple(self.subscript(buffer, dim, e, self.expr(e), span) for dim, e in enumerate(index))

    def view(self, view: View) -> View:
        index = (
            None if e is None else self.subscript(view.buffer, dim, e, self.expr(e), self.stmt.span)
            for dim, e in enumerate(view.index)
        )
        return View(view.buffer, tuple(index))
