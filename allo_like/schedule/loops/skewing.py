"""`skew`: shifts a loop's range by a multiple of an outer loop's variable, or rotates its iterations."""

from dataclasses import replace

from allo_like.analysis.trips import has_constant_bounds
from allo_like.errors import ScheduleError
from allo_like.ir.build import counter
from allo_like.ir.expr import Var
from allo_like.ir.linear import Linear, linear
from allo_like.ir.stmt import Design
from allo_like.ir.substitute import substituted
from allo_like.ir.visit import path_to
from allo_like.schedule.handles import Cursor


def skew(outer: Cursor, inner: Cursor, factor: int, wrap: bool) -> Design:
    loop, around = inner.loop, outer.loop
    if loop is around or not path_to((around,), loop) or not hasattr(factor, "__index__") or loop.spatial:
        raise ScheduleError(
            "skew takes an outer loop, a loop inside it that is not unfolded, and an integer",
            (around.span, loop.span),
        )
    shift = linear(Var(around.var)) * int(factor)
    if wrap:
        return _rotated(inner, shift)
    start, stop = ((linear(bound) + shift).expr(loop.span) for bound in (loop.start, loop.stop))
    var = counter(loop.var.name, start, stop, loop.var.span)
    body = substituted(loop.body, {loop.var: (linear(Var(var)) - shift).expr(loop.span)})
    return inner.replaced_by(replace(loop, var=var, start=start, stop=stop, body=body))


def _rotated(at: Cursor, shift: Linear) -> Design:
    from allo_like.analysis.dependences import across, require_commuting
    from allo_like.analysis.model import Model

    loop = at.loop
    if not has_constant_bounds(loop) or loop.stop.lo <= loop.start.lo:
        raise ScheduleError(
            f"cannot wrap {loop.var.name} round: it needs constant bounds, and at least one iteration",
            loop.span,
            remedy="skew it without `wrap`",
        )
    model = Model.of(at.design, at.function, loop)
    reassociates = require_commuting(
        model,
        across(model, loop),
        f"cannot wrap {loop.var.name} round: that would reverse a dependence",
        "skew it without `wrap`",
        lambda first, second: loop in first.site.loops and loop in second.site.loops,
    )
    first, var = loop.start.lo, counter(loop.var.name, loop.start, loop.stop, loop.var.span)
    original = (linear(Var(var)) - first - shift) % (loop.stop.lo - first) + first
    design = at.replaced_by(
        replace(loop, var=var, body=substituted(loop.body, {loop.var: original.expr(loop.span)}))
    )
    return replace(design, reassociated=design.reassociated or reassociates)
