"""A host changes a free-running design's sizes between frames, so no frame may begin ahead of its items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from allo_like.analysis.effects import Effects, is_total
from allo_like.errors import Span
from allo_like.ir.build import TRUE, all_of, exact, negation
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.ops import Op
from allo_like.ir.sizes import uses_sizes
from allo_like.ir.stmt import Block, Call, For, Get, If, Print, Put, Stmt, Store, While
from allo_like.ir.substitute import substituted
from allo_like.ir.symbols import Buffer, Extent
from allo_like.ir.visit import is_straight, loaded_by, symbols_in, transform_expr, walk
from hls_backends.rtl.planning.regions import Region
from hls_backends.rtl.scheduling.banks import Bank
from hls_backends.rtl.scheduling.graph import Kind


@dataclass(frozen=True)
class Await:
    """A step that lasts until the FIFO has an item, and leaves that there."""

    bank: Bank
    span: Span


@dataclass(frozen=True)
class FirstWait:
    """If `condition` holds as a block starts, it comes to this get before anything that can be seen."""

    step: Await
    condition: Expr
    #: What runs before the get. Nobody outside can tell that it has been put off.
    prelude: Block

    @property
    def follows_sizes(self) -> bool:
        return uses_sizes(self.prelude) or any(isinstance(s, Extent) for s in symbols_in(self.condition))

    def is_implied_by(self, steps: Sequence[object]) -> bool:
        """Whether the steps wait for the item in a first stage, where they see each size anew."""
        for step in steps if is_straight(*self.prelude) else ():
            if not isinstance(step, Region):
                break
            for node in step.table.problem.graph.of_kind(Kind.GET):
                if node.bank == self.step.bank:
                    return step.table.start[node] == 0
            if self.follows_sizes:
                break
        return False


def first_wait(block: Block, effects: Effects) -> FirstWait | None:
    return _Path(effects, {}, TRUE, ()).follow(block)


@dataclass(frozen=True)
class _Path:
    """One way into a block, on which nothing has been seen from outside."""

    effects: Effects
    #: What has been written, in terms of the values at the start. None where that is unknown.
    written: dict[Buffer, Expr | None]
    condition: Expr
    prelude: Block

    def follow(self, block: Block) -> FirstWait | None:
        path = self
        for position, stmt in enumerate(block):
            if any(isinstance(inner, Get | Put | Print | Call) for inner in walk([stmt])):
                return path._enter(stmt, block[position + 1 :])
            value = path._at_start(stmt.value) if isinstance(stmt, Store) and not stmt.index else None
            written = path.written | dict.fromkeys(self.effects.writes([stmt]), value)
            path = replace(path, written=written, prelude=(*path.prelude, stmt))
        return None

    def _enter(self, stmt: Stmt, rest: Block) -> FirstWait | None:
        match stmt:
            case Get(moved=None) if all(isinstance(e, Const) for e in stmt.index):
                step = Await(Bank(stmt.stream, tuple(e.lo for e in stmt.index)), stmt.span)
                return FirstWait(step, self.condition, self.prelude)
            case For():
                first = substituted(stmt.body, {stmt.var: stmt.start})
                return self._if(exact(Op.LT, stmt.start, stmt.stop), first)
            case While():
                return self._if(stmt.condition, stmt.body)
            case If():
                arms = (stmt.condition, stmt.then), (negation(stmt.condition), stmt.otherwise)
                # Only an empty arm goes on, or the paths would double with each branch.
                return next(filter(None, (self._if(test, arm or rest) for test, arm in arms)), None)
        return None

    def _if(self, test: Expr, block: Block) -> FirstWait | None:
        holds = self._at_start(test)
        if holds is None or not holds.hi:
            return None
        return replace(self, condition=all_of([self.condition, holds])).follow(block)

    def _at_start(self, value: Expr) -> Expr | None:
        loaded = loaded_by(value)
        if not is_total(value) or any(self.written.get(buffer, TRUE) is None for buffer in loaded):
            return None
        return transform_expr(value, lambda e: self.written.get(e.buffer) or e if isinstance(e, Load) else e)
