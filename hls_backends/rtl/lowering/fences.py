"""Keeps the order of array and FIFO accesses in kernels that hand an array's elements to each other.

The rest of the back end moves a load or a store freely past a put or a get. That is wrong where the item
tells another kernel that it is its turn, so there each put and get becomes a step of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from allo_like.analysis.effects import Effects
from allo_like.analysis.model import Model
from allo_like.ir.build import once
from allo_like.ir.stmt import Block, Call, Design, Get, Pipeline, Put, Stmt, View
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import transform, walk


def needing_fences(design: Design) -> set[str]:
    """The functions that may use an element that another kernel of their region writes, or the reverse."""
    effects = Effects(design)
    pending = [
        call.callee
        for function in design.functions.values()
        if function.concurrent
        for buffer, calls in _shared(design, effects, function.body)
        for call in _meeting(design, buffer, calls)
    ]
    for name in pending:
        pending += {stmt.callee for stmt in walk(design.functions[name].body) if isinstance(stmt, Call)}
    return set(pending)


def fenced(block: Block, wanted: Callable[[Stream], bool] = lambda _: True) -> Block:
    """Nothing moves into or past a loop that is not pipelined."""

    def alone(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Put | Get) or not wanted(stmt.stream):
            return stmt
        return replace(once("fence", (stmt,), stmt.span), label="", pipeline=Pipeline(0))

    return transform(block, alone)


def _shared(design: Design, effects: Effects, region: Block) -> Iterator[tuple[Buffer, list[Call]]]:
    """The arrays that are written, each with its users, unless those have separate parts."""
    users: dict[Buffer, list[tuple[Call, View]]] = defaultdict(list)
    written: set[Buffer] = set()
    for call in (stmt for stmt in region if isinstance(stmt, Call)):
        for param, view in design.functions[call.callee].views(call).items():
            if not isinstance(param, Stream):
                users[view.buffer].append((call, view))
                written.update([view.buffer] if param in effects.of_function(call.callee)[1] else [])
    for buffer, uses in users.items():
        fixed = [dim for dim in range(len(buffer.shape)) if all(view.index[dim] for _, view in uses)]
        parts: dict[object, dict[Call, None]] = defaultdict(dict)
        for call, view in uses if buffer in written else ():
            parts[tuple(e.lo for dim in fixed if (e := view.index[dim]))][call] = None
        yield from ((buffer, list(calls)) for calls in parts.values() if len(calls) > 1)


def _meeting(design: Design, buffer: Buffer, calls: Sequence[Call]) -> set[Call]:
    """The calls that touch an element which two of them touch, and one writes."""
    model = Model(design, tuple(calls))
    nothing = model.union((), buffer).range()
    touched, written = dict.fromkeys(calls, nothing), nothing
    for access in model.of_buffer(buffer):
        assert isinstance(access.site.stage, Call)
        elements = model.touched(access).range()
        touched[access.site.stage] = touched[access.site.stage].union(elements).coalesce()
        written = written.union(elements) if access.writes else written
    seen = twice = nothing
    for elements in touched.values():
        twice, seen = twice.union(seen.intersect(elements)), seen.union(elements)
    handed = twice.intersect(written)
    return {call for call, elements in touched.items() if not elements.is_disjoint(handed)}
