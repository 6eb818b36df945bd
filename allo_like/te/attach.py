"""TVM's `compute_at`: each iteration of a loop computes the box of a tensor that it reads.

A stage has no effects and each element has one value, so boxes may overlap and no dependence can object.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from allo_like.analysis.accesses import facts_at, within
from allo_like.analysis.model import Model
from allo_like.errors import ScheduleError
from allo_like.ir import build
from allo_like.ir.build import nested
from allo_like.ir.expr import Expr, Load, Var
from allo_like.ir.linear import linear
from allo_like.ir.names import unused_name
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Declare, Design, For, Stmt, View
from allo_like.ir.substitute import Mapped, Substitution, redirected
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import all_expressions, loops_in, replaced
from allo_like.schedule.handles import Cursor, with_body
from allo_like.schedule.memory.buffering import Window, window_of
from allo_like.te.lowering import Band, renamed


def attach(band: Band, at: Cursor) -> tuple[Design, dict[str, str]]:
    """Moves the band, which is still as it was lowered. Returns the new name of each of its loops too."""
    windows = _footprint(band, at)

    def local(index: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple((linear(e) - w.origin).expr(e.span) for e, w in zip(index, windows, strict=True))

    boxes = [_shrunk(target, windows) for target in band.targets]
    views: dict[Buffer, View | Mapped] = {
        t: Mapped(box, local) for t, box in zip(band.targets, boxes, strict=True)
    }
    # The band becomes part of another, whose loops have to keep their names.
    taken = [loop.var.name for loop in loops_in(at.function.body)]
    names = {name: unused_name(f"{band.name}_{name}", taken) for name in band.loops.values()}
    work = _over_box(tuple(stmt for stmt in band.block if not isinstance(stmt, Declare)), band, windows)
    body = (
        *(Declare(box, span=box.span) for box in boxes),
        *redirected((*renamed(work, names), *at.loop.body), views),
    )
    changes: dict[Stmt, Block] = {**dict.fromkeys(band.block, ()), at.loop: (replace(at.loop, body=body),)}
    return with_body(at.design, at.function, replaced(at.function.body, changes)), names


def _reads(block: Iterable[Stmt], band: Band) -> list[Load]:
    return [e for e in all_expressions(block) if isinstance(e, Load) and e.buffer in band.targets]


def _footprint(band: Band, at: Cursor) -> list[Window]:
    loop, function = at.loop, at.function
    cause = f"cannot compute {band.name} at {loop.var.name}"
    rest = replaced(function.body, {**dict.fromkeys(band.block, ()), loop: (replace(loop, body=()),)})
    if outside := _reads(rest, band):
        raise ScheduleError(
            f"{cause}: it is also read outside that loop",
            outside[0].span,
            remedy="compute it at a loop around all of its readers, or at the root",
        )
    model = Model(at.design, loop.body, (*facts_at(function.body, loop), *within(loop)))
    accesses = [access for target in band.targets for access in model.of_buffer(target)]
    if not accesses:
        raise ScheduleError(f"{cause}: nothing in that loop reads it", remedy="leave it at the root")
    return [window_of(model, accesses, dim) for dim in range(len(band.targets[0].shape))]


def _shrunk(buffer: Buffer, windows: list[Window]) -> Buffer:
    dynamic = tuple((dim, size) for dim, size in buffer.dynamic if windows[dim].size == buffer.shape[dim])
    return replace(buffer, shape=tuple(window.size for window in windows), dynamic=dynamic)


def _over_box(body: Block, band: Band, windows: list[Window]) -> Block:
    """The nest with its outer loops over the windows, skipping what lies beyond the tensor's edges."""
    copy, loops, inside = Substitution(), [], []
    for window, extent in zip(windows, band.targets[0].shape, strict=True):
        (loop,) = body
        assert isinstance(loop, For)
        stop = loop.stop if window.size == extent else build.as_expr(window.size)
        counter = build.counter(loop.var.name, loop.start, stop, loop.var.span)
        copy.values[loop.var] = position = (window.origin + linear(Var(counter))).expr(loop.span)
        if window.origin.terms or window.size < extent:
            inside += [build.exact(Op.GE, position, 0), build.exact(Op.LT, position, loop.stop)]
        loops.append(replace(loop, var=counter, stop=stop))
        body = loop.body
    return nested(loops, build.guarded(build.all_of(inside), copy.block(body), band.targets[0].span))
