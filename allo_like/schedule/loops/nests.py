"""`fuse` and `fission`: fewer loops around the same statements, or more."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from allo_like.analysis.dependences import require_commuting
from allo_like.analysis.model import Model
from allo_like.analysis.trips import constant_trips, trips
from allo_like.errors import ScheduleError
from allo_like.ir.build import all_of, as_expr, counter, exact, guarded
from allo_like.ir.expr import Var
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Declare, Design, For, Stmt, View
from allo_like.ir.substitute import Substitution, captured_bounds, redirected, substituted
from allo_like.ir.symbols import UNBOUNDED, Buffer, Stream, Symbol
from allo_like.ir.visit import buffers_in, path_to
from allo_like.schedule.handles import Cursor, whole_number
from allo_like.schedule.loops.perfect import PerfectNest, expanded


def fuse(cursors: Sequence[Cursor]) -> tuple[Design, Symbol]:
    at, loops = cursors[0], [cursor.loop for cursor in cursors]
    path = path_to((at.loop,), loops[-1])
    if len(loops) < 2 or [stmt for stmt in path if isinstance(stmt, For)] != loops:
        raise ScheduleError(
            "fuse takes two or more consecutive loops of one nest, outermost first",
            [loop.span for loop in loops],
        )
    if len({loop.spatial for loop in loops}) > 1 and any(
        isinstance(x, Stream) for x in buffers_in([at.loop])
    ):
        raise ScheduleError(
            "cannot fuse a spatial loop with a sequential one around FIFOs: "
            "its instances would take turns, and could deadlock",
            [loop.span for loop in loops],
            remedy="fuse only the spatial loops, or only the sequential ones",
        )
    nest = PerfectNest(at, path)
    # A loop whose length varies gets its greatest length, and a guard.
    sizes = [max(trips(loop).hi, 1) for loop in loops[1:]]
    if math.prod(sizes) > UNBOUNDED:
        raise ScheduleError("cannot fuse: the inner loops need a constant limit", [x.span for x in loops[1:]])
    zero, stop = as_expr(0), (trips(at.loop) * math.prod(sizes)).expr()
    var = counter("_".join([*(loop.var.name for loop in loops), "fused"]), zero, stop, at.loop.var.span)
    substitution, guards = Substitution(), []
    for depth, loop in enumerate(loops):
        offset = linear(Var(var)) // math.prod(sizes[depth:])
        if depth:
            offset %= sizes[depth - 1]
        if depth and constant_trips(loop) != sizes[depth - 1]:
            guards.append(exact(Op.LT, offset.expr(), substitution.expr(trips(loop).expr()), span=loop.span))
        substitution.values[loop.var] = (linear(substitution.expr(loop.start)) + offset).expr(loop.span)
    fused = replace(
        loops[-1],
        var=var,
        start=zero,
        stop=stop,
        body=guarded(all_of(guards), substitution.block(nest.body), at.loop.span),
        label=at.loop.label,
        pragmas=tuple(mark for loop in loops for mark in loop.pragmas),
        reduction=all(loop.reduction for loop in loops),
        spatial=all(loop.spatial for loop in loops),
        unroll=loops[-1].unroll or (sizes[-1] if at.loop.unroll else 0),
    )
    return at.replaced_by(*nest.declarations, fused), var


def fission(at: Cursor, position: int | None) -> tuple[Design, list[Symbol]]:
    loop = at.loop
    work = [stmt for stmt in loop.body if not isinstance(stmt, Declare)]
    cuts = list(range(1, len(work))) if position is None else [whole_number(position, "at", 1)]
    if not cuts or cuts[-1] >= len(work):
        raise ScheduleError(
            f"cannot cut the body of {loop.var.name}: it has {len(work)} statement{'s' * (len(work) != 1)}",
            loop.span,
            remedy="`at` counts statements from 0, and cuts before that one",
        )
    parts = [tuple(work[first:last]) for first, last in itertools.pairwise([0, *cuts, len(work)])]
    part_of = {stmt: number for number, part in enumerate(parts) for stmt in part}
    model = Model.of(at.design, at.function, loop)
    reassociates = require_commuting(
        model,
        model.pairs("s0 = t0 and s1 < t1"),
        f"cannot cut the body of {loop.var.name}: an earlier part needs what a later one did before",
        "keep the two statements in one loop",
        lambda a, b: (
            len(a.site.path) > 1 < len(b.site.path) and part_of[a.site.path[1]] > part_of[b.site.path[1]]
        ),
    )
    setup: list[Stmt] = []
    start, stop = captured_bounds(loop, setup)
    views: dict[Buffer, View] = {}
    for declaration in (stmt for stmt in loop.body if isinstance(stmt, Declare)):
        users = [number for number, part in enumerate(parts) if declaration.buffer in buffers_in(part)]
        if len(users) == 1:
            parts[users[0]] = (declaration, *parts[users[0]])
        elif users:
            views[declaration.buffer] = expanded(declaration.buffer, [loop])
            setup.append(replace(declaration, buffer=views[declaration.buffer].buffer))
    copies = []
    for number, part in enumerate(parts):
        label = f"{loop.label}_{number}" if number and loop.label else loop.label
        whole = replace(loop, start=start, stop=stop, body=redirected(part, views), label=label)
        copies += [stmt for stmt in substituted((whole,), {}) if isinstance(stmt, For)]
    design = at.replaced_by(*setup, *copies)
    return replace(design, reassociated=design.reassociated or reassociates), [copy.var for copy in copies]
