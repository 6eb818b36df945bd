"""Lets independent float sums take turns at one adder, so that none waits for its own last term.

Each sum keeps its order, so no result changes.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from allo_like.analysis.trips import most_trips
from allo_like.analysis.updates import update_operator
from allo_like.errors import ScheduleError
from allo_like.ir.scalars import Float
from allo_like.ir.stmt import Design, For, Store, While
from allo_like.ir.symbols import Symbol
from allo_like.ir.visit import declared_in, loops_in, symbols_in, walk
from allo_like.schedule.handles import Cursor
from allo_like.schedule.loops.basic import with_directives

#: With fewer sums there is little to gain, and more would need too large a RAM for their totals.
_USEFUL_SUMS = range(4, 1 << 14)


def interleave_sums(design: Design) -> Design:
    """The design has no calls."""
    for var in [loop.var for loop in loops_in(design.top.body) if _holds_one_sum(loop)]:
        with suppress(ScheduleError):
            design = _interchanged(design, var)
    return design


def _is_plain(loop: For) -> bool:
    return loop.unroll == 1 and loop.units == 1 and not loop.spatial and not loop.dataflow


def _holds_one_sum(outer: For) -> bool:
    inside = [stmt for stmt in walk(outer.body) if isinstance(stmt, For | While)]
    if len(inside) != 1 or not isinstance(inner := inside[0], For) or most_trips(outer) not in _USEFUL_SUMS:
        return False
    asked = inner.pipeline and inner.pipeline.ii != 1
    if outer.pipeline or asked or not (_is_plain(outer) and _is_plain(inner)) or most_trips(inner) < 2:
        return False
    own = set(declared_in(inner.body))
    return any(
        isinstance(stmt.buffer.dtype, Float)
        and update_operator(stmt)
        and inner.var not in symbols_in(*stmt.index)
        for stmt in walk(inner.body)
        if isinstance(stmt, Store) and stmt.buffer not in own
    )


def _interchanged(design: Design, var: Symbol) -> Design:
    from allo_like.analysis.dependences import carried
    from allo_like.analysis.model import Model
    from allo_like.schedule.loops.reorder import reorder

    outer = next(loop for loop in loops_in(design.top.body) if loop.var is var)
    (inner,) = loops_in(outer.body)
    if any(carried(Model.of(design, design.top, outer), outer)):
        return design
    design = reorder([Cursor(design, design.top, loop) for loop in (inner, outer)])
    body = with_directives(design.top.body, {inner.var: {"pipeline": None}})
    return design.with_functions(replace(design.top, body=body))
