"""Lists the memory accesses of a block, each with the loops and conditions around it."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

from allo_like.analysis.effects import Effects
from allo_like.analysis.updates import update_operator
from allo_like.errors import GENERATED, Span
from allo_like.ir.build import FALSE, exact, is_op, negation
from allo_like.ir.expr import Expr, Load, Var
from allo_like.ir.notes import remembered
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL
from allo_like.ir.stmt import (
    Block,
    Call,
    Declare,
    Design,
    Fill,
    For,
    Get,
    If,
    Print,
    Put,
    Stmt,
    Store,
    View,
    While,
)
from allo_like.ir.substitute import inlined
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.ir.visit import expressions, loaded_by, named_buffers, path_to

#: Every `print` writes this, so that printed lines keep their order.
OUTPUT = Buffer("the printed output", BOOL, (), GENERATED)


@dataclass(frozen=True, slots=True)
class Site:
    """A place in a block."""

    loops: tuple[For | While, ...] = ()
    #: The source-order numbers of those loops, then of the place itself.
    numbers: tuple[int, ...] = (0,)
    conditions: tuple[Expr, ...] = ()
    #: The statements that the place is in, outermost first.
    path: tuple[Stmt, ...] = ()
    #: The block's own call, if the place is inside a callee.
    call: Call | None = None

    @property
    def stage(self) -> Stmt | None:
        """The block's own statement that the place is in."""
        return self.path[0] if self.path else None

    def at(self, number: int) -> Site:
        return replace(self, numbers=(*self.numbers[:-1], number))

    def when(self, condition: Expr) -> Site:
        return replace(self, conditions=(*self.conditions, condition))


@dataclass(frozen=True, eq=False, slots=True)
class Access:
    site: Site
    stmt: Stmt
    buffer: Buffer
    #: `None` is every subscript of that dimension.
    index: tuple[Expr | None, ...]
    writes: bool
    span: Span
    #: The buffer is declared inside this many of the site's loops, so each iteration has its own.
    private: int = 0
    #: Both halves of `x = x op e` carry the operator.
    update: Op | None = None


@remembered
def within(loop: For) -> tuple[Expr, Expr]:
    return exact(Op.LE, loop.start, Var(loop.var)), exact(Op.LT, Var(loop.var), loop.stop)


def facts_at(block: Block, target: Stmt) -> tuple[Expr, ...]:
    """Conditions on symbols that hold whenever `target` runs."""
    path = path_to(block, target)
    facts: list[Expr] = []
    for outer, inner in itertools.pairwise(path):
        if isinstance(outer, For):
            facts += within(outer)
        elif isinstance(outer, If):
            facts.append(outer.condition if inner in outer.then else negation(outer.condition))
    return tuple(fact for fact in facts if not loaded_by(fact))


class Collector:
    """With `through_calls`, a call is walked as if inlined; without, it touches all of each view."""

    def __init__(self, design: Design, block: Block, through_calls: bool) -> None:
        self.accesses: list[Access] = []
        #: The place at the start of each loop's body.
        self.bodies: dict[Stmt, Site] = {}
        self._design, self._through_calls = design, through_calls
        self._effects = Effects(design)
        # The gaps leave room for the places that a primitive is about to add.
        self._numbers = itertools.count(1 << 16, 1 << 16)
        self._private: dict[Buffer, int] = {}
        for stmt in block:
            self._statement(stmt, Site())

    def _add(
        self, site: Site, stmt: Stmt, view: View, writes: bool, span: Span, update: Op | None = None
    ) -> None:
        private = self._private.get(view.buffer, 0)
        self.accesses.append(Access(site, stmt, view.buffer, view.index, writes, span, private, update))

    def _statement(self, stmt: Stmt, site: Site) -> None:
        site = replace(site, numbers=(*site.numbers[:-1], next(self._numbers)), path=(*site.path, stmt))
        if (
            isinstance(stmt, Call)
            and self._through_calls
            and not self._design.functions[stmt.callee].is_opaque
        ):
            inside = replace(site, call=site.call or stmt)
            setup, body = inlined(stmt, self._design.functions[stmt.callee])
            self._reads(stmt, site)
            for inner in setup:
                self._effects_of(inner, inside.at(next(self._numbers)), None)
            for inner in body:
                self._statement(inner, inside)
        elif isinstance(stmt, While):
            self._loop(stmt, site)
        else:
            update = update_operator(stmt) if isinstance(stmt, Store) else None
            self._reads(stmt, site, update)
            self._effects_of(stmt, site.at(next(self._numbers)), update)

    def _reads(self, stmt: Stmt, site: Site, update: Op | None = None) -> None:
        pending = [(root, site) for root in reversed(expressions(stmt))]
        seen: set[tuple[int, int]] = set()
        arms: list[Site] = []  # Keeps each site alive, so that its `id` stays its own.
        while pending:
            expr, where = pending.pop()
            if (id(expr), id(where)) in seen or (id(expr), id(site)) in seen:
                continue
            seen.add((id(expr), id(where)))
            if isinstance(expr, Load):
                own = isinstance(stmt, Store) and expr.buffer is stmt.buffer
                self._add(
                    where, stmt, View(expr.buffer, expr.index), False, expr.span, update if own else None
                )
            if is_op(expr, Op.SELECT):
                condition, yes, no = expr.operands
                arms += [where.when(negation(condition)), where.when(condition)]
                pending += [(no, arms[-2]), (yes, arms[-1]), (condition, where)]
            else:
                pending += [(operand, where) for operand in reversed(expr.operands)]

    def _effects_of(self, stmt: Stmt, site: Site, update: Op | None) -> None:
        match stmt:
            case Declare() if stmt.buffer.lifetime is Lifetime.LOCAL:
                self._private[stmt.buffer] = len(site.loops)
            case Store():
                self._add(site, stmt, View(stmt.buffer, stmt.index), True, stmt.span, update)
            case Fill():
                self._add(site, stmt, stmt.target, True, stmt.span)
            case Put() | Get():
                self._add(site, stmt, View(stmt.stream, stmt.index), True, stmt.span)
                for scalar in named_buffers(stmt)[1:]:
                    self._add(site, stmt, View.of(scalar), True, stmt.span)
            case Print():
                self._add(site, stmt, View.of(OUTPUT), True, stmt.span)
            case Call():
                read, written = self._effects.of([stmt])
                for view in (arg for arg in stmt.args if isinstance(arg, View)):
                    if view.buffer in read and view.buffer in written:
                        self._add(site.at(site.numbers[-1] - 1), stmt, view, False, stmt.span)
                    self._add(site, stmt, view, view.buffer in written, stmt.span)
            case For():
                self._loop(stmt, site)
            case If():
                for inner in stmt.then:
                    self._statement(inner, site.when(stmt.condition))
                for inner in stmt.otherwise:
                    self._statement(inner, site.when(negation(stmt.condition)))

    def _loop(self, loop: For | While, site: Site) -> None:
        site = replace(site, loops=(*site.loops, loop), numbers=(*site.numbers, next(self._numbers)))
        self.bodies[loop] = site
        if isinstance(loop, While) and loop.condition != FALSE:
            self._reads(loop, site)
        for inner in loop.body:
            self._statement(inner, site)
