"""`buffer_at`: a local copy of the part of an array that one iteration touches."""

from __future__ import annotations

from dataclasses import dataclass, replace

import islpy as isl

from allo_like.analysis.accesses import Access, facts_at, within
from allo_like.analysis.bounds import strays
from allo_like.analysis.generate import scan
from allo_like.analysis.model import Model
from allo_like.errors import ScheduleError
from allo_like.ir.expr import Expr, Load
from allo_like.ir.linear import Linear, is_affine, linear
from allo_like.ir.names import unused_name
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Pipeline, Stmt, Store, View
from allo_like.ir.substitute import Mapped, inline_calls, redirected
from allo_like.ir.symbols import UNBOUNDED, Buffer, Stream
from allo_like.ir.visit import declared_in, loops_in, named_buffers, symbols_in, transform
from allo_like.schedule.handles import Cursor, buffers_of


@dataclass(frozen=True)
class Window:
    """The subscripts `origin` up to `origin + size` of one dimension."""

    origin: Linear
    size: int
    #: The inner loop that moves along the dimension, which the copying loops are named after.
    loop_name: str


def inline_users(design: Design, block: Block, buffer: Buffer) -> Block:
    def takes_it(call: Call) -> bool:
        return buffer in named_buffers(call)

    return inline_calls(design, block, takes_it)


def buffer_at(at: Cursor, buffer: Buffer) -> tuple[Design, str]:
    """Returns the design and the copy's name."""
    loop = at.loop
    body = inline_users(at.design, loop.body, buffer)
    model = Model(at.design, body, (*facts_at(at.function.body, loop), *within(loop)))
    accesses = model.of_buffer(buffer)
    if not accesses or isinstance(buffer, Stream) or buffer in declared_in(body):
        reason = (
            "the loop does not use it" if not accesses else "it is a FIFO, or is declared inside the loop"
        )
        raise ScheduleError(f"cannot buffer {buffer.name} at {loop.var.name}: {reason}", loop.span)
    windows = [window_of(model, accesses, dim) for dim in range(len(buffer.shape))]
    # A dimension of one element is dropped, unless the copy has to catch a stray subscript in it.
    checked = {dim for access in accesses for dim, _, _ in strays(model, access)}
    kept = [dim for dim, window in enumerate(windows) if window.size > 1 or dim in checked]
    if any(windows[dim].size >= UNBOUNDED for dim in kept):
        raise ScheduleError(
            f"cannot buffer {buffer.name}: the part that is used has no constant size", loop.span
        )
    name = unused_name(f"{buffer.name}_buf", (other.name for other in buffers_of(at.function)))
    copy = Buffer(name, buffer.dtype, tuple(windows[dim].size for dim in kept), buffer.span)

    def local(index: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple((linear(index[dim]) - windows[dim].origin).expr(index[dim].span) for dim in kept)

    taken = [inner.var.name for inner in loops_in([loop])]

    def copying(elements: isl.Set, inward: bool) -> Block:
        def move(index: tuple[Expr, ...]) -> Block:
            near, far = Load(copy, local(index), span=loop.span), Load(buffer, index, span=accesses[0].span)
            target, source = (near, far) if inward else (far, near)
            return (Store(target.buffer, target.index, source, span=accesses[0].span),)

        names = []
        for window in windows:
            names.append(unused_name(f"{window.loop_name}_{'init' if inward else 'back'}", taken))
            taken.append(names[-1])
        return transform(scan(model, elements, names, move, loop.span), _pipelined_if_innermost)

    loaded, stored = _traffic(model, accesses, buffer)
    inner = redirected(body, {buffer: Mapped(copy, local)})
    new_body = (Declare(copy, span=loop.span), *copying(loaded, True), *inner, *copying(stored, False))
    return at.replaced_by(replace(loop, body=new_body)), name


def _pipelined_if_innermost(stmt: Stmt) -> Stmt:
    return replace(stmt, pipeline=Pipeline()) if isinstance(stmt, For) and not loops_in(stmt.body) else stmt


def window_of(model: Model, accesses: list[Access], dim: int) -> Window:
    buffer = accesses[0].buffer
    subscripts = [access.index[dim] for access in accesses]
    moving = [
        loop.var.name
        for access, subscript in zip(accesses, subscripts, strict=True)
        for loop in access.site.loops
        if isinstance(loop, For) and subscript and loop.var in symbols_in(subscript)
    ]
    whole = Window(Linear({}), buffer.shape[dim], next(iter(moving), f"{buffer.name}{dim}"))
    forms = [linear(subscript) for subscript in subscripts if subscript and is_affine(subscript)]
    if len(forms) < len(subscripts) or any(d == dim for a in accesses for d, _, _ in strays(model, a)):
        return whole
    fixed = {Linear({atom: c for atom, c in form.terms.items() if model.is_fixed(atom)}) for form in forms}
    base = fixed.pop() if len(fixed) == 1 else Linear({})
    lo, hi = min((form - base).lo for form in forms), max((form - base).hi for form in forms)
    if not base.terms:
        lo, hi = max(lo, 0), min(hi, whole.size - 1)
    return replace(whole, origin=base + lo, size=max(hi - lo + 1, 1)) if hi - lo < whole.size else whole


def _traffic(model: Model, accesses: list[Access], buffer: Buffer) -> tuple[isl.Set, isl.Set]:
    """The elements to load first, and those to write back."""
    inside = model.elements(View.of(buffer))
    writes = [access for access in accesses if access.writes]
    stored = model.union(writes, buffer).range()
    # An element that may or may not be written has to go back with its old value.
    loaded = stored.subtract(model.union(filter(model.is_exact, writes), buffer).range())
    for read in (access for access in accesses if not access.writes):
        # An input is copied whatever the guards say, so that neighbouring iterations copy alike.
        unguarded = replace(read, site=replace(read.site, conditions=()))
        loaded = loaded.union(model.exposed(read if writes else unguarded).range())
    return loaded.intersect(inside), stored.intersect(inside)
