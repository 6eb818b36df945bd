"""`compute_at`: moves a nest into a later one, each iteration to the last place before it is needed."""

from __future__ import annotations

from dataclasses import replace

import islpy as isl

from allo_like.analysis.accesses import Access, facts_at
from allo_like.analysis.dependences import Dependence, dependences, require_commuting
from allo_like.analysis.generate import as_parameters, at_parameters, scan
from allo_like.analysis.model import Model, agree, dims, earliest
from allo_like.errors import ScheduleError
from allo_like.ir.expr import Expr
from allo_like.ir.names import unused_name
from allo_like.ir.stmt import Block, Declare, Design, For, Stmt
from allo_like.ir.substitute import deepened, substituted
from allo_like.ir.symbols import UNBOUNDED, Buffer, Stream
from allo_like.ir.visit import (
    block_around,
    buffers_in,
    declared_in,
    loops_in,
    path_to,
    replaced,
)
from allo_like.schedule.handles import Cursor, with_body


def compute_at(source: Cursor, target: Cursor) -> Design:
    body = source.function.body
    ours, theirs = path_to(body, source.loop), path_to(body, target.loop)
    depth = next((n for n, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a is not b), None)
    producer = None if depth is None else ours[depth]
    block = block_around(body, producer) if producer else ()
    if depth is None or not isinstance(producer, For) or theirs[depth] not in block:
        raise ScheduleError(
            "compute_at takes loops of two nests that stand side by side in one function",
            (source.loop.span, target.loop.span),
        )
    if any(isinstance(outer, For) and outer.concurrent and outer.body is block for outer in ours):
        raise ScheduleError("these loops run in separate processes", (source.loop.span, target.loop.span))
    first, last = block.index(producer), block.index(theirs[depth])
    if last < first:
        raise ScheduleError(
            f"cannot compute {producer.var.name} at {target.loop.var.name}: that loop runs earlier",
            (source.loop.span, target.loop.span),
            remedy="name the producer first, then its consumer",
        )
    return _Fusion(source, block[first : last + 1], producer, target.loop).run()


