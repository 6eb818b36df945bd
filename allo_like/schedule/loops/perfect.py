"""Makes a nest perfect, for the primitives that move or merge its loops."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from allo_like.analysis.accesses import facts_at
from allo_like.analysis.effects import Effects, is_total
from allo_like.analysis.trips import trips
from allo_like.errors import ScheduleError
from allo_like.ir.build import all_of, exact, guarded, negation
from allo_like.ir.expr import Expr, Var
from allo_like.ir.ops import Op
from allo_like.ir.sizes import sizes_of, storage_for
from allo_like.ir.stmt import Block, Declare, For, If, Stmt, View
from allo_like.ir.substitute import redirected, tidy
from allo_like.ir.symbols import UNBOUNDED, Buffer, Lifetime, Stream
from allo_like.ir.visit import blocks, declared_in, loaded_by
from allo_like.schedule.handles import Cursor


@dataclass
class PerfectNest:
    """The loops of a path, with whatever stood between them moved into the innermost body.

    A statement before or after an inner loop runs in that loop's first or last iteration. A local that
    is declared between the loops gains a dimension for each loop around it.
    """

    at: Cursor
    path: Sequence[Stmt]
    declarations: list[Stmt] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.loops = [stmt for stmt in self.path if isinstance(stmt, For)]
        self.facts = facts_at(self.at.function.body, self.at.loop)
        self._changing = Effects(self.at.design).writes([self.at.loop]) | {*declared_in([self.at.loop])}
        self._views: dict[Buffer, View] = {}
        for loop in self.loops:
            self._require_steady(loop, loop.start, loop.stop)
        body = self.loops[-1].body
        for depth, (outer, inner) in reversed(list(enumerate(itertools.pairwise(self.path)))):
            body = self._sink(outer, inner, depth, body)
        self.body = redirected(body, self._views)

    def _require_steady(self, stmt: Stmt, *exprs: Expr) -> None:
        if not self._changing.isdisjoint(loaded_by(*exprs)) or not all(map(is_total, exprs)):
            what = "bounds" if isinstance(stmt, For) else "condition"
            raise ScheduleError(
                f"cannot move loops across this line: its {what} may change or fault inside the nest",
                stmt.span,
                remedy="reorder only the loops inside it, or only those around it",
            )

    def _sink(self, outer: Stmt, inner: Stmt, depth: int, body: Block) -> Block:
        if not isinstance(outer, For | If):
            raise ScheduleError("cannot move loops across a while loop", outer.span)
        own = next(block for block in blocks(outer) if inner in block)
        around = [stmt for stmt in self.path[: depth + 1] if isinstance(stmt, For)]
        before, after = (
            self._hoist(part, around) for part in (own[: own.index(inner)], own[own.index(inner) + 1 :])
        )
        deeper = self.loops[len(around) :]
        other = next((block for block in blocks(outer) if block is not own), ())
        if before or after or other:
            self._require_running(deeper, (before or after or other)[0])
        first = all_of(exact(Op.EQ, Var(loop.var), loop.start) for loop in deeper)
        last = all_of(exact(Op.EQ, Var(loop.var), tidy(exact(Op.SUB, loop.stop, 1))) for loop in deeper)
        body = (*guarded(first, before, outer.span), *body, *guarded(last, after, outer.span))
        if isinstance(outer, For):
            return body
        self._require_steady(outer, outer.condition)
        condition = outer.condition if own is outer.then else negation(outer.condition)
        return guarded(condition, body, outer.span, guarded(first, other, outer.span))

    def _require_running(self, loops: Sequence[For], beside: Stmt) -> None:
        for loop in loops:
            if trips(loop).lo < 1:
                raise ScheduleError(
                    f"cannot move {loop.var.name} out past this statement: the loop may run no iteration",
                    (beside.span, loop.span),
                    remedy="put the statement in a nest of its own",
                )

    def _hoist(self, block: Block, around: Sequence[For]) -> Block:
        for stmt in block:
            if isinstance(stmt, Declare):
                self._views[stmt.buffer] = view = expanded(stmt.buffer, around)
                self.declarations.append(replace(stmt, buffer=view.buffer))
        return tuple(stmt for stmt in block if not isinstance(stmt, Declare))


def expanded(buffer: Buffer, around: Sequence[For]) -> View:
    """One iteration's part of a buffer that has a copy of the local for each iteration of the loops."""
    if buffer.lifetime is not Lifetime.LOCAL:
        return View.of(buffer)
    counters = [Var(loop.var) for loop in around]
    wider = replace(
        buffer,
        **storage_for((*(var.hi - var.lo + 1 for var in counters), *sizes_of(buffer))),
        banking=tuple(replace(banking, dim=banking.dim + len(around)) for banking in buffer.banking),
    )
    if isinstance(buffer, Stream) or wider.size >= UNBOUNDED:
        raise ScheduleError(
            f"cannot move loops across {buffer.name}: it cannot have a copy for each iteration", buffer.span
        )
    return View.of(wider, *(tidy(exact(Op.SUB, var, var.lo)) for var in counters))
