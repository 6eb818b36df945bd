"""`reorder`: makes the nest perfect, checks the new order against every dependence, and finds new bounds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import islpy as isl

from allo_like.analysis import generate
from allo_like.analysis.dependences import require_commuting
from allo_like.analysis.model import Model, lex_less
from allo_like.errors import ScheduleError
from allo_like.ir.build import exact, guarded, nested
from allo_like.ir.expr import Var
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Design, For
from allo_like.ir.substitute import tidy
from allo_like.ir.visit import path_to, symbols_in
from allo_like.schedule.handles import Cursor
from allo_like.schedule.loops.perfect import PerfectNest


def reorder(cursors: Sequence[Cursor]) -> Design:
    design, function = cursors[0].design, cursors[0].function
    listed = [cursor.loop for cursor in cursors]
    path = max((path_to(function.body, loop) for loop in listed), key=len)
    if len(set(listed)) != len(listed) or not set(listed) <= set(path):
        raise ScheduleError(
            "reorder takes different loops, each inside the other", [loop.span for loop in listed]
        )
    refill = iter(listed)
    old = [stmt for stmt in path if isinstance(stmt, For)]
    new = [next(refill) if loop in listed else loop for loop in old]
    moved = [depth for depth, loop in enumerate(old) if new[depth] is not loop]
    if not moved:
        return design
    old, new = old[moved[0] : moved[-1] + 1], new[moved[0] : moved[-1] + 1]
    at = Cursor(design, function, old[0])
    nest = PerfectNest(at, path[path.index(old[0]) : path.index(old[-1]) + 1])
    model = Model(design, nested(old, nest.body), nest.facts)
    order = [2 * old.index(loop) + 1 for loop in new]
    reassociates = require_commuting(
        model,
        model.pairs(f"{lex_less(sorted(order))} and {lex_less(order, 't', 's')}"),
        f"cannot reorder {_names(old)} to {_names(new)}: that would reverse a dependence",
        f"keep {new[0].var.name} inside {old[0].var.name}",
    )
    labels = [loop.label for loop in old]
    new = [replace(loop, label=labels[0] if depth == 0 else "") for depth, loop in enumerate(new)]
    result = at.replaced_by(*nest.declarations, *_rebuilt(nest, new))
    return replace(result, reassociated=design.reassociated or reassociates)


def _names(loops: Sequence[For]) -> str:
    return f"({', '.join(loop.var.name for loop in loops)})"


def _rebuilt(nest: PerfectNest, order: Sequence[For]) -> Block:
    """The nest with its loops in another order."""
    for depth, loop in enumerate(order):
        if not {x.var for x in order[depth:]}.isdisjoint(symbols_in(loop.start, loop.stop)):
            return _with_new_bounds(nest, order, loop)
    return nested(order, nest.body)


def _with_new_bounds(nest: PerfectNest, order: Sequence[For], dependent: For) -> Block:
    model = Model(nest.at.design, nested(nest.loops, ()), nest.facts)
    site = max(model.bodies.values(), key=lambda site: len(site.loops))
    if not model.is_regular(site):
        raise ScheduleError(
            f"cannot move {dependent.var.name} outwards: its bounds are not affine", dependent.span
        )
    domain = generate.as_parameters(model, model.times(site), site)
    names = [model.parameters.name(Var(loop.var)) for loop in order]
    context, levels = model.context, []
    for depth, loop in enumerate(order):
        values = _as_dimension(domain, names[depth], names[depth + 1 :])
        runs = generate.condition(model, values.params(), context)
        context = context.intersect(values.params())
        first, last = values.dim_min(0), values.dim_max(0)
        start, stop = generate.value(model, first, context), generate.value(model, last, context)
        levels.append((runs, replace(loop, start=start, stop=tidy(exact(Op.ADD, stop, 1)))))
        var = isl.PwAff(f"[{names[depth]}] -> {{ [({names[depth]})] }}")
        context = context.intersect(first.le_set(var)).intersect(var.le_set(last))
    body = guarded(generate.condition(model, domain, context), nest.body, dependent.span)
    for runs, loop in reversed(levels):
        body = guarded(runs, (replace(loop, body=body),), loop.span)
    return body


def _as_dimension(domain: isl.Set, name: str, hidden: Sequence[str]) -> isl.Set:
    """The values that the parameter `name` takes for some values of the `hidden` ones."""
    kind = isl.dim_type.param
    for other in hidden:
        domain = domain.project_out(kind, domain.find_dim_by_name(kind, other), 1)
    return domain.from_params().move_dims(isl.dim_type.set, 0, kind, domain.find_dim_by_name(kind, name), 1)
