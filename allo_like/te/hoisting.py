"""Gives a reduction's first values a nest of their own, before its outermost reduction loop, as TVM does.

`reorder` leaves them under a guard in the innermost body. There they take a second write port, and keep the
nest from matching an intrinsic that only accumulates.
"""

from __future__ import annotations

from dataclasses import replace

from allo_like.ir.build import guarded
from allo_like.ir.names import unused_name
from allo_like.ir.stmt import Block, Design, For, If, Stmt, Store
from allo_like.ir.substitute import substituted
from allo_like.ir.visit import buffers_in, declared_in, loops_in, transform, walk
from allo_like.schedule.handles import Cursor
from allo_like.te.lowering import Band, renamed


def hoist_first_values(band: Band, at: Cursor) -> Design:
    """`at` is the outermost reduction loop. Every element has to start at its first iteration."""
    names = {target.name for target in band.targets}
    # Primitives copy statements and buffers, but keep spans: an update has its reducer's.
    first: set[Stmt] = {
        stmt
        for stmt in walk(at.loop.body)
        if isinstance(stmt, Store) and stmt.buffer.name in names and stmt.span is band.span
    }
    if not first or not set(buffers_in(first)).isdisjoint(declared_in([at.loop])):
        return at.design

    def starting(stmt: Stmt) -> Stmt | Block:
        if isinstance(stmt, For) and stmt.reduction:
            return substituted(stmt.body, {stmt.var: stmt.start})
        return _unless_empty(stmt) if isinstance(stmt, For | If) or stmt in first else ()

    taken = [loop.var.name for loop in loops_in(at.function.body)]
    nest = transform((at.loop,), starting)
    nest = renamed(nest, {x.var.name: unused_name(f"{x.var.name}_init", taken) for x in loops_in(nest)})
    nest = tuple(replace(s, label=f"{band.name}_init") if isinstance(s, For) else s for s in nest)
    rest = transform((at.loop,), lambda stmt: () if stmt in first else _unless_empty(stmt))
    return at.replaced_by(*nest, *rest)


def _unless_empty(stmt: Stmt) -> Block:
    if isinstance(stmt, If):
        return guarded(stmt.condition, stmt.then, stmt.span, stmt.otherwise)
    return () if isinstance(stmt, For) and not stmt.body else (stmt,)
