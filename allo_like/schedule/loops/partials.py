"""`rfactor`: a reduction takes turns among several partial results, which are joined afterwards."""

from __future__ import annotations

from dataclasses import replace

from allo_like.analysis.accesses import Access
from allo_like.analysis.bounds import strays
from allo_like.analysis.effects import surely_inside
from allo_like.analysis.model import Model
from allo_like.analysis.trips import most_trips
from allo_like.errors import ScheduleError
from allo_like.ir import build
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.linear import linear
from allo_like.ir.names import unused_name
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, Fixed, FixedType, Float
from allo_like.ir.stmt import Block, Declare, Design, Fill, For, Store, View
from allo_like.ir.substitute import Mapped, redirected
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import declared_in, loops_in, path_to, replaced
from allo_like.schedule.handles import Cursor, buffers_of, whole_number

#: More partial sums than a float adder and its RAM take cycles, at any usual clock.
_DEFAULT_PARTIALS = 16


def rfactor(at: Cursor, wanted: Buffer | None, factor: int | None) -> tuple[Design, str]:
    loop = at.loop
    totals = _totals(at, loop)
    if wanted:
        totals = {buffer: update for buffer, update in totals.items() if buffer is wanted}
    if not totals:
        raise ScheduleError(
            f"cannot rfactor {loop.var.name}: it is no reduction"
            + (f" into {wanted.name}" if wanted else ""),
            loop.span,
            remedy="the loop has to repeat `x += e` (or min, max) on one element, and not use it otherwise",
        )
    # The partial results last as long as the reduction, which may span the loops around.
    scope = loop
    for outer in reversed(path_to(at.function.body, loop)[:-1]):
        if (
            not isinstance(outer, For)
            or not outer.reduction
            or not totals.keys() <= _totals(at, outer).keys()
        ):
            break
        scope = outer
    several = scope is not loop or any(inner.reduction for inner in loops_in(loop.body))
    lanes = factor or (most_trips(loop) if several and most_trips(loop) <= 1024 else _DEFAULT_PARTIALS)
    lanes = max(1, min(whole_number(lanes, "the number of partial results", 1), most_trips(loop)))
    lane = ((linear(Var(loop.var)) - loop.start.lo) % lanes).expr(loop.span)
    before: Block = ()
    after: Block = ()
    views: dict[Buffer, View | Mapped] = {}
    names = [buffer.name for buffer in buffers_of(at.function)]
    for buffer, update in _totals(at, scope).items():
        if buffer in totals:
            names.append(unused_name(f"{buffer.name}_partial", names))
            partial, span = Buffer(names[-1], buffer.dtype, (lanes,), buffer.span), update.span
            if isinstance(buffer.dtype, Float) and not all(
                getattr(x, "reduction", 0) for x in update.site.loops
            ):
                raise ScheduleError(
                    f"cannot rfactor {loop.var.name}: the float sum {buffer.name} would round differently",
                    (span, loop.span),
                    remedy="write the loops of the sum with `allo.reduction` to permit that",
                )
            assert update.update
            before += (
                Declare(partial, span=span),
                Fill(View.of(partial), _neutral(update.update, buffer.dtype), span=span),
            )
            after += _join(update, partial)
            views[buffer] = Mapped(partial, lambda _: (lane,))
    design = replace(at, loop=scope).replaced_by(
        *before, *replaced((scope,), {loop: redirected((loop,), views)}), *after
    )
    reassociates = any(isinstance(buffer.dtype, Float) for buffer in totals)
    return replace(design, reassociated=design.reassociated or reassociates), names[-len(totals)]


def _totals(at: Cursor, loop: For) -> dict[Buffer, Access]:
    """The buffers of which the loop only updates one element, with one operator; and a store to each."""
    model = Model.of(at.design, at.function, loop)
    own = declared_in([loop])
    return {
        buffer: next(access for access in accesses if access.writes)
        for buffer, accesses in model.by_buffer.items()
        if buffer not in own and len({(a.update, a.index) for a in accesses}) == 1 and accesses[0].update
        if all(e and model.is_fixed(e) for e in accesses[0].index)
        if all(
            a.site.call is None and at.loop in a.site.loops and not any(strays(model, a)) for a in accesses
        )
        if surely_inside(buffer, accesses[0].index) or not accesses[0].site.conditions
    }


def _neutral(op: Op, dtype: AlloType) -> Expr:
    if isinstance(dtype, Float):
        return Const(dtype.sign_bit, dtype)
    return Const(dtype.wrap({Op.MUL: 1, Op.AND: -1, Op.MIN: dtype.hi, Op.MAX: dtype.lo}.get(op, 0)), dtype)


def _join(update: Access, partial: Buffer) -> Block:
    op, dtype, span = update.update, partial.dtype, update.span
    index = tuple(e for e in update.index if e)

    def fold(lane: tuple[Expr, ...]) -> Block:
        assert op
        operands = Load(update.buffer, index, span=span), Load(partial, lane, span=span)
        if operands[0].is_integer:
            total = build.exact(op, *operands, span=span)
        else:
            wide = Fixed(dtype.bits + 2, dtype.fracs) if isinstance(dtype, FixedType) else dtype
            total = build.operation(op, operands, wide, span)
        return (Store(update.buffer, index, build.cast(total, dtype), span=span),)

    return build.loop_nest([f"{partial.name}_lane"], partial.shape, fold, span, f"{partial.name}_join")
