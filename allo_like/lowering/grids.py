"""Turns one stage of a process network into functions and calls.

A grid of PEs stays one body: instances are grouped by what their ids decide, each group becomes one
function, and an instance is a call that picks its own FIFOs and banks with constant subscripts.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from allo_like.analysis.accesses import OUTPUT, Collector
from allo_like.analysis.effects import is_decided
from allo_like.analysis.trips import MOST_INSTANCES, has_constant_bounds, most_trips
from allo_like.errors import Span
from allo_like.ir.build import all_of, as_expr, counter, exact, guarded, nested
from allo_like.ir.expr import Const, Expr, Var
from allo_like.ir.interpreter import Interpreter
from allo_like.ir.linear import differ, linear
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL
from allo_like.ir.stmt import Block, Declare, Design, For, Function, Stmt, View, extent, lengths
from allo_like.ir.substitute import Substitution, substituted
from allo_like.ir.symbols import Banking, Buffer, Lifetime, Parameter, Partition, Stream, Symbol
from allo_like.ir.visit import (
    all_expressions,
    buffers_in,
    declared_in,
    expressions,
    loaded_by,
    loops_in,
    subexpressions,
    symbols_in,
    transform_exprs,
    walk,
)
from allo_like.lowering.layouts import bank_ranges

#: Of one PE's hardware, made only to tell banks apart. Past this, PEs choose at run time.
MOST_VARIANTS = 256

Point = tuple[int, ...]
Pattern = tuple[Expr | None, ...]


@dataclass(frozen=True)
class Process:
    """A function, and its arguments at each point of the grid that runs it."""

    function: Function
    instances: dict[Point, tuple[Expr | View, ...]]


def grid_of(stage: Block) -> tuple[list[For], Block]:
    """The spatial loops that the stage starts with, and their body."""
    grid: list[For] = []
    while len(stage) == 1 and isinstance(stage[0], For) and stage[0].spatial:
        grid.append(stage[0])
        stage = stage[0].body
    return grid, stage


def boxed(stmt: Stmt) -> Stmt:
    """A grid is a box. A spatial loop whose bounds have come to vary gets its widest, and a guard."""
    if not isinstance(stmt, For) or not stmt.spatial or has_constant_bounds(stmt):
        return stmt
    start, stop = as_expr(stmt.start.lo), as_expr(stmt.stop.hi)
    if loaded_by(stmt.start, stmt.stop) or stop.lo - start.lo > MOST_INSTANCES:
        return replace(stmt, spatial=False)
    var = Var(counter(stmt.var.name, start, stop, stmt.var.span))
    inner, body = grid_of(substituted(stmt.body, {stmt.var: var}))
    inside = all_of([exact(Op.LE, stmt.start, var), exact(Op.LT, var, stmt.stop)])
    return replace(
        stmt, var=var.symbol, start=start, stop=stop, body=nested(inner, guarded(inside, body, stmt.span))
    )


def _subscripts(design: Design, body: Block) -> dict[tuple[Buffer, int], list[Expr | None]]:
    """By dimension, for the arrays that all PEs see."""
    own = declared_in(body)
    found: dict[tuple[Buffer, int], list[Expr | None]] = defaultdict(list)
    for access in Collector(design, body, through_calls=False).accesses:
        buffer = access.buffer
        if not (
            isinstance(buffer, Stream)
            or buffer in own
            or buffer.is_unbounded
            or buffer.lifetime is Lifetime.CONSTANT
        ):
            for dim, subscript in enumerate(access.index):
                found[buffer, dim].append(subscript)
    return found


def wanted_banking(design: Design, loop: For) -> Iterator[tuple[Buffer, Banking]]:
    """Splits each dimension along which PEs keep to their own elements, so that they share no port."""
    grid, body = grid_of((loop,))
    ids = [x.var for x in grid]
    for (buffer, dim), seen in _subscripts(design, body).items():
        if buffer.banking_of(dim) or None in seen or set(ids).isdisjoint(symbols_in(*filter(None, seen))):
            continue
        if all(e and is_decided(e, ids) for e in seen):
            yield buffer, Banking(dim, Partition.Complete, buffer.shape[dim])
            continue
        # With subscripts such as `4 * turn + id`, each PE keeps to one remainder.
        terms = [term for e in seen if e for term in linear(e).terms.items()]
        period = math.gcd(*(c for atom, c in terms if not is_decided(atom, ids)))
        if 1 < period <= min(buffer.shape[dim], math.prod(map(most_trips, grid))):
            yield buffer, Banking(dim, Partition.Cyclic, period)


def _bank_choosers(design: Design, grid: Sequence[For], body: Block) -> list[Expr]:
    """The ids that choose among banks of several words. As constants, they spare each PE the other banks."""
    used = {
        symbol
        for (buffer, dim), seen in _subscripts(design, body).items()
        if len(bank_ranges(buffer, dim)) > 1 < len(bank_ranges(buffer, dim)[0])
        for symbol in symbols_in(*filter(None, seen))
    }
    choosing = [loop for loop in grid if loop.var in used]
    return (
        [Var(loop.var) for loop in choosing] if math.prod(map(most_trips, choosing)) <= MOST_VARIANTS else []
    )


def processes(
    design: Design, grid: Sequence[For], body: Block, span: Span, leading_views: bool
) -> list[Process]:
    """With `leading_views`, an argument fixes only leading dimensions. The functions have no name yet."""
    ids = [loop.var for loop in grid]
    decisions = _decisions(body, ids)
    if not leading_views:
        decisions += _bank_choosers(design, grid, body)
    outcome = Interpreter(design).evaluator(decisions, ids)
    groups: dict[Point, list[Point]] = defaultdict(list)
    for point in itertools.product(*(range(loop.start.lo, loop.stop.lo) for loop in grid)):
        groups[outcome(point)].append(point)
    found = []
    for outcomes, points in groups.items():
        known: dict[Expr, Expr] = {e: Const(raw, e.dtype) for e, raw in zip(decisions, outcomes, strict=True)}
        special = _decided(body, known)
        if any(not isinstance(stmt, Declare) for stmt in special):
            found.append(_Outline(design, special, ids, points, leading_views).process(span))
    return found


def _decisions(body: Block, ids: Sequence[Symbol]) -> list[Expr]:
    """The whole conditions that the ids decide. Their parts would tell apart PEs that do the same."""
    found: dict[Expr, None] = {}

    def is_decision(expr: Expr) -> bool:
        if expr.dtype == BOOL and expr.operands and is_decided(expr, ids):
            found[expr] = None
        return expr in found

    for stmt in walk(body):
        list(subexpressions(expressions(stmt), skip=is_decision))
    return list(found)


def _decided(body: Block, known: dict[Expr, Expr]) -> Block:
    return transform_exprs(body, lambda expr: known.get(expr, expr)) if known else body


class _Outline(Substitution):
    """Copies a body into a function of its own, with a parameter for each slice that it uses."""

    def __init__(
        self, design: Design, body: Block, ids: Sequence[Symbol], points: list[Point], leading_views: bool
    ) -> None:
        super().__init__()
        self.design, self.body, self.ids, self.points = design, body, ids, points
        self.leading_views = leading_views
        self.ports: dict[Buffer, dict[Pattern, Buffer]] = {}
        #: The dimensions of each buffer that a parameter may fix.
        self.fixable: dict[Buffer, list[bool]] = {}

    def pattern(self, buffer: Buffer, index: Pattern) -> Pattern:
        fixed = [
            bool(can and e and is_decided(e, self.ids))
            for can, e in zip(self.fixable[buffer], index, strict=True)
        ]
        if self.leading_views:
            fixed = list(itertools.accumulate(fixed, lambda a, b: a and b))
        return tuple(e if keep else None for e, keep in zip(index, fixed, strict=True))

    def evaluated(self, view: View) -> list[Point]:
        evaluate = Interpreter(self.design).evaluator([e for e in view.index if e], self.ids)
        return [evaluate(point) for point in self.points]

    def apart(self, buffer: Buffer, a: Pattern, b: Pattern) -> bool:
        """Whether two slices share no element, at any point of the grid."""
        if differ(a, b):
            return True
        left, right = (
            tuple(x if y else None for x, y in zip(p, q, strict=True)) for p, q in ((a, b), (b, a))
        )
        return all(map(operator.ne, self.evaluated(View(buffer, left)), self.evaluated(View(buffer, right))))

    def choose_ports(self, buffer: Buffer, indices: list[Pattern]) -> list[Pattern]:
        rank = range(len(buffer.shape))
        self.fixable[buffer] = [not buffer.is_unbounded and len(bank_ranges(buffer, d)[0]) == 1 for d in rank]
        patterns = list(dict.fromkeys(self.pattern(buffer, index) for index in indices))
        if not all(self.apart(buffer, a, b) for a, b in itertools.combinations(patterns, 2)):
            self.fixable[buffer] = [
                len({pattern[d] for pattern in patterns}) == 1 and patterns[0][d] is not None for d in rank
            ]
            patterns = [self.pattern(buffer, indices[0])]
        for pattern in patterns:
            extents = [extent(buffer, d).lo for d in rank if pattern[d]]
            for at in self.evaluated(View(buffer, pattern)):
                if not all(0 <= subscript < n for subscript, n in zip(at, extents, strict=True)):
                    self.fixable[buffer] = [False for _ in rank]
                    return [View.of(buffer).index]
        return patterns

    def process(self, span: Span) -> Process:
        own = declared_in(self.body)
        outer = [buffer for buffer in buffers_in(self.body) if buffer not in own]
        roms = [buffer for buffer in outer if buffer.lifetime is Lifetime.CONSTANT]
        indices: dict[Buffer, list[Pattern]] = defaultdict(list)
        for access in Collector(self.design, self.body, through_calls=False).accesses:
            if access.buffer is not OUTPUT:
                indices[access.buffer].append(access.index)
        # The copy's arrays need the sizes in their extents, whether or not a statement does.
        sized = symbols_in(*(size for buffer in (*outer, *own) for _, size in buffer.dynamic))
        implied = {size for buffer in outer for _, size in lengths(buffer)}
        bound = {loop.var for loop in loops_in(self.body)}
        free = dict.fromkeys([*(e.symbol for e in all_expressions(self.body) if isinstance(e, Var)), *sized])
        scalars = {symbol: replace(symbol) for symbol in free if symbol not in bound}
        self.values.update({old: Var(new, span=new.span) for old, new in scalars.items()})
        for buffer in (buffer for buffer in outer if buffer not in roms):
            self.ports[buffer] = {
                p: self.parameter(View(buffer, p)) for p in self.choose_ports(buffer, indices[buffer])
            }
        body = (*(Declare(rom, span=rom.span) for rom in roms), *self.block(self.body))
        used = {e.symbol for e in all_expressions(body) if isinstance(e, Var)}
        params: list[Parameter] = []
        columns: list[Sequence[Expr | View]] = []
        for buffer, ports in self.ports.items():
            for pattern, port in ports.items():
                params.append(port)
                columns.append(
                    [_view_at(buffer, pattern, at) for at in self.evaluated(View(buffer, pattern))]
                )
        for old, new in scalars.items():
            if (new in used or old in sized) and old not in implied:
                params.append(new)
                ids = [
                    Const(point[self.ids.index(old)], old.dtype) for point in self.points if old in self.ids
                ]
                columns.append(ids or [Var(old, span=span)] * len(self.points))
        instances = {point: tuple(column[n] for column in columns) for n, point in enumerate(self.points)}
        return Process(Function("", tuple(params), (), body, span), instances)

    def parameter(self, view: View) -> Buffer:
        buffer = view.buffer
        return replace(
            buffer,
            shape=view.shape,
            lifetime=Lifetime.LOCAL,
            data=(),
            dynamic=tuple((view.kept.index(d), size) for d, size in self.extents(buffer) if d in view.kept),
            banking=tuple(
                replace(b, dim=view.kept.index(b.dim)) for b in buffer.banking if b.dim in view.kept
            ),
        )

    def redirect(self, old: View, index: Pattern) -> View:
        if old.buffer not in self.ports:
            return super().redirect(old, index)
        pattern = self.pattern(old.buffer, old.index)
        rest = tuple(e for e, fixed in zip(index, pattern, strict=True) if fixed is None)
        return View(self.ports[old.buffer][pattern], rest)


def _view_at(buffer: Buffer, pattern: Pattern, at: Point) -> View:
    subscripts = iter(at)
    return View(buffer, tuple(None if e is None else as_expr(next(subscripts)) for e in pattern))
