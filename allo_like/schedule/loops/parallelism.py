"""Primitives that run iterations side by side: `parallel`, `vectorize`, `bind` and `unfold`."""

from collections.abc import Sequence
from dataclasses import replace

from allo_like.analysis.dependences import across, carried, is_handover, require_commuting
from allo_like.analysis.model import Model
from allo_like.analysis.trips import MOST_INSTANCES, has_constant_bounds, most_trips
from allo_like.errors import ScheduleError
from allo_like.ir.expr import Var
from allo_like.ir.linear import linear
from allo_like.ir.stmt import Design, For
from allo_like.ir.symbols import Banking, Buffer, Partition, Stream
from allo_like.ir.visit import buffers_in
from allo_like.lowering.layouts import with_banking
from allo_like.lowering.replication import dealt_out
from allo_like.schedule.handles import Cursor, whole_number
from allo_like.schedule.loops.basic import require_constant_trips, unroll, with_directives


def _require_independent(at: Cursor, verb: str) -> Model:
    """A permitted reduction is no obstacle: its terms are still added one at a time, in their order."""
    model = Model.of(at.design, at.function, at.loop)
    cause = f"cannot {verb} {at.loop.var.name}: one iteration depends on another"
    require_commuting(model, across(model, at.loop), cause, "choose a loop that carries no dependence")
    return model


def parallel(at: Cursor, units: int) -> Design:
    units = whole_number(units, "the number of units", 1)
    _require_independent(at, "parallelise")
    _require_few(at.loop, min(units, most_trips(at.loop)))
    return at.replaced_by(replace(at.loop, units=units))


def vectorize(at: Cursor, factor: int) -> Design:
    model = _require_independent(at, "vectorize")
    design = unroll(at, factor)
    lanes = min(factor or most_trips(at.loop), most_trips(at.loop))
    named = buffers_in([at.loop])
    requests: dict[tuple[Buffer, int], Banking] = {}
    for access in model.accesses:
        buffer = access.buffer
        if buffer not in named or buffer.is_unbounded or isinstance(buffer, Stream):
            continue
        for dim, subscript in enumerate(access.index):
            stride = abs(linear(subscript).terms.get(Var(at.loop.var), 0)) if subscript else 0
            banks = min(stride * lanes, buffer.shape[dim])
            if stride and banks > buffer.lanes_of(dim) and not buffer.banking_of(dim):
                requests.setdefault((buffer, dim), Banking(dim, Partition.Cyclic, banks))
                break
    return with_banking(
        design, [(buffer, banking) for (buffer, _), banking in requests.items()], insist=False
    )[0]


def bind(at: Cursor, units: int | None) -> Design:
    loop = at.loop
    for dependence in carried(Model.of(at.design, at.function, loop), loop):
        raise dependence.refusal(
            f"cannot bind {loop.var.name}: one compute unit would depend on another",
            "choose a loop that carries no dependence; rfactor splits a reduction",
        )
    count = (
        require_constant_trips(loop, "give each iteration a unit")
        if units is None
        else whole_number(units, "the number of units", 1)
    )
    count = max(1, min(count, most_trips(loop)))
    _require_few(loop, count)
    return at.replaced_by(*dealt_out(loop, count))


def unfold(band: Cursor, axes: Sequence[int]) -> Design:
    depths = sorted(whole_number(axis, "an axis of a band", 0) for axis in axes)
    if not depths or depths != list(range(depths[0], depths[-1] + 1)):
        raise ScheduleError(f"unfold takes consecutive depths, not {list(axes)}", band.loop.span)
    nest = [band.loop]
    while len(nest) <= depths[-1]:
        inner = [stmt for stmt in nest[-1].body if isinstance(stmt, For)]
        if len(inner) != 1:
            raise ScheduleError(
                f"band {band.loop.label} has no single loop at depth {len(nest)}",
                nest[-1].span,
                remedy=f"its loops are {', '.join(loop.var.name for loop in nest)}, at depths from 0",
            )
        nest.append(inner[0])
    grid, instances = nest[depths[0] :], 1
    for loop in grid:
        if not has_constant_bounds(loop):
            raise ScheduleError(
                f"cannot unfold {loop.var.name}: its bounds are not constant",
                loop.span,
                remedy="loop over the whole range, and guard the body with an `if`",
            )
        instances *= most_trips(loop)
    _require_few(grid[0], instances)
    model = Model.of(band.design, band.function, grid[0])
    for loop in grid:
        for race in carried(model, loop, lambda a, b: a.writes and b.writes and not is_handover(a, b)):
            raise race.refusal(
                f"cannot unfold {loop.var.name}: two processing elements would race to write "
                f"{race.first.buffer.name}",
                "unfold only loops whose iterations write different elements",
            )
    spatial = with_directives((grid[0],), {loop.var: {"spatial": True} for loop in grid})
    return replace(band, loop=grid[0]).replaced_by(*spatial)


def _require_few(loop: For, instances: int) -> None:
    if instances > MOST_INSTANCES:
        raise ScheduleError(
            f"cannot make {instances} processing elements: the limit is {MOST_INSTANCES}",
            loop.span,
            remedy="split the loops, and replicate the inner parts",
        )
