"""Removes every `Fill`, writing only the elements whose first value matters.

A fill followed by an accumulation becomes the accumulator's first value, so it costs no cycle.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from allo_like.analysis.accesses import Access
from allo_like.analysis.bounds import strays
from allo_like.analysis.effects import Effects, up_to_last_use
from allo_like.analysis.effort import unless_too_hard
from allo_like.ir.build import FALSE, all_of, guarded, negation, select
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.linear import is_affine
from allo_like.ir.stmt import Block, Declare, Design, Fill, For, Stmt, Store, View
from allo_like.ir.substitute import Mapped, fill_loops, redirected
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.ir.visit import (
    expressions,
    loaded_by,
    loops_in,
    map_bodies,
    mentioned_by,
    replaced,
    symbols_in,
    transform,
    transform_expr,
    with_blocks,
    with_expressions,
)

if TYPE_CHECKING:
    import islpy as isl

    from allo_like.analysis.model import Model

#: Past this many accesses the analysis would take longer than the fill is worth.
_MOST_ACCESSES = 48


def lower_fills(design: Design) -> Design:
    effects = Effects(design)
    return map_bodies(design, lambda function: _lower(design, effects, function.body))


def spell_out_fills(design: Design) -> Design:
    """Makes each fill a plain nest over all its elements, with no analysis."""

    def spelt(stmt: Stmt) -> Stmt | Block:
        return fill_loops(stmt) if isinstance(stmt, Fill) else stmt

    return map_bodies(design, lambda function: transform(function.body, spelt))


def _lower(design: Design, effects: Effects, block: Block) -> Block:
    done: list[Stmt] = []
    declared = {stmt.buffer for stmt in block if isinstance(stmt, Declare)}
    pending = list(reversed(block))
    while pending:
        stmt = pending.pop()
        if isinstance(stmt, Fill):
            buffer, rest = stmt.target.buffer, tuple(reversed(pending))
            outlives = buffer not in declared or buffer.lifetime is not Lifetime.LOCAL
            lowering = _FillLowering(design, effects, stmt, rest, outlives)
            loops, rest = unless_too_hard(lowering.run, None) or (fill_loops(stmt), rest)
            done += loops
            pending = list(reversed(rest))
        else:
            done.append(with_blocks(stmt, lambda inner: _lower(design, effects, inner)))
    return tuple(done)


class _FillLowering:
    def __init__(self, design: Design, effects: Effects, fill: Fill, rest: Block, outlives: bool) -> None:
        self.design, self.effects, self.fill, self.rest, self.outlives = design, effects, fill, rest, outlives
        self.buffer = fill.target.buffer

    def analyse(self) -> tuple[Model, list[Access]]:
        from allo_like.analysis.model import Model

        # Only the users are walked, but anything that the others write can change a subscript.
        model = Model(self.design, up_to_last_use(self.rest, self.buffer), about=self.buffer)
        return model, model.of_buffer(self.buffer)

    def run(self) -> tuple[Block, Block]:
        """What takes the fill's place, and the statements after it."""
        from allo_like.analysis.generate import scan

        fill = self.fill
        inputs = loaded_by(*expressions(fill))
        steady = not inputs or self.effects.writes(self.rest).isdisjoint(inputs)
        # The model takes statements to run in their order, which the processes of a region do not.
        racing = any(x.concurrent and self.buffer in mentioned_by(x) for x in loops_in(self.rest))
        if not fill.target.kept or not steady or racing:
            return fill_loops(fill), self.rest
        model, accesses = self.analyse()
        if len(accesses) > _MOST_ACCESSES:
            return self.run_on_first_user()
        if self.forward(model, accesses):
            model, accesses = self.analyse()
        target = model.elements(fill.target)
        needed = target.subtract(target)
        if self.outlives:
            sure = [access for access in accesses if access.writes and model.is_exact(access)]
            needed = target.subtract(model.union(sure, self.buffer).range())
        exposed = {
            read: model.exposed(read).range().intersect(target) for read in accesses if not read.writes
        }
        for elements in exposed.values():
            needed = needed.union(elements)
        first = [access for access in accesses if access.site.stage is accesses[0].site.stage]
        if any(read in exposed and not exposed[read].is_empty() for read in first):
            needed = needed.subtract(self.sink(model, first, target))
        if not self.buffer.dynamic and all(e is None or isinstance(e, Const) for e in fill.target.index):
            # Skipping a few elements is not worth loops whose bounds depend on data.
            needed = needed.project_out_all_params()
        if target.is_subset(needed):
            return fill_loops(fill), self.rest
        names = [f"{self.buffer.name}_i{dim}" for dim in range(len(self.buffer.shape))]
        loops = scan(
            model, needed, names, lambda at: (Store(self.buffer, at, fill.value, span=fill.span),), fill.span
        )
        return loops, self.rest

    def run_on_first_user(self) -> tuple[Block, Block]:
        """Without looking at the later users, such as an unrolled reader. They get every element."""
        first, *others = (n for n, stmt in enumerate(self.rest) if self.buffer in mentioned_by(stmt))
        if not others:
            return fill_loops(self.fill), self.rest
        near = _FillLowering(self.design, self.effects, self.fill, self.rest[: first + 1], outlives=True)
        loops, changed = near.run()
        return loops, (*changed, *self.rest[first + 1 :])

    def forward(self, model: Model, accesses: list[Access]) -> bool:
        """Replaces the reads that can see nothing but the fill by its value. Returns whether any were."""
        if not isinstance(self.fill.value, Const):
            return False
        writes, target = [access for access in accesses if access.writes], model.elements(self.fill.target)
        verdicts: dict[Stmt, bool] = {}
        for read in accesses:
            if not read.writes and read.site.call is None and isinstance(read.stmt, Store):
                untouched = model.after_any(writes, read).is_empty()
                inside = model.touched(read).range().is_subset(target)
                verdicts[read.stmt] = verdicts.get(read.stmt, True) and untouched and inside

        def known(expr: Expr) -> Expr:
            return self.fill.value if isinstance(expr, Load) and expr.buffer is self.buffer else expr

        changes: dict[Stmt, Block] = {
            stmt: (with_expressions(stmt, lambda root: transform_expr(root, known)),)
            for stmt, verdict in verdicts.items()
            if verdict
        }
        self.rest = replaced(self.rest, changes)
        return bool(changes)

    def sink(self, model: Model, accesses: list[Access], target: isl.Set) -> isl.Set:
        """Moves the fill into the first nest that uses it, if it can. Returns the elements covered there."""
        from allo_like.analysis.generate import condition_at
        from allo_like.analysis.model import earliest

        found = self.owner(model, accesses)
        if found is None:
            return target.subtract(target)
        loop, view = found
        site = model.bodies[loop]
        visits, exact = model.relation(site, view)
        whole = model.elements(View.of(self.buffer))
        if not exact or not visits.range().intersect(whole).is_subset(target):
            return target.subtract(target)
        visits = visits.intersect_range(whole)
        inside = condition_at(model, site, visits.domain())
        first = condition_at(model, site, earliest(visits.reverse()).range())
        span, value = self.fill.span, self.fill.value
        if view.kept or any(access.site.call for access in accesses):
            body = (*guarded(first, (Fill(view, value, span=span),), span), *loop.body)
        else:
            index, total = view.element(()), Buffer(f"{self.buffer.name}_acc", self.buffer.dtype, (), span)
            again = FALSE if first == inside else all_of([inside, negation(first)])
            body = (
                Declare(total, span=span),
                Store(total, (), select(again, Load(self.buffer, index, span=span), value), span=span),
                *redirected(loop.body, {self.buffer: Mapped(total, lambda _: ())}),
                *guarded(inside, (Store(self.buffer, index, Load(total), span=span),), span),
            )
        self.rest = replaced(self.rest, {loop: (replace(loop, body=body),)})
        return visits.range()

    def owner(self, model: Model, accesses: list[Access]) -> tuple[For, View] | None:
        """The outermost loop whose body touches one element, or a PE's loop whose body touches one slice."""
        if not any(access.writes for access in accesses) or any(list(strays(model, a)) for a in accesses):
            return None
        loops = [
            loop
            for loop in accesses[0].site.loops
            if isinstance(loop, For)
            and model.bodies[loop].call is None
            and all(loop in access.site.loops for access in accesses)
        ]
        inner = {loop.var for loop in model.bodies if isinstance(loop, For)}
        best = None
        for loop in loops:
            inner.remove(loop.var)
            index = tuple(
                e if e and is_affine(e) and inner.isdisjoint(symbols_in(e)) and set(others) <= {e} else None
                for e, *others in zip(*(access.index for access in accesses), strict=True)
            )
            if None not in index:
                # Stay inside a grid of PEs, so that the grid stays whole.
                best = (loop, View(self.buffer, index))
                following = loop.body[0]
                if not (isinstance(following, For) and following.spatial):
                    return best
            elif loop.spatial and any(index):
                best = (loop, View(self.buffer, index))
        return best
