"""Schedules loop nests for the processor, with the checks and rewrites of the schedule's own primitives.

LLVM vectorises an innermost loop whose iterations are independent and adjacent. Where it is a float sum, a
recurrence or a walk down a column, an outer loop becomes lanes instead, and each sum keeps its order.
A second loop is jammed to reuse the loads, and the outermost independent loop goes to threads.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from allo_like.analysis.dependences import carried
from allo_like.analysis.effects import is_total
from allo_like.analysis.effort import unless_too_hard
from allo_like.analysis.model import Model
from allo_like.analysis.trips import constant_trips
from allo_like.errors import ScheduleError
from allo_like.ir.build import as_expr
from allo_like.ir.expr import Load
from allo_like.ir.names import unused_name
from allo_like.ir.scalars import Float
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Function, Stmt, Store
from allo_like.ir.substitute import inline_calls, substituted
from allo_like.ir.symbols import Symbol
from allo_like.ir.verify import verify
from allo_like.ir.visit import (
    blocks,
    declared_in,
    loops_in,
    pruned,
    replaced,
    subexpressions,
    symbols_in,
    transform,
    walk,
    with_blocks,
)
from allo_like.lowering.grids import processes
from allo_like.mlir.functions import STACK_BUDGET
from allo_like.mlir.types import item_bytes
from allo_like.mlir.vectors import has_vector_form, stride_of
from allo_like.schedule.handles import Cursor
from allo_like.schedule.loops.jamming import is_step, jammed, require_jammable, require_one_shape
from allo_like.schedule.loops.nests import fission
from allo_like.schedule.loops.reorder import reorder
from hls_backends.cpu.panels import with_panels, worth_copying
from hls_backends.cpu.work import LEAST_TUNED, typical_trips, undirected, without_directives, work_of

#: Of a nest that threads share: starting them takes as long as about a tenth of this.
_LEAST_THREADED = 30_000_000
#: Lanes that are loaded one by one.
_STRIDED_LANES = 8
#: Of a tile of sums, which takes half of the vector registers.
_ROWS = 4


@dataclass(frozen=True)
class Processor:
    vector_bytes: int
    threads: int


def tune(design: Design, processor: Processor) -> Design:
    """The design has no fill and no region left, and its subscripts have their checks."""
    design = design.with_functions(replace(design.top, body=inline_calls(design, design.top.body)))
    return verify(
        _Tuner(without_directives(pruned(design)), processor).run(), after="tuning for the processor"
    )


def _nests(block: Block, around: list[For]) -> list[list[For]]:
    """For each innermost loop, the loops from the outermost to it."""
    found: list[list[For]] = []
    for stmt in block:
        nest = [*around, stmt] if isinstance(stmt, For) else around
        inside = [each for inner in blocks(stmt) for each in _nests(inner, nest)]
        found += inside or [nest] * isinstance(stmt, For)
    return found


def _accesses(block: Block) -> Iterator[Load | Store]:
    for store in (stmt for stmt in walk(block) if isinstance(stmt, Store)):
        yield from (e for e in subexpressions([store.value]) if isinstance(e, Load) and e.index)
        yield from [store] * bool(store.index)


def _strided(inner: For, across: For) -> list[Load | Store]:
    """The accesses of an innermost loop that would not be adjacent from lane to lane."""
    own = declared_in(across.body)
    return [
        x for x in _accesses(inner.body) if x.buffer not in own and stride_of(x.index, across.var) is None
    ]


def _llvm_copes(inner: For) -> bool:
    own = declared_in(inner.body)
    for store in (stmt for stmt in walk(inner.body) if isinstance(stmt, Store) and stmt.buffer not in own):
        if inner.var not in symbols_in(*store.index):
            if isinstance(store.buffer.dtype, Float):
                return False
        elif any(
            x.buffer is store.buffer and x.index != store.index and inner.var in symbols_in(*x.index)
            for x in _accesses(inner.body)
        ):
            return False
    return not _strided(inner, inner)


def _is_regular(loop: For) -> bool:
    def is_regular(stmt: Stmt) -> bool:
        if isinstance(stmt, For):
            return is_total(stmt.start) and is_total(stmt.stop)
        return isinstance(stmt, Declare) or has_vector_form(stmt)

    return all(map(is_regular, walk([loop])))


class _Tuner:
    def __init__(self, design: Design, processor: Processor) -> None:
        self.design, self.processor = design, processor
        #: Loops, by their counters, that there is nothing more to try for.
        self.settled: set[Symbol] = set()

    def run(self) -> Design:
        if self.processor.threads > 1:
            self.design = self.design.with_functions(replace(self.top, body=self._share_out(self.top.body)))
        while nest := self._hottest():
            self.settled.add(nest[-1].var)
            before = self.design
            self.design = unless_too_hard(partial(self._improved, nest), before)
        body = transform(self.top.body, self._outlined)
        return self.design.with_functions(replace(self.top, body=body))

    @property
    def top(self) -> Function:
        return self.design.top

    def _hottest(self) -> list[For]:
        """The nest around the busiest innermost loop that is left, if any is worth its compile time."""
        nests = [(math.prod(map(typical_trips, nest)), nest) for nest in _nests(self.top.body, [])]
        least = max(LEAST_TUNED // 4, sum(weight for weight, _ in nests) // 2000)
        hot = [
            (weight, nest) for weight, nest in nests if weight >= least and nest[-1].var not in self.settled
        ]
        return max(hot, key=lambda each: each[0], default=(0, []))[1]

    def _at(self, loop: For) -> Cursor:
        return Cursor(replace(self.design, reassociated=False), self.top, loop)

    def _accept(self, design: Design) -> None:
        if design.reassociated:
            raise ScheduleError("a float sum would be reordered")
        self.design = design

    def _improved(self, nest: list[For]) -> Design:
        self._improve(nest)
        return self.design

    def _improve(self, nest: list[For]) -> None:
        inner = nest[-1]
        if len(nest) < 2 or not _is_regular(inner):
            return
        with suppress(ScheduleError):
            if self._is_sum_of_rows(nest):
                self._accept(reorder([self._at(inner), self._at(nest[-2])]))
                self.settled.remove(inner.var)
                return
        if _llvm_copes(inner):
            return
        for across in sorted(nest[-2::-1], key=lambda loop: len(_strided(inner, loop))):
            with suppress(ScheduleError):
                if typical_trips(across) >= 4 and _is_regular(across):
                    self._vectorise(nest, across)
                    return
        with suppress(ScheduleError):
            # One statement may be all that keeps the others from their lanes.
            if nest[-2].body == (inner,) and len(inner.body) > 1 and not declared_in(inner.body):
                design, _ = fission(self._at(inner), None)
                outer = next(loop for loop in loops_in(design.top.body) if loop.var is nest[-2].var)
                self._accept(fission(Cursor(design, design.top, outer), None)[0])

    def _is_sum_of_rows(self, nest: Sequence[For]) -> bool:
        """Whether the loop around the innermost adds to one row, with what a loop further out uses again.

        The other way round, part of the row stays in registers.
        """
        *outer, summing, inner = nest
        stores = [stmt for stmt in inner.body if isinstance(stmt, Store)]
        is_perfect = summing.body == (inner,) and summing.var not in symbols_in(inner.start, inner.stop)
        sums = all(
            summing.var not in symbols_in(*s.index) and inner.var in symbols_in(*s.index) for s in stores
        )
        streamed = [set(symbols_in(*x.index)) for x in _accesses(inner.body)]
        streamed = [used for used in streamed if {summing.var, inner.var} <= used]
        reused = any(all(loop.var not in used for used in streamed) for loop in outer)
        return (
            is_perfect and summing.units == 1 and sums and reused and typical_trips(inner) >= _STRIDED_LANES
        )

    def _vectorise(self, nest: list[For], across: For) -> None:
        require_one_shape(self.design, across)
        root, inner = nest[0], nest[-1]
        rows = next(reversed(nest[: nest.index(across)]), None)
        model = Model.of(self.design, self.top, rows or across)
        require_jammable(model, across)
        size = max(item_bytes(stmt.buffer.dtype) for stmt in walk(inner.body) if isinstance(stmt, Store))
        one = max(2, min(self.processor.vector_bytes // size, 16))
        loads = worth_copying(self.design, nest, across)
        if any(x not in loads for x in _strided(inner, across)):
            rows, loads, widths = None, {}, [_STRIDED_LANES]
        elif rows and self._shares_loads(model, rows, inner, across):
            widths = [one * self.processor.vector_bytes // 16, one // 2]
        else:
            rows, widths = None, [4 * one, one, one // 4]
        if count := constant_trips(across):
            widths = [widths[0], count % widths[0]]
        copies, panelled = with_panels(across, loads, widths[0])
        panelled = replace(panelled, body=transform(panelled.body, undirected))
        tiles = jammed(panelled, [width for width in widths if width > 1])
        new = replaced((root,), {across: tiles})
        if rows:
            (loop,) = (x for x in loops_in(new) if x.var is rows.var)
            tiled = set(walk(tiles))
            stacked = jammed(loop, [_ROWS], lambda s: is_step(s) or tiled.isdisjoint(walk([s])))
            new = replaced(new, {loop: transform(stacked, _unrolled)})
        old = {loop.var for loop in loops_in((root,))}
        self.settled |= {loop.var for loop in loops_in((*copies, *new)) if loop.var not in old}
        self.design = self._at(root).replaced_by(*copies, *new)

    def _shares_loads(self, model: Model, rows: For, inner: For, across: For) -> bool:
        """Whether several iterations of `rows` can run together, and would load the same vectors."""
        used = (symbols_in(*x.index) for x in _accesses(inner.body))
        if not any(across.var in symbols and rows.var not in symbols for symbols in used):
            return False
        try:
            require_one_shape(self.design, rows)
        except ScheduleError:
            return False
        return typical_trips(rows) >= _ROWS and not any(carried(model, rows))

    def _is_free(self, loop: For) -> bool:
        """Whether its iterations can run in any order. None may fault: only the caller can report that."""
        return _is_regular(loop) and not any(carried(Model.of(self.design, self.top, loop), loop))

    def _share_out(self, block: Block) -> Block:
        """Marks the outermost loops that are worth threads."""

        def mark(stmt: Stmt) -> Stmt:
            if work_of(self.design, (stmt,)) < _LEAST_THREADED:
                return stmt
            if (
                isinstance(stmt, For)
                and loops_in(stmt.body)
                and typical_trips(stmt) > 1
                and unless_too_hard(partial(self._is_free, stmt), False)
            ):
                worth = work_of(self.design, (stmt,)) * 2 // _LEAST_THREADED
                return replace(stmt, units=min(self.processor.threads, worth, typical_trips(stmt)))
            return with_blocks(stmt, self._share_out)

        return tuple(map(mark, block))

    def _outlined(self, stmt: Stmt) -> Stmt:
        """The body of a marked loop becomes a function, which keeps its locals on its thread's stack."""
        if not isinstance(stmt, For) or stmt.units == 1:
            return stmt
        locals_ = sum(buffer.size * item_bytes(buffer.dtype) for buffer in declared_in(stmt.body))
        if locals_ > STACK_BUDGET or work_of(self.design, (stmt,)) < _LEAST_THREADED // 2:
            return replace(stmt, units=1)
        (process,) = processes(self.design, [], stmt.body, stmt.span, leading_views=True)
        function = replace(
            process.function, name=unused_name(f"{self.top.name}_share", self.design.functions)
        )
        self.design = self.design.with_functions(function)
        return replace(stmt, body=(Call(function.name, process.instances[()], span=stmt.span),))


def _unrolled(stmt: Stmt) -> Stmt | Block:
    """Writes out the rows of a tile, so that LLVM keeps each in registers."""
    if isinstance(stmt, For) and stmt.unroll == 0 and any(loop.unroll == 0 for loop in loops_in(stmt.body)):
        rows = range(stmt.start.lo, stmt.stop.lo)
        return tuple(new for row in rows for new in substituted(stmt.body, {stmt.var: as_expr(row)}))
    return stmt
