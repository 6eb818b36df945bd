"""Chooses the loops that threads share, and gives the body of each a function."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from allo_like.analysis.dependences import carried
from allo_like.analysis.effort import unless_too_hard
from allo_like.analysis.model import Model
from allo_like.ir.names import unused_name
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Stmt
from allo_like.ir.substitute import redirected
from allo_like.ir.symbols import Lifetime
from allo_like.ir.visit import declared_in, loops_in, transform, with_blocks
from allo_like.lowering.grids import processes
from allo_like.lowering.replication import dealt_out
from allo_like.mlir.functions import STACK_BUDGET
from allo_like.mlir.types import bytes_of
from allo_like.schedule.loops.perfect import expanded
from hls_backends.cpu.nests import only_computes
from hls_backends.cpu.work import usual_trips, work_of

#: Of a nest that threads share: starting them takes as long as about a tenth of this.
_LEAST_THREADED = 30_000_000


def shared_out(design: Design, threads: int) -> Design:
    """Marks the outermost loops that are worth threads. None may fault: only the caller can report that."""

    def is_free(loop: For) -> bool:
        return not any(carried(Model.of(design, design.top, loop), loop))

    def mark(stmt: Stmt) -> Stmt:
        if (work := work_of(design, (stmt,))) < _LEAST_THREADED:
            return stmt
        if isinstance(stmt, For) and loops_in(stmt.body) and only_computes(stmt):
            units = min(threads, 2 * work // _LEAST_THREADED, usual_trips(stmt))
            if units > 1 and unless_too_hard(partial(is_free, stmt), False):
                return replace(stmt, units=units)
        return with_blocks(stmt, lambda block: tuple(map(mark, block)))

    return design.with_functions(replace(design.top, body=tuple(map(mark, design.top.body))))


def outlined(design: Design) -> Design:
    """The body of each marked loop becomes a function, which keeps its locals on its thread's stack."""

    def outline(stmt: Stmt) -> Stmt | Block:
        nonlocal design
        if not isinstance(stmt, For) or stmt.units == 1:
            return stmt
        if work_of(design, (stmt,)) < _LEAST_THREADED // 2:
            return replace(stmt, units=1)
        *setup, loop = _with_small_locals(stmt)
        assert isinstance(loop, For)
        (process,) = processes(design, [], loop.body, loop.span, leading_views=True)
        function = replace(process.function, name=unused_name(f"{design.top_name}_share", design.functions))
        design = design.with_functions(function)
        return (*setup, replace(loop, body=(Call(function.name, process.instances[()], span=loop.span),)))

    body = transform(design.top.body, outline)
    return design.with_functions(replace(design.top, body=body))


def _with_small_locals(loop: For) -> Block:
    """Only the caller may use the heap. It holds a copy of larger locals for each thread's fixed share."""
    arrays = [b for b in declared_in(loop.body) if b.shape and b.lifetime is Lifetime.LOCAL]
    if sum(map(bytes_of, arrays)) <= STACK_BUDGET:
        return (loop,)
    body = transform(loop.body, lambda s: () if isinstance(s, Declare) and s.buffer in arrays else s)
    *setup, shares = dealt_out(replace(loop, body=body), loop.units)
    assert isinstance(shares, For)
    copies = {array: expanded(array, [shares]) for array in arrays}
    declarations = (Declare(view.buffer, span=loop.span) for view in copies.values())
    body = redirected(shares.body, copies)
    return (*setup, *declarations, replace(shares, body=body, spatial=False, units=loop.units))
