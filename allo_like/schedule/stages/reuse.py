"""`reuse_at`: a window that slides along a loop, so that each element is read once.

The loop is stretched to one iteration for each element along the sliding dimension. Each iteration shifts
the window and loads one new slice; those that complete a window also run the old body.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from allo_like.analysis.accesses import Access, facts_at
from allo_like.analysis.bounds import strays
from allo_like.analysis.model import Model
from allo_like.analysis.trips import MOST_COPIES, most_trips, trips
from allo_like.errors import ScheduleError
from allo_like.ir.build import all_of, as_expr, constant, counter, exact, loop_nest, select
from allo_like.ir.expr import Expr, Load, Var
from allo_like.ir.linear import Linear, is_affine, linear
from allo_like.ir.names import unused_name
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Declare, Design, For, Stmt, Store
from allo_like.ir.substitute import load_or_zero, substituted
from allo_like.ir.symbols import UNBOUNDED, Banking, Buffer, Partition, Stream, Symbol
from allo_like.ir.visit import (
    block_around,
    declared_in,
    loops_in,
    path_to,
    symbols_in,
    transform_exprs,
)
from allo_like.lowering.layouts import bank_ranges
from allo_like.schedule.handles import Cursor, buffers_of
from allo_like.schedule.loops.basic import guard_innermost, with_directives
from allo_like.schedule.memory.buffering import (
    Region,
    Window,
    buffered,
    holder,
    inline_users,
    window_of,
    with_first_value,
)
from allo_like.schedule.stages.fusion import compute_at

#: The `origin` of the loops that shift a window.
_SHIFTING = "reuse_at"


@dataclass(frozen=True)
class _Slide:
    """Subscripts `stride * loop + base + (something that stays within a window)` in dimension `dim`."""

    dim: int
    stride: int
    base: Linear


def reuse_at(at: Cursor, buffer: Buffer) -> tuple[Design, str]:
    if isinstance(buffer, Stream):
        cause = f"cannot reuse {buffer.name} along {at.loop.var.name}: it is a FIFO"
        raise ScheduleError(cause, at.loop.span, remedy="apply reuse_at before `to` streams the array")
    if most_trips(at.loop) == 1:
        # The window has nowhere to slide to, so it is a plain copy.
        return buffered(Region.body_of(at), buffer, "cache_read")
    loop = replace(at.loop, body=inline_users(at.design, at.loop.body, buffer))
    model = Model(at.design, (loop,), facts_at(at.function.body, at.loop))
    slide, reads = _sliding_reads(model, loop, buffer)
    offsets = [_offset(read, loop, slide) for read in reads]
    lowest = min(offset.lo for offset in offsets)
    span = max(offset.hi for offset in offsets) - lowest + 1
    windows = [window_of(model, reads, dim) for dim in range(len(buffer.shape))]
    if span > MOST_COPIES or any(w.size >= UNBOUNDED for d, w in enumerate(windows) if d != slide.dim):
        raise _refusal(loop, buffer, "the window has no small, constant size")
    first = linear(loop.start) * slide.stride + slide.base + lowest
    windows[slide.dim] = Window(first, span, loop.var.name)
    kept = [dim for dim, window in enumerate(windows) if window.size > 1 or dim == slide.dim]
    around = [stmt for stmt in path_to(at.function.body, at.loop) if isinstance(stmt, For)]
    name = unused_name(
        f"{around[0].label}_reuse_{len(around) - 1}", (b.name for b in buffers_of(at.function))
    )
    # A shift moves a whole slice at once, so each place along a sliding dimension is a bank of its own.
    parallel = [dim for dim in kept if dim == slide.dim or _is_spread(buffer, dim)]
    banking = tuple(Banking(kept.index(dim), Partition.Complete, windows[dim].size) for dim in parallel)
    window = replace(holder(name, buffer, [windows[dim] for dim in kept]), banking=banking)

    values: dict[Expr, Expr] = {}
    for read, offset in zip(reads, offsets, strict=True):
        index = tuple(e for e in read.index if e)
        local = [offset - lowest if d == slide.dim else linear(index[d]) - windows[d].origin for d in kept]
        values[Load(buffer, index)] = Load(
            window, tuple(form.expr(read.span) for form in local), span=read.span
        )
    zero, stop = as_expr(0), ((trips(loop) - 1) * slide.stride + span).expr()
    var = counter(loop.var.name, zero, stop, loop.var.span)
    behind = linear(Var(var)) - (span - 1)
    old = (linear(loop.start) + behind // slide.stride).expr(loop.span)
    work = substituted(transform_exprs(loop.body, lambda expr: values.get(expr, expr)), {loop.var: old})
    due = all_of([exact(Op.GE, Var(var), span - 1), exact(Op.EQ, (behind % slide.stride).expr(), 0)])
    body = (
        *_shift(buffer, window, windows, kept, slide.dim, var),
        *guard_innermost(due, work, loop, reductions=False),
    )
    design = at.replaced_by(
        Declare(window, span=loop.span), replace(loop, var=var, start=zero, stop=stop, body=body)
    )
    design = with_first_value(design, design.functions[at.function.name], buffer)
    return _with_shifts_merged(design, at.function.name, var), name


def _is_spread(buffer: Buffer, dim: int) -> bool:
    return len(bank_ranges(buffer, dim)[0]) == 1


def _refusal(loop: For, buffer: Buffer, reason: str, *accesses: Access) -> ScheduleError:
    return ScheduleError(
        f"cannot reuse {buffer.name} along {loop.var.name}: {reason}",
        [access.span for access in accesses] or loop.span,
        remedy=f"reuse_at needs an input that is read as {buffer.name}[stride * {loop.var.name} + offset]",
    )


def _sliding_reads(model: Model, loop: For, buffer: Buffer) -> tuple[_Slide, list[Access]]:
    """The largest group of reads that slide together. Any others go on reading the array."""
    accesses = model.of_buffer(buffer)
    if writes := [access for access in accesses if access.writes]:
        raise _refusal(loop, buffer, "the loop writes it, so the window would go stale", writes[0])
    if buffer in declared_in([loop]) or loop.spatial or not all(map(model.is_fixed, (loop.start, loop.stop))):
        raise _refusal(loop, buffer, "the loop is unfolded, or its bounds change, or it declares the array")
    groups: dict[_Slide, list[Access]] = defaultdict(list)
    strayed = {access.index for access in accesses if any(strays(model, access))}
    for read in accesses:
        moving = [dim for dim, e in enumerate(read.index) if e and loop.var in symbols_in(e)]
        if (
            len(moving) == 1
            and read.index not in strayed
            and is_affine(subscript := read.index[moving[0]] or loop.start)
        ):
            terms = dict(linear(subscript).terms)
            stride = terms.pop(Var(loop.var), 0)
            if stride > 0 and loop.var not in symbols_in(*terms):
                base = Linear({atom: c for atom, c in terms.items() if model.is_fixed(atom)})
                groups[_Slide(moving[0], stride, base)].append(read)
    if not groups:
        raise _refusal(
            loop, buffer, "no read of it slides forward, within bounds, in one dimension", *accesses[:1]
        )
    return max(groups.items(), key=lambda group: len(group[1]))


def _offset(read: Access, loop: For, slide: _Slide) -> Linear:
    subscript = read.index[slide.dim]
    assert subscript
    return linear(subscript) - linear(Var(loop.var)) * slide.stride - slide.base


def _shift(
    source: Buffer, window: Buffer, windows: list[Window], kept: list[int], dim: int, var: Symbol
) -> Block:
    """Moves the window on by one. A place that nothing has reached yet holds zero."""
    others = sorted((d for d in kept if d != dim), key=lambda d: _is_spread(source, d))
    size, span = windows[dim].size, var.span

    def column(point: tuple[Expr, ...]) -> Block:
        chosen = dict(zip(others, point, strict=True))

        def place(position: int) -> tuple[Expr, ...]:
            return tuple(chosen.get(d, as_expr(position)) for d in kept)

        steps = {**{d: linear(e) for d, e in chosen.items()}, dim: linear(Var(var))}
        index = tuple((w.origin + steps.get(d, 0)).expr(span) for d, w in enumerate(windows))
        newer = [
            select(
                exact(Op.GE, Var(var), size - position),
                Load(window, place(position), span=span),
                constant(0, window.dtype),
            )
            for position in range(1, size)
        ]
        newer.append(load_or_zero(source, index, span))
        return tuple(Store(window, place(position), value, span=span) for position, value in enumerate(newer))

    nest = loop_nest(
        [f"{windows[d].loop_name}_shift" for d in others], [windows[d].extent for d in others], column, span
    )
    directives = {
        loop.var: {"origin": _SHIFTING, "unroll": int(not _is_spread(source, d))}
        for loop, d in zip(loops_in(nest), others, strict=True)
    }
    return with_directives(nest, directives)


def _with_shifts_merged(design: Design, name: str, var: Symbol) -> Design:
    """Moves the shifts of the outer windows into this loop, so that one pass over a row does everything."""
    while True:
        function = design.functions[name]
        loop = next(loop for loop in loops_in(function.body) if loop.var is var)
        nest = next(
            s
            for s in reversed(path_to(function.body, loop))
            if _shift_before(function.body, s) or s in function.body
        )
        shift = _shift_before(function.body, nest)
        if shift is None:
            return design
        try:
            merged = compute_at(Cursor(design, function, shift), Cursor(design, function, loop))
        except ScheduleError:
            return design  # The shift stays a loop of its own, which is only slower.
        if _shifts_outside(merged, name, var) >= _shifts_outside(design, name, var):
            return design
        design = merged


def _shift_before(body: Block, stmt: Stmt) -> For | None:
    block = block_around(body, stmt)
    earlier = [other for other in block[: block.index(stmt)] if not isinstance(other, Declare)]
    return (
        earlier[-1] if earlier and isinstance(earlier[-1], For) and earlier[-1].origin == _SHIFTING else None
    )


def _shifts_outside(design: Design, name: str, var: Symbol) -> int:
    loops = loops_in(design.functions[name].body)
    inside = loops_in(loop for loop in loops if loop.var is var)
    return sum(loop.origin == _SHIFTING and loop not in inside for loop in loops)
