"""`to` on a PE's own copy of an operand: a feeder, PE-to-PE forwarding and a drain.

The copy is first rewritten as an array with one more row than the grid, through which each PE hands
the operand to the next. Streaming that array, with all its checks, gives the FIFOs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from allo_like.analysis.accesses import Access, facts_at, within
from allo_like.analysis.effects import Effects
from allo_like.analysis.generate import condition_at, scan
from allo_like.analysis.model import Model
from allo_like.analysis.trips import has_constant_bounds
from allo_like.errors import ScheduleError
from allo_like.ir.build import as_expr, guarded
from allo_like.ir.expr import Expr, Load, Var
from allo_like.ir.linear import is_affine, linear
from allo_like.ir.names import unused_name
from allo_like.ir.stmt import Block, Declare, Design, For, Function, Stmt, Store, View
from allo_like.ir.substitute import Substitution, redirected
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import (
    declared_in,
    expressions,
    loops_in,
    path_to,
    replaced,
    symbols_in,
    transform,
    walk,
)
from allo_like.schedule.handles import buffers_of, with_body
from allo_like.schedule.memory.buffering import inline_users
from allo_like.schedule.stages.streaming import require_plain, stream


def grid_around(function: Function, buffer: Buffer) -> list[For]:
    """The spatial loops directly around the buffer's declaration."""
    *around, _ = path_to(function.body, require_plain(function, buffer))
    grid: list[For] = []
    while (
        around
        and isinstance(loop := around.pop(), For)
        and loop.spatial
        and (not grid or len(loop.body) == 1)
    ):
        grid.insert(0, loop)
    return grid if all(map(has_constant_bounds, grid)) else []


def relay(design: Design, function: Function, buffer: Buffer, position: int, depth: int) -> Design:
    """Passes `buffer` along the loop at `position` of its grid."""
    chain = _Chain(design, function, buffer, position)
    direct = chain.forwarded_on_use()
    if direct:
        try:
            return chain.streamed(direct, depth)
        except ScheduleError:
            pass  # The PE does not use the items once each and in order, so it has to keep its copy.
    return chain.streamed(chain.forwarded_on_arrival(), depth)


