"""`reorder`: makes the nest perfect, checks the new order against every dependence, and finds new bounds."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import islpy as isl

from allo_like.analysis import generate
from allo_like.analysis.accesses import facts_at
from allo_like.analysis.dependences import require_commuting
from allo_like.analysis.effects import Effects, is_total
from allo_like.analysis.model import Model, lex_less
from allo_like.analysis.trips import trips
from allo_like.errors import ScheduleError
from allo_like.ir.build import all_of, exact, guarded, negation
from allo_like.ir.expr import Expr, Var
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Declare, Design, For, If, Stmt, View
from allo_like.ir.substitute import redirected, tidy
from allo_like.ir.symbols import UNBOUNDED, Buffer, Lifetime, Stream
from allo_like.ir.visit import blocks, declared_in, loaded_by, path_to, symbols_in
from allo_like.schedule.handles import Cursor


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
    result = at.replaced_by(*nest.declarations, *nest.rebuilt(new))
    return replace(result, reassociated=design.reassociated or reassociates)


def _names(loops: Sequence[For]) -> str:
    return f"({', '.join(loop.var.name for loop in loops)})"


def nested(loops: Sequence[For], body: Block) -> Block:
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body


@dataclass
class PerfectNest:
    """The loops of a path, with whatever stood between them moved into the innermost body.

    A statement before or after an inner loop runs in that loop's first or last iteration. A local that
    is declared between the loops gains a dimension for each loop around it.
    """

    at: Cursor
    path: Sequence[Stmt]
    declarations: list[Stmt] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.loops = [stmt for stmt in self.path if isinstance(stmt, For)]
        self.facts = facts_at(self.at.function.body, self.at.loop)
        self._changing = Effects(self.at.design).writes([self.at.loop]) | {*declared_in([self.at.loop])}
        self._views: dict[Buffer, View] = {}
        for loop in self.loops:
            self._require_steady(loop, loop.start, loop.stop)
        body = self.loops[-1].body
        for depth, (outer, inner) in reversed(list(enumerate(itertools.pairwise(self.path)))):
            body = self._sink(outer, inner, depth, body)
        self.body = redirected(body, self._views)

    def _require_steady(self, stmt: Stmt, *exprs: Expr) -> None:
        if not self._changing.isdisjoint(loaded_by(*exprs)) or not all(map(is_total, exprs)):
            what = "bounds" if isinstance(stmt, For) else "condition"
            raise ScheduleError(
                f"cannot move loops across this line: its {what} may change or fault inside the nest",
                stmt.span,
                remedy="reorder only the loops inside it, or only those around it",
            )

    def _sink(self, outer: Stmt, inner: Stmt, depth: int, body: Block) -> Block:
        if not isinstance(outer, For | If):
            raise ScheduleError("cannot move loops across a while loop", outer.span)
        own = next(block for block in blocks(outer) if inner in block)
        around = [stmt for stmt in self.path[: depth + 1] if isinstance(stmt, For)]
        before, after = (
            self._hoist(part, around) for part in (own[: own.index(inner)], own[own.index(inner) + 1 :])
        )
        deeper = self.loops[len(around) :]
        other = next((block for block in blocks(outer) if block is not own), ())
        if before or after or other:
            self._require_running(deeper, (before or after or other)[0])
        first = all_of(exact(Op.EQ, Var(loop.var), loop.start) for loop in deeper)
        last = all_of(exact(Op.EQ, Var(loop.var), tidy(exact(Op.SUB, loop.stop, 1))) for loop in deeper)
        body = (*guarded(first, before, outer.span), *body, *guarded(last, after, outer.span))
        if isinstance(outer, For):
            return body
        self._require_steady(outer, outer.condition)
        condition = outer.condition if own is outer.then else negation(outer.condition)
        return guarded(condition, body, outer.span, guarded(first, other, outer.span))

    def _require_running(self, loops: Sequence[For], beside: Stmt) -> None:
        for loop in loops:
            if trips(loop).lo < 1:
                raise ScheduleError(
                    f"cannot move {loop.var.name} out past this statement: the loop may run no iteration",
                    (beside.span, loop.span),
                    remedy="put the statement in a nest of its own",
                )

    def _hoist(self, block: Block, around: Sequence[For]) -> Block:
        for stmt in block:
            if isinstance(stmt, Declare):
                self.declarations.append(replace(stmt, buffer=self._expanded(stmt.buffer, around)))
        return tuple(stmt for stmt in block if not isinstance(stmt, Declare))

    def _expanded(self, buffer: Buffer, around: Sequence[For]) -> Buffer:
        if buffer.lifetime is not Lifetime.LOCAL:
            return buffer
        counters = [Var(loop.var) for loop in around]
        wider = replace(
            buffer,
            shape=(*(var.hi - var.lo + 1 for var in counters), *buffer.shape),
            banking=tuple(replace(banking, dim=banking.dim + len(around)) for banking in buffer.banking),
        )
        if isinstance(buffer, Stream) or wider.size > UNBOUNDED:
            raise ScheduleError(
                f"cannot move loops across {buffer.name}: it cannot have a copy for each iteration",
                buffer.span,
            )
        self._views[buffer] = View.of(wider, *(tidy(exact(Op.SUB, var, var.lo)) for var in counters))
        return wider

    def rebuilt(self, order: Sequence[For]) -> Block:
        """The nest with its loops in another order."""
        for depth, loop in enumerate(order):
            if not {x.var for x in order[depth:]}.isdisjoint(symbols_in(loop.start, loop.stop)):
                return self._with_new_bounds(order, loop)
        return nested(order, self.body)

    def _with_new_bounds(self, order: Sequence[For], dependent: For) -> Block:
        model = Model(self.at.design, nested(self.loops, ()), self.facts)
        site = max(model.bodies.values(), key=lambda site: len(site.loops))
        if not model.relation(site, View.of(Buffer("", dependent.var.dtype, (), dependent.span)))[1]:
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
        body = guarded(generate.condition(model, domain, context), self.body, dependent.span)
        for runs, loop in reversed(levels):
            body = guarded(runs, (replace(loop, body=body),), loop.span)
        return body


def _as_dimension(domain: isl.Set, name: str, hidden: Sequence[str]) -> isl.Set:
    """The values that the parameter `name` takes for some values of the `hidden` ones."""
    kind = isl.dim_type.param
    for other in hidden:
        domain = domain.project_out(kind, domain.find_dim_by_name(kind, other), 1)
    return domain.from_params().move_dims(isl.dim_type.set, 0, kind, domain.find_dim_by_name(kind, name), 1)