class _Fusion:
    """An *iteration* is one of the producer's perfect nest, named by the time at which its body starts."""

    def __init__(self, at: Cursor, block: Block, producer: For, target: For) -> None:
        self.at, self.block, self.producer, self.target = at, block, producer, target
        self.model = model = Model(at.design, block, facts_at(at.function.body, producer))
        self.nest = [producer]
        while len(self.nest[-1].body) == 1 and isinstance(inner := self.nest[-1].body[0], For):
            self.nest.append(inner)
        while self.nest and not model.is_regular(model.bodies[self.nest[-1]]):
            self.nest.pop()
        self.cause = f"cannot compute {producer.label or producer.var.name} at {target.var.name}"
        if not self.nest or not model.is_regular(model.bodies[target]):
            raise ScheduleError(
                f"{self.cause}: how often the loops run depends on data", (producer.span, target.span)
            )
        self.iterations, self.places = (model.times(model.bodies[loop]) for loop in (self.nest[-1], target))
        self.iteration_of, self.place_of = (
            model.pairs(agree(range(2 * len(model.bodies[loop].loops)))).intersect_range(times)
            for loop, times in ((self.nest[-1], self.iterations), (target, self.places))
        )
        self.outgoing = list(
            dependences(model, model.earlier, lambda a, b: self.is_ours(a) and not self.is_ours(b))
        )

    def is_ours(self, access: Access) -> bool:
        return access.site.stage is self.producer

    def run(self) -> Design:
        needs = self.first_needs()
        return self.rebuilt(self.side_by_side() if needs.is_empty() else needs)

    def first_needs(self) -> isl.Map:
        needs = self.model.pairs("0 = 1")
        for dependence in self.outgoing:
            needs = needs.union(dependence.pairs.apply_domain(self.iteration_of).apply_range(self.place_of))
        return earliest(needs.coalesce())

    def side_by_side(self) -> isl.Map:
        """For nests that share nothing: iteration `(a, b, ...)` at the target's `(a, b, ...)`."""
        shared = [
            2 * depth + 1 for depth in range(min(len(self.model.bodies[self.target].loops), len(self.nest)))
        ]
        places = (
            self.model.pairs(agree(shared)).intersect_domain(self.iterations).intersect_range(self.places)
        )
        if places.is_empty():
            raise ScheduleError(
                f"{self.cause}: the target uses nothing of it, and their loops do not line up",
                (self.producer.span, self.target.span),
            )
        return earliest(places)

    def rebuilt(self, places: isl.Map) -> Design:
        """Iterations that have no place stay where they are."""
        model = self.model
        moved = self.iteration_of.apply_range(places)
        for dependence in self.outgoing:
            late = dependence.pairs.intersect_domain(moved.domain()).subtract(
                moved.apply_range(model.earlier)
            )
            if not late.is_empty():
                raise Dependence(model, dependence.first, dependence.second, late).refusal(
                    f"{self.cause}: something needs it before that",
                    "compute it at an outer loop, or not at all",
                )
        staying = self.iterations.subtract(places.domain())
        dead = self.is_dead(staying)
        position = moved if dead else moved.union(self.iteration_of.intersect_range(staying))
        swapped = position.apply_range(model.earlier.reverse()).apply_range(position.reverse())
        reassociates = require_commuting(
            model,
            swapped.intersect(model.earlier),
            f"{self.cause}: its own iterations would change order",
            "compute it at an outer loop",
            lambda a, b: self.is_ours(a) and self.is_ours(b),
        )
        site = model.bodies[self.target]
        here = places.intersect_range(at_parameters(model, site)).domain()
        inside = self.loops_over(here, as_parameters(model, self.places, site), loops_in(self.block[-1:]))
        changes: dict[Stmt, Block] = {
            self.producer: () if dead else self.loops_over(staying, model.context, []),
            self.target: (replace(self.target, body=(*inside, *self.target.body)),),
        }
        body = deepened(replaced(self.at.function.body, changes), self.joined_fifos())
        design = with_body(self.at.design, self.at.function, body)
        return replace(design, reassociated=design.reassociated or reassociates)

    def joined_fifos(self) -> set[Buffer]:
        """Those of two processes that become one, which would wait for itself if any of them filled."""
        between_stages: set[Buffer] = {
            stmt.buffer
            for stmt in block_around(self.at.function.body, self.producer)
            if isinstance(stmt, Declare)
            and isinstance(stmt.buffer, Stream)
            and stmt.buffer.capacity < UNBOUNDED
        }
        ours = between_stages.intersection(buffers_in([self.producer]))
        return ours and ours | between_stages.intersection(buffers_in(self.block[-1:]))

    def is_dead(self, staying: isl.Set) -> bool:
        """Whether nothing can ever see what the iterations with no place would do."""
        function, model = self.at.function, self.model
        around = block_around(function.body, self.producer)
        local = {stmt.buffer for stmt in around if isinstance(stmt, Declare) and not stmt.buffer.data}
        later = buffers_in(around[around.index(self.block[-1]) + 1 :])
        written = {a.buffer for a in model.accesses if a.writes and self.is_ours(a)} - {
            *declared_in([self.producer])
        }
        if not written <= local or not written.isdisjoint(later):
            return False
        times = self.iteration_of.intersect_range(staying).domain()
        return not any(dependences(model, model.earlier.intersect_domain(times).subtract_range(times)))

    def loops_over(self, iterations: isl.Set, context: isl.Set, neighbours: list[For]) -> Block:
        """The producer, for some of its iterations. Its loops give way to the `neighbours`' names."""
        taken = [loop.var.name for loop in neighbours]
        counters = ", ".join(f"t{2 * depth + 1}" for depth in range(len(self.nest)))
        points = iterations.apply(self.model.map(f"[{dims('t', self.model.width)}] -> [{counters}]"))

        def body(point: tuple[Expr, ...]) -> Block:
            return substituted(
                self.nest[-1].body, {x.var: value for x, value in zip(self.nest, point, strict=True)}
            )

        def dress(depth: int, loop: For) -> For:
            like = self.nest[depth]
            spatial = like.spatial and loop.stop.lo == loop.stop.hi
            return replace(
                like, var=loop.var, start=loop.start, stop=loop.stop, body=loop.body, spatial=spatial
            )

        names = [unused_name(loop.var.name, taken) for loop in self.nest]
        return scan(self.model, points, names, body, self.producer.span, context, dress)