class _Chain:
    def __init__(self, design: Design, function: Function, buffer: Buffer, position: int) -> None:
        self.design, self.function, self.buffer = design, function, buffer
        self.grid = grid_around(function, buffer)
        self.along, self.span = self.grid[position], self.grid[position].span
        self.across = [loop for loop in self.grid if loop is not self.along]
        effects = Effects(design)
        body = inline_users(design, self.grid[-1].body, buffer)
        self.copying = tuple(stmt for stmt in body if buffer in effects.writes([stmt]))
        self.declaration = require_plain(function, buffer)
        self.work = tuple(stmt for stmt in body if stmt not in (*self.copying, self.declaration))
        self.require_constant(effects, body)
        facts = (*facts_at(function.body, self.grid[-1]), *within(self.grid[-1]))
        self.model = Model(design, (*self.copying, *self.work), facts)
        self.writes = [access for access in self.model.of_buffer(buffer) if access.writes]
        self.items = self.model.union(self.writes, buffer).range()
        self.names = [loop.var.name.removesuffix("_init") for loop in loops_in(self.copying)]
        self.names += [f"{buffer.name}{dim}" for dim in range(len(buffer.shape))]
        name = unused_name(f"{buffer.name.removesuffix('_buf')}_fifo", (b.name for b in buffers_of(function)))
        shape = (*map(_count, self.across), _count(self.along) + 1, *buffer.shape)
        self.links = Buffer(name, buffer.dtype, shape, buffer.span)

    def require_constant(self, effects: Effects, body: Block) -> None:
        name, axis = self.buffer.name, self.along.var.name
        reads, writes = effects.of(self.copying)
        own = {self.buffer, *declared_in(self.copying)}
        changing = (effects.writes([self.grid[0]]) | {*declared_in(body)}) - own
        first_use = min((n for n, s in enumerate(body) if self.buffer in effects.reads([s])), default=0)
        if (
            not self.copying
            or not writes <= own
            or reads & changing
            or body.index(self.copying[-1]) >= first_use
        ):
            raise ScheduleError(
                f"cannot relay {name}: it is not a plain copy of something that the PEs leave unchanged",
                [stmt.span for stmt in self.copying],
                remedy="relay only the buffer_at copy of an input",
            )
        for stmt in walk(self.copying):
            if self.along.var in symbols_in(*expressions(stmt)) and _count(self.along) > 1:
                raise ScheduleError(
                    f"cannot relay {name} along {axis}: each PE needs other data",
                    stmt.span,
                    witness=f"what is copied here changes with {axis}",
                    remedy="relay it along an axis that its subscripts do not use",
                )

    def link(self, hop: Expr) -> View:
        return View.of(self.links, *(_position(loop) for loop in self.across), hop)

    @property
    def incoming(self) -> View:
        return self.link(_position(self.along))

    def forward(self, index: tuple[Expr, ...]) -> Store:
        outgoing = self.link((linear(_position(self.along)) + 1).expr())
        item = Load(self.links, self.incoming.element(index), span=self.span)
        return Store(self.links, outgoing.element(index), item, span=self.span)

    def forwarded_on_use(self) -> Block | None:
        """The PE with no copy, if it has one place where it comes to each item."""
        reads = [access for access in self.model.of_buffer(self.buffer) if not access.writes]
        index = tuple(e for e in reads[0].index if e and is_affine(e))
        if any(read.index != index for read in reads):
            return None
        anchors = {_anchor(read, index) for read in reads}
        anchor = anchors.pop()
        work = self.work
        if anchors or (anchor is None and index):
            return None
        if anchor is None:
            if not self.items.is_equal(self.model.elements(View.of(self.buffer))):
                return None
            work = (self.forward(()), *work)
        else:
            site = self.model.bodies[anchor]
            visits, exact = self.model.relation(site, View(self.buffer, index))
            if not exact or not self.items.is_subset(visits.range()):
                return None
            there = condition_at(self.model, site, visits.intersect_range(self.items).domain())
            body = (*guarded(there, (self.forward(index),), self.span), *anchor.body)
            work = replaced(work, {anchor: (replace(anchor, body=body),)})
        return redirected(work, {self.buffer: self.incoming})

    def forwarded_on_arrival(self) -> Block:
        def keep(index: tuple[Expr, ...]) -> Block:
            forward = self.forward(index)
            return (Store(self.buffer, index, forward.value, span=self.span), forward)

        names = [f"{name}_init" for name in self.names]
        return (self.declaration, *scan(self.model, self.items, names, keep, self.span), *self.work)

    def edge(self, body: Block, role: str) -> Block:
        """One process for each row of PEs."""
        label = f"{self.links.name.removesuffix('_fifo')}_{role}"
        for loop in reversed(self.across):
            body = (replace(loop, body=body, label=""),)

        def renamed(stmt: Stmt) -> Stmt:
            if not isinstance(stmt, For):
                return stmt
            return replace(
                stmt, label=label if stmt.var is getattr(body[0], "var", None) else "", origin=label
            )

        return Substitution({self.along.var: self.along.start}).block(transform(body, renamed))

    def streamed(self, work: Block, depth: int) -> Design:
        def discard(index: tuple[Expr, ...]) -> Block:
            last = Load(self.links, self.link(as_expr(_count(self.along))).element(index), span=self.span)
            item = Buffer("spent", self.buffer.dtype, (), self.span)
            return (Declare(item, span=self.span), Store(item, (), last, span=self.span))

        feeder = self.edge(redirected(self.copying, {self.buffer: self.link(as_expr(0))}), "feed")
        drain = self.edge(scan(self.model, self.items, self.names, discard, self.span), "drain")
        grid = replaced((self.grid[0],), {self.grid[-1]: (replace(self.grid[-1], body=work),)})
        stages = (Declare(self.links, span=self.span), *feeder, *grid, *drain)
        design = with_body(self.design, self.function, replaced(self.function.body, {self.grid[0]: stages}))
        return stream(design, design.functions[self.function.name], self.links, range(len(self.grid)), depth)


def _count(loop: For) -> int:
    return loop.stop.lo - loop.start.lo


def _position(loop: For) -> Expr:
    return (linear(Var(loop.var)) - loop.start.lo).expr()


def _anchor(read: Access, index: Sequence[Expr]) -> For | None:
    used = symbols_in(*index)
    return next((x for x in reversed(read.site.loops) if isinstance(x, For) and x.var in used), None)
