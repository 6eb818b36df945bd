"""The process that runs ahead of the kernel, and asks for the elements that one group will read."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from allo_like.analysis.trips import most_trips
from allo_like.ir.build import FALSE, TRUE, all_of, cast, exact, from_word, guarded, negation, to_word
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL, AlloType, holding, integer
from allo_like.ir.stmt import Block, For, Get, If, Put, Stmt, Store, View, While
from allo_like.ir.substitute import Substitution, substituted
from allo_like.ir.symbols import Stream
from allo_like.ir.visit import all_expressions, loaded_by, symbols_in
from hls_backends.rtl.axi.edits import Edits, scalar
from hls_backends.rtl.axi.foresight import Cue, Foresight
from hls_backends.rtl.axi.groups import Group, grid_around, ids_of
from hls_backends.rtl.axi.ports import concatenated, request

#: What the process does first in each iteration of a loop.
Prelude = Callable[[For], Block]
#: Makes the FIFO for cues of a type, with one for each point of a grid.
FifoMaker = Callable[[AlloType, Sequence[For]], Stream]


def asker(
    group: Group, requests: Stream, foresee: Foresight, prelude: Prelude, fifo: FifoMaker, edits: Edits
) -> Block:
    """The loops and branches around the group, with nothing in them but its requests.

    The kernel's part, if the group needs a cue, goes into `edits`.
    """
    span, path, cue = group.touches[0].access.span, (*group.around, group.stretch[0]), group.cue
    asked = (request(group.array, c.first, [group.wanted(lane) for lane in c.lanes]) for c in group.chunks)
    puts = tuple(Put(requests, ids_of(group.grid), word, span=span) for word in asked)
    body = guarded(all_of(group.condition), puts, span)
    if cue:
        body = _followed(path[cue.loop + 1 :], body, cue.foresee, prelude)
        body, path = _on_cue(path, cue, body, prelude, fifo, edits), path[: cue.blind + 1]
    return substituted(_followed(path, body, foresee, prelude), {})


def _followed(path: Sequence[Stmt], body: Block, foresee: Foresight, prelude: Prelude) -> Block:
    """`body` in the place of the last statement of `path`, within the others."""

    def ahead(expr: Expr) -> Expr:
        known = foresee(expr)
        assert known
        return known

    for outer, inner in reversed(list(itertools.pairwise(path))):
        if isinstance(outer, For):
            loop = For(
                outer.var, ahead(outer.start), ahead(outer.stop), (*prelude(outer), *body), span=outer.span
            )
            body = (replace(loop, spatial=outer.spatial and most_trips(outer) > 1),)
        else:
            assert isinstance(outer, If)
            condition = ahead(outer.condition)
            body = guarded(condition if inner in outer.then else negation(condition), body, outer.span)
    return body


def _on_cue(
    path: Sequence[Stmt], cue: Cue, body: Block, prelude: Prelude, fifo: FifoMaker, edits: Edits
) -> Block:
    """Runs the cue's loop around `body` for each cue. A cue whose lowest bit is 0 says that no more come."""
    loop, blind, grid = path[cue.loop], path[cue.blind], grid_around(path[: cue.blind])
    assert isinstance(loop, For)
    span, body = loop.span, (*prelude(loop), *body)
    used = list(all_expressions(body))
    counters = [
        x.var for x in path[cue.blind : cue.loop] if isinstance(x, For) and x.var in symbols_in(*used)
    ]
    values = dict.fromkeys([loop.start, loop.stop, *map(Var, counters), *map(Load, loaded_by(*used))])
    fields = {value: _narrowed(value) for value in values if not isinstance(value, Const)}
    word = concatenated(
        [to_word(field, integer(field.dtype.bits, False)) for field in (TRUE, *fields.values())]
    )
    stream, ids = fifo(word.dtype, grid), ids_of(grid)
    edits.enclose(loop, first=Put(stream, ids, word, span=span))

    steps: list[Stmt] = []
    held, low = scalar(stream.name, word.dtype, loop, steps), 1
    work: list[Stmt] = []
    copies: dict[Expr, Load] = {}
    for value, field in fields.items():
        copies[value] = Load(scalar("cued", field.dtype, loop, work))
        work.append(
            Store(copies[value].buffer, (), from_word(exact(Op.SHR, Load(held), low), field.dtype), span=span)
        )
        low += field.dtype.bits
    views = {buffer: View.of(copies[Load(buffer)].buffer) for buffer in loaded_by(*used)}
    body = Substitution({counter: copies[Var(counter)] for counter in counters}, views).block(body)
    work.append(
        For(loop.var, copies.get(loop.start, loop.start), copies.get(loop.stop, loop.stop), body, span=span)
    )
    steps.append(Get(stream, ids, held, span=span))
    if blind is loop:
        return (*steps, *work)
    edits.enclose(blind, last=Put(stream, ids, to_word(FALSE, word.dtype), span=span))
    goes_on = cast(exact(Op.AND, Load(held), 1), BOOL)
    return (*steps, While(goes_on, (*work, Get(stream, ids, held, span=span)), span=span))


def _narrowed(value: Expr) -> Expr:
    """A scalar keeps its type, so that a copy can stand for it."""
    return value if isinstance(value, Load) else cast(value, holding(value.lo, value.hi))
