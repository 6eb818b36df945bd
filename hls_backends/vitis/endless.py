"""Makes one pipeline of an endless loop and the short loop in it, which would fill and drain at each turn."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from allo_like.analysis.trips import has_constant_bounds, most_trips
from allo_like.ir.build import cast, exact, guarded, select
from allo_like.ir.expr import Load
from allo_like.ir.ops import Op
from allo_like.ir.ports import is_endless, is_free_running, takes_an_item_a_turn
from allo_like.ir.scalars import holding
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Stmt, Store, While
from allo_like.ir.substitute import substituted
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import (
    all_expressions,
    buffers_in,
    declared_in,
    loaded_by,
    map_bodies,
    named_buffers,
    symbols_in,
    transform,
    walk,
)
from allo_like.lowering.layouts import bank_count

#: After more iterations than this, the gap costs little, and the tool knows more about a `for` loop.
_MOST_TRIPS = 256


def flatten_endless_loops(design: Design) -> Design:
    if not is_free_running(design):
        return design

    def flattened(stmt: Stmt, local: set[Buffer]) -> Stmt | Block:
        if not (isinstance(stmt, While) and is_endless(stmt)):
            return stmt
        match [inner for inner in stmt.body if isinstance(inner, For) and _streams((inner,))]:
            case [inner] if _is_short(inner) and _keeps_its_pace(stmt, inner, local):
                before, loop = _merged(stmt, inner)
                return (*before, loop) if takes_an_item_a_turn(design, loop) else stmt
        return stmt

    return map_bodies(design, lambda f: transform(f.body, partial(flattened, local=set(declared_in(f.body)))))


def _streams(block: Block) -> set[Buffer]:
    return {buffer for buffer in buffers_in(block) if isinstance(buffer, Stream)}


def _is_short(loop: For) -> bool:
    is_plain = loop.unroll == 1 and not loop.dataflow and (not loop.pipeline or loop.pipeline.ii == 1)
    return is_plain and has_constant_bounds(loop) and 1 < most_trips(loop) <= _MOST_TRIPS


def _keeps_its_pace(endless: While, inner: For, local: set[Buffer]) -> bool:
    """Every step has to be ready for the statements around the loop, so they may need no FIFO of the loop's,
    and no RAM. Nor may the loop write a RAM, since the tool could no longer tell its iterations apart."""
    around = tuple(stmt for stmt in endless.body if stmt is not inner)
    stored = (b for s in walk(inner.body) if isinstance(s, Store | Call) for b in named_buffers(s))
    arrays = {
        b for b in (*buffers_in(around), *stored) if not isinstance(b, Stream) and bank_count(b) < b.size
    }
    # The tool makes registers of a local array whose subscripts are all constants, once loops are unrolled.
    in_registers = local.difference(_subscripted_at_run_time(endless, inner))
    return arrays <= in_registers and _streams(around).isdisjoint(_streams(inner.body))


def _subscripted_at_run_time(endless: While, inner: For) -> Iterator[Buffer]:
    unrolled = {stmt.var for stmt in walk(endless.body) if isinstance(stmt, For) and stmt is not inner}
    for use in (*all_expressions(endless.body), *walk(endless.body)):
        if isinstance(use, Call):
            yield from named_buffers(use)
        elif isinstance(use, Load | Store) and (
            loaded_by(*use.index) or {*symbols_in(*use.index)} - unrolled
        ):
            yield use.buffer


def _merged(endless: While, inner: For) -> tuple[Block, While]:
    """The statements to run first, and a loop each of whose turns is one iteration of `inner`."""
    at, span, first, last = endless.body.index(inner), inner.span, inner.start.lo, inner.stop.lo - 1
    count = Buffer(inner.var.name, holding(first, last), (), span)
    is_first, is_last = (exact(Op.EQ, Load(count), end) for end in (first, last))
    start, following = cast(inner.start, count.dtype), cast(exact(Op.ADD, Load(count), 1), count.dtype)
    declarations = [stmt for stmt in endless.body[:at] if isinstance(stmt, Declare)]
    body = (
        *guarded(is_first, tuple(stmt for stmt in endless.body[:at] if stmt not in declarations), span),
        *substituted(inner.body, {inner.var: Load(count)}),
        *guarded(is_last, endless.body[at + 1 :], span),
        Store(count, (), select(is_last, start, following), span=span),
    )
    before = (*declarations, Declare(count, span=span), Store(count, (), start, span=span))
    return before, replace(endless, body=body)
