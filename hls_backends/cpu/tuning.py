"""Schedules loop nests for the processor, with the checks and rewrites of the schedule's own primitives.

LLVM vectorises an innermost loop whose iterations are independent and adjacent. Where it is short, a float
sum, a recurrence or a walk down a column, an outer loop becomes lanes instead, and each sum keeps its order.
A second loop is jammed to reuse the loads, and the outermost independent loop goes to threads.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from allo_like.analysis.dependences import carried
from allo_like.analysis.effects import is_total
from allo_like.analysis.effort import unless_too_hard
from allo_like.analysis.model import Model
from allo_like.analysis.trips import constant_trips, has_constant_bounds
from allo_like.errors import ScheduleError
from allo_like.ir.build import as_expr
from allo_like.ir.expr import Apply, Expr, Var
from allo_like.ir.scalars import Float
from allo_like.ir.stmt import Block, Declare, Design, For, Function, Stmt, Store
from allo_like.ir.substitute import captured, inline_calls, substituted
from allo_like.ir.symbols import Symbol
from allo_like.ir.verify import verify
from allo_like.ir.visit import (
    all_expressions,
    declared_in,
    loops_in,
    pruned,
    replaced,
    subexpressions,
    symbols_in,
    transform,
    transform_exprs,
    walk,
    with_replacements,
)
from allo_like.mlir.types import item_bytes
from allo_like.schedule.handles import Cursor
from allo_like.schedule.loops.jamming import is_step, jammed, require_jammable, require_one_shape
from allo_like.schedule.loops.nests import fission
from allo_like.schedule.loops.reorder import reorder
from hls_backends.cpu.nests import (
    SHORT,
    accesses,
    is_regular,
    is_short,
    is_sum_of_rows,
    lasting_stores,
    llvm_vectorises,
    nests,
    only_computes,
    recurrences,
    strided,
    sums_in,
    with_sums_unguarded,
)
from hls_backends.cpu.panels import with_panels, worth_copying
from hls_backends.cpu.threads import outlined, shared_out
from hls_backends.cpu.work import LEAST_TUNED, undirected, usual_trips, without_directives, work_of

#: In a longer row, the iterations after the last whole vector do not matter.
_FEW_VECTORS = 12
#: Lanes that are loaded one by one.
_STRIDED_LANES = 8
#: Of a tile of sums, which takes half of the vector registers. A narrow one has twice as many.
_ROWS = 4
#: Of the statements in a loop's body, if its inner loops are to be written out.
_MOST_WRITTEN_OUT = 100
#: Of a loop that keeps the results of its math functions in an array.
_MOST_KEPT = 1 << 20

#: The design with a nest improved. It raises `ScheduleError`, or gives None, if it cannot be had.
Rewrite = Callable[[], Design | None]


@dataclass(frozen=True)
class Processor:
    vector_bytes: int
    threads: int


def tune(design: Design, processor: Processor) -> Design:
    """The design has no fill and no region left, and its subscripts have their checks."""
    top = replace(design.top, body=transform(inline_calls(design, design.top.body), with_sums_unguarded))
    design = without_directives(pruned(replace(design.with_functions(top), reassociated=False)))
    design = _Tuner(shared_out(design, processor.threads), processor.vector_bytes).run()
    return verify(outlined(design), after="tuning for the processor")


class _Tuner:
    def __init__(self, design: Design, vector_bytes: int) -> None:
        self.design, self.vector_bytes = design, vector_bytes
        #: Loops, by their counters, that there is nothing more to try for.
        self.settled: set[Symbol] = set()

    def run(self) -> Design:
        while nest := self._hottest():
            self.settled.add(nest[-1].var)
            self.design = unless_too_hard(partial(self._improved, nest), self.design)
        return self.design

    def _hottest(self) -> list[For]:
        """The nest around the busiest innermost loop that is left, if any is worth its compile time."""
        weighed = [
            (math.prod(map(usual_trips, nest[:-1])) * work_of(self.design, (nest[-1],)), nest)
            for nest in nests(self.design.top.body)
        ]
        least = max(LEAST_TUNED // 4, sum(weight for weight, _ in weighed) // 2000)
        # Compile time grows with a body's length as the gain does, so only its runs can pay for that.
        fewest_runs = LEAST_TUNED // 64
        hot = [
            (weight, nest)
            for weight, nest in weighed
            if weight >= least
            and nest[-1].var not in self.settled
            and math.prod(map(usual_trips, nest)) >= fewest_runs
        ]
        return max(hot, key=lambda each: each[0], default=(0, []))[1]

    def _improved(self, nest: list[For]) -> Design:
        for rewrite in self._rewrites(nest):
            with suppress(ScheduleError):
                if (design := rewrite()) and not design.reassociated:
                    return design
        return self.design

    def _rewrites(self, nest: list[For]) -> Iterator[Rewrite]:
        """The most promising first."""
        *outer, inner = nest
        if not only_computes(inner):
            return
        if any(isinstance(expr, Apply) for expr in all_expressions(inner.body)):
            yield partial(self._math_apart, inner)
            yield partial(self._at(inner).replaced_by, _with_math_inline(inner))
            return
        if outer and is_sum_of_rows(nest) and is_regular(inner):
            yield partial(self._interchanged, outer[-1], inner)
        if not outer:
            return
        if llvm_vectorises(inner) and not is_short(inner):
            yield partial(self._with_vector_tail, inner)
            return
        choices = sorted(
            filter(partial(_could_be_lanes, inner), outer[::-1]), key=lambda x: len(strided(inner, x))
        )
        dense = [
            x for x in choices if all(y in worth_copying(self.design, nest, x) for y in strided(inner, x))
        ]
        yield from (partial(self._vectorised, nest, across, True) for across in dense)
        yield from (partial(self._written_out, loop) for loop in reversed(outer))
        # An integer waits for the one before it no longer than a lane takes to load.
        if not llvm_vectorises(inner) and all(isinstance(x.buffer.dtype, Float) for x in recurrences(inner)):
            yield from (partial(self._vectorised, nest, x, False) for x in choices if x not in dense)
            yield partial(self._statements_apart, outer[-1], inner)

    def _at(self, loop: For) -> Cursor:
        return Cursor(self.design, self.design.top, loop)

    def _interchanged(self, outer: For, inner: For) -> Design:
        design = reorder([self._at(inner), self._at(outer)])
        if not design.reassociated:
            self.settled.remove(inner.var)
        return design

    def _with_vector_tail(self, inner: For) -> Design | None:
        """LLVM runs the iterations after its last whole vector one by one, which tells in a short row."""
        count, one = constant_trips(inner) or 0, self._lanes(inner)
        if count > _FEW_VECTORS * one or count % one < 3 or strided(inner, inner) or not is_regular(inner):
            return None
        if sums_in(inner):
            return None
        require_jammable(Model.of(self.design, self.design.top, inner), inner)
        vectors = jammed(inner, [one, count % one])
        self.settled |= {loop.var for loop in loops_in(vectors)}
        return self._at(inner).replaced_by(*vectors)

    def _lanes(self, inner: For) -> int:
        sizes = (item_bytes(stmt.buffer.dtype) for stmt in walk(inner.body) if isinstance(stmt, Store))
        return max(2, min(self.vector_bytes // max(sizes, default=1), 16))

    def _written_out(self, loop: For) -> Design | None:
        """A few iterations inside a long loop become statements, if LLVM can then vectorise that."""
        is_small = work_of(self.design, loop.body) <= _MOST_WRITTEN_OUT
        if (
            not is_small
            or usual_trips(loop) < 2 * SHORT
            or not all(map(has_constant_bounds, loops_in(loop.body)))
        ):
            return None
        flat = replace(loop, body=transform(loop.body, lambda s: _copies(s) if isinstance(s, For) else s))
        if not llvm_vectorises(flat):
            return None
        self.settled.add(loop.var)
        return self._at(loop).replaced_by(flat)

    def _statements_apart(self, outer: For, inner: For) -> Design | None:
        """One statement may be all that keeps the others from their lanes."""
        if outer.body != (inner,) or declared_in(inner.body) or not is_regular(inner):
            return None
        design, _ = fission(self._at(inner), None)
        return fission(_found(design, outer), None)[0]

    def _math_apart(self, inner: For) -> Design | None:
        """The math functions get a loop of their own, which no sum of their results holds up."""
        work = [stmt for stmt in inner.body if not isinstance(stmt, Declare)]
        place = max(n for n, stmt in enumerate(work) if _calls_in(stmt))
        calls, counter = _calls_in(work[place]), Var(inner.var)
        is_plain = isinstance(work[place], Store) and all(map(is_total, calls))
        if llvm_vectorises(inner) or not is_plain or counter.hi - counter.lo >= _MOST_KEPT:
            return None
        setup: list[Stmt] = []
        results: dict[Expr, Expr] = {call: captured("result", call, setup, inner) for call in calls}
        body = replaced(inner.body, {work[place]: (*setup, with_replacements(work[place], results))})
        design = self._at(inner).replaced_by(_with_math_inline(replace(inner, body=body)))
        design, parts = fission(_found(design, inner), place + sum(isinstance(s, Store) for s in setup))
        self.settled.update(parts)
        return design

    def _vectorised(self, nest: list[For], across: For, is_dense: bool) -> Design:
        """Unless `is_dense`, the lanes of some operand are loaded one by one."""
        require_one_shape(self.design, across)
        root, inner = nest[0], nest[-1]
        rows = next(reversed(nest[: nest.index(across)]), None)
        model = Model.of(self.design, self.design.top, rows or across)
        require_jammable(model, across)
        one = self._lanes(inner)
        if not is_dense:
            rows, widths = None, [_STRIDED_LANES]
        elif rows and self._shares_loads(model, rows, inner, across):
            widths = [one * self.vector_bytes // 16, one // 2]
        else:
            rows, widths = None, [4 * one, one, one // 4]
        if count := constant_trips(across):
            widths = [min(widths[0], count), count % widths[0] * (count > widths[0])]
        slices = worth_copying(self.design, nest, across) if is_dense else {}
        copies, panelled = with_panels(across, slices, widths[0])
        panelled = replace(panelled, body=transform(panelled.body, undirected))
        tiles = jammed(panelled, [width for width in widths if width > 1])
        new = replaced((root,), {across: (*copies.pop(across.var, ()), *tiles)})
        new = transform(new, lambda s: (*copies.get(s.var, ()), s) if isinstance(s, For) else s)
        new = _stacked(new, rows.var, _ROWS * (1 + (widths[0] <= one)), tiles) if rows else new
        old = {loop.var for loop in loops_in((root,))}
        self.settled |= {loop.var for loop in loops_in(new) if loop.var not in old}
        return self._at(root).replaced_by(*new)

    def _shares_loads(self, model: Model, rows: For, inner: For, across: For) -> bool:
        """Whether several iterations of `rows` can run together, and would load the same vectors."""
        used = (symbols_in(*x.index) for x in accesses(inner.body))
        if not any(across.var in symbols and rows.var not in symbols for symbols in used):
            return False
        try:
            require_one_shape(self.design, rows)
        except ScheduleError:
            return False
        return usual_trips(rows) > 1 and not any(carried(model, rows))


def _found(design: Design, loop: For) -> Cursor:
    """What has become of the loop."""
    return Cursor(design, design.top, next(x for x in loops_in(design.top.body) if x.var is loop.var))


def _could_be_lanes(inner: For, across: For) -> bool:
    own = declared_in(across.body)
    moves = any(x.buffer in own or across.var in symbols_in(*x.index) for x in lasting_stores(inner))
    return moves and usual_trips(across) >= 4 and is_regular(across)


def _calls_in(stmt: Stmt) -> list[Expr]:
    """The uses of math functions that are in no other."""
    calls = [expr for expr in all_expressions([stmt]) if isinstance(expr, Apply)]
    inside = set(subexpressions(arg for call in calls for arg in call.args))
    return [call for call in dict.fromkeys(calls) if call not in inside]


@cache
def _inline(unit: Function) -> Function:
    return unit if unit.inline else replace(unit, inline=True)


def _with_math_inline(loop: For) -> For:
    """LLVM vectorises a math function only where it has inlined it."""

    def inline(expr: Expr) -> Expr:
        return replace(expr, function=_inline(expr.function)) if isinstance(expr, Apply) else expr

    return replace(loop, body=transform_exprs(loop.body, inline))


def _copies(loop: For) -> Block:
    values = range(loop.start.lo, loop.stop.lo)
    return tuple(stmt for value in values for stmt in substituted(loop.body, {loop.var: as_expr(value)}))


def _stacked(block: Block, rows: Symbol, height: int, tiles: Block) -> Block:
    """Runs several rows of the tiles together. They are written out, so that LLVM keeps each in registers."""

    def written_out(stmt: Stmt) -> Stmt | Block:
        is_rows = (
            isinstance(stmt, For) and stmt.unroll == 0 and any(x.unroll == 0 for x in loops_in(stmt.body))
        )
        return _copies(stmt) if is_rows and isinstance(stmt, For) else stmt

    (loop,) = (x for x in loops_in(block) if x.var is rows)
    tiled, count = set(walk(tiles)), constant_trips(loop) or 0
    # Single rows at the end matter only where there are few others.
    heights = [height, count % height] if count < 4 * height and count % height > 1 else [height]
    stacked = jammed(loop, heights, lambda stmt: is_step(stmt) or tiled.isdisjoint(walk([stmt])))
    return replaced(block, {loop: transform(stacked, written_out)})
