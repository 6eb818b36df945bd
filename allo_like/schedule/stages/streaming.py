"""`to`: turns a local array into FIFOs, once its reads are shown to come in the order of its writes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import islpy as isl

from allo_like.analysis.accesses import Access, Site, facts_at
from allo_like.analysis.bounds import strays
from allo_like.analysis.dependences import carried, is_handover
from allo_like.analysis.generate import condition_at
from allo_like.analysis.model import Model, agree, dims, earliest, element_text, latest
from allo_like.analysis.trips import constant_trips
from allo_like.errors import ScheduleError
from allo_like.ir.build import FALSE, constant, guarded, select
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.linear import is_affine, linear
from allo_like.ir.names import unused_name
from allo_like.ir.stmt import (
    Block,
    Declare,
    Design,
    Fill,
    For,
    Function,
    Get,
    Pipeline,
    Put,
    Stmt,
    Store,
    View,
)
from allo_like.ir.substitute import fill_loops
from allo_like.ir.symbols import Buffer, Lifetime, Stream, Symbol
from allo_like.ir.visit import (
    block_around,
    declaration_of,
    loops_in,
    mentioned_by,
    replaced,
    symbols_in,
    transform,
    with_blocks,
    with_replacements,
)
from allo_like.schedule.handles import with_body
from allo_like.schedule.loops.basic import with_directives
from allo_like.schedule.memory.buffering import inline_users


def require_plain(function: Function, buffer: Buffer) -> Declare:
    declaration = declaration_of(function, buffer)
    if declaration is None or buffer.lifetime is not Lifetime.LOCAL or isinstance(buffer, Stream):
        raise ScheduleError(
            f"cannot stream {buffer.name}: only a plain local array can become FIFOs",
            buffer.span,
            remedy="copy it into a local array first, for instance with buffer_at",
        )
    return declaration


def stream(
    design: Design, function: Function, buffer: Buffer, selecting: Sequence[int], depth: int
) -> Design:
    """The dimensions `selecting` choose a FIFO; the others are time."""
    declaration = require_plain(function, buffer)
    block = block_around(function.body, declaration)
    uses = [stmt for stmt in block if buffer in mentioned_by(stmt) and stmt is not declaration]
    fill = None
    match uses:
        case [Fill(value=Const()) as first, *rest] if first.target == View.of(buffer):
            fill, uses = first, rest
    stages = block[block.index(uses[0]) : block.index(uses[-1]) + 1] if uses else ()
    facts = facts_at(function.body, declaration)
    declarations, body = _Conversion(design, declaration, fill, stages, facts, selecting, depth).run()
    changes: dict[Stmt, Block] = dict.fromkeys((fill, *stages) if fill else stages, ())
    changes |= {declaration: declarations, stages[0]: body}
    return with_body(design, function, replaced(function.body, changes))


@dataclass
class _Receiver:
    """The reads of one subscript within one loop's body, which share a `Get` at the top of that body."""

    anchor: For | None
    index: tuple[Expr, ...]
    reads: list[Access]
    site: Site
    #: Time to element, wherever one of the reads may follow.
    wanted: isl.Map


class _Conversion:
    def __init__(
        self,
        design: Design,
        declaration: Declare,
        fill: Fill | None,
        stages: Block,
        facts: Sequence[Expr],
        selecting: Sequence[int],
        depth: int,
    ) -> None:
        self.declaration, self.buffer, self.selecting = declaration, declaration.buffer, list(selecting)
        self.depth = depth
        self.initial = fill.value if fill else constant(0, self.buffer.dtype)
        self.fill = (fill,) if fill else ()
        self.scope = transform(inline_users(design, stages, self.buffer), self.expanded)
        self.model = Model(design, self.scope, facts, about=self.buffer)
        self.writes = [access for access in self.model.of_buffer(self.buffer) if access.writes]
        #: What to put before a statement or at the top of a loop's body, and what each read becomes.
        self.before: dict[Stmt, list[Stmt]] = defaultdict(list)
        self.atop: dict[Stmt, list[Stmt]] = defaultdict(list)
        self.values: dict[Stmt, dict[Expr, Expr]] = defaultdict(dict)
        self.puts: dict[Stmt, list[tuple[Expr, Stream]]] = defaultdict(list)
        self.declarations: list[Declare] = []

    def expanded(self, stmt: Stmt) -> Stmt | Block:
        return fill_loops(stmt) if isinstance(stmt, Fill) and stmt.target.buffer is self.buffer else stmt

    def refusal(self, reason: str, *accesses: Access, witness: str = "", remedy: str = "") -> ScheduleError:
        spans = [access.span for access in accesses] or [self.buffer.span]
        return ScheduleError(
            f"cannot stream {self.buffer.name}: {reason}", spans, witness=witness, remedy=remedy
        )

    def run(self) -> tuple[Block, Block]:
        """What takes the place of the declaration, and of the stages."""
        model, buffer = self.model, self.buffer
        accesses = model.of_buffer(buffer)
        last_stage = max((self.stage_of(write.site) for write in self.writes), default=-1)
        reads = [access for access in accesses if not access.writes]
        sent = [r for r in reads if self.writes and (self.selecting or self.stage_of(r.site) > last_stage)]
        if not sent:
            raise self.refusal("no stage reads what an earlier one writes")
        for access in (*self.writes, *sent):
            if not all(e and is_affine(e) for e in access.index) or any(strays(model, access)):
                raise self.refusal("this subscript depends on data, or may be out of bounds", access)
            if access.writes and not model.is_exact(access):
                raise self.refusal("whether this write happens depends on data", access)
        self.last_writes = latest(model.union(self.writes, buffer).reverse()).reverse()
        receivers = self.receivers(sent)
        for group in self.forks(receivers):
            self.connect(group)
        self.keeps_array = len(sent) < len(reads)
        body = with_directives(
            self.rewritten(self.scope), self.directives(receivers) if self.selecting else {}
        )
        array = (self.declaration, *self.fill) if self.keeps_array else ()
        return (*array, *self.declarations), body

    def receivers(self, reads: list[Access]) -> list[_Receiver]:
        model = self.model
        groups: dict[tuple[Stmt | None, For | None, tuple[Expr, ...]], list[Access]] = defaultdict(list)
        for read in reads:
            index = tuple(e for e in read.index if e)
            needed = [
                x
                for x in read.site.loops
                if isinstance(x, For) and (x.spatial or x.var in symbols_in(*index))
            ]
            groups[read.site.stage, needed[-1] if needed else None, index].append(read)
        found = []
        ordered = sorted(groups.items(), key=lambda item: [linear(e).constant for e in item[0][2]])
        for number, ((_, anchor, index), group) in enumerate(ordered, start=-len(groups)):
            # Negative numbers put the gets, in this order, ahead of every statement of the body.
            site = model.bodies[anchor].at(number) if anchor else self.site_before(group[0], number)
            touched, exact = model.relation(site, View(self.buffer, index))
            if not exact:
                raise self.refusal("how often this read happens depends on data", group[0])
            follows = model.pairs(agree(range(2 * len(site.loops))))
            wanted = touched.intersect_domain(model.union(group, self.buffer).domain().apply(follows))
            found.append(_Receiver(anchor, index, group, replace(site, path=group[0].site.path[:1]), wanted))
        return found

    def site_before(self, read: Access, number: int) -> Site:
        stage = (access.site for access in self.model.accesses if access.site.stage is read.site.stage)
        return Site(numbers=(min(site.numbers[0] for site in stage) + number,))

    def stage_of(self, site: Site) -> int:
        return self.scope.index(site.stage)

    def forks(self, receivers: list[_Receiver]) -> list[list[_Receiver]]:
        """One group for each stream: stages share one only if they read different FIFOs of it."""
        if self.owners([(r.site, r.wanted) for r in receivers]).is_single_valued():
            return [receivers]
        stages: dict[Stmt | None, list[_Receiver]] = defaultdict(list)
        for receiver in receivers:
            stages[receiver.site.stage].append(receiver)
        return list(stages.values())

    @property
    def fifo_of(self) -> isl.Map:
        return self.model.map(
            f"[{dims('e', len(self.buffer.shape))}] -> [{', '.join(f'e{d}' for d in self.selecting)}]"
        )

    def owners(self, ends: Sequence[tuple[Site, isl.Map]]) -> isl.Map:
        """Each FIFO to the processes that touch it: a stage, and a point of its grid if it has one."""
        model, total = self.model, None
        for site, touched in ends:
            spatial = {
                2 * d + 1 for d, loop in enumerate(site.loops) if isinstance(loop, For) and loop.spatial
            }
            process = [
                str(self.stage_of(site)),
                *(f"t{p}" if p in spatial else "0" for p in range(model.width)),
            ]
            runs_in = model.map(f"[{dims('t', model.width)}] -> [{', '.join(process)}]")
            part = touched.apply_range(self.fifo_of).reverse().apply_range(runs_in)
            total = part if total is None else total.union(part)
        assert total is not None
        return total

    def connect(self, receivers: list[_Receiver]) -> None:
        model, buffer = self.model, self.buffer
        wanted = model.union([], buffer)
        for receiver in receivers:
            wanted = wanted.union(receiver.wanted)
        arriving = wanted.intersect_range(self.last_writes.range())
        gets = earliest(arriving.reverse()).reverse()
        puts = self.last_writes.intersect_range(gets.range())
        self.check(receivers, puts, gets)
        rereads = not arriving.is_subset(gets)
        if rereads and self.selecting:
            raise self.refusal("an element is read more than once", *(r.reads[0] for r in receivers))
        shape = tuple(buffer.shape[dim] for dim in self.selecting)
        capacity = buffer.size // math.prod(shape)
        name = unused_name(buffer.name, (declared.buffer.name for declared in self.declarations))
        depth = capacity if self.depth == -1 else self.depth
        fifos = Stream(name, buffer.dtype, shape, buffer.span, depth=depth, capacity=capacity)
        self.declarations.append(replace(self.declaration, buffer=fifos))
        for write in self.writes:
            self.puts[write.stmt].append((condition_at(model, write.site, puts.domain()), fifos))
        copy = replace(buffer, name=f"{name}_kept") if rereads else None
        if copy:
            self.declarations.append(replace(self.declaration, buffer=copy))
        for receiver in receivers:
            self.receive(receiver, fifos, gets, arriving, copy)

    def check(self, receivers: list[_Receiver], puts: isl.Map, gets: isl.Map) -> None:
        model, read = self.model, receivers[0].reads[0]
        writers = self.owners([(w.site, puts.intersect_domain(model.times(w.site))) for w in self.writes])
        readers = self.owners([(r.site, gets.intersect(r.wanted)) for r in receivers])
        for ends, role, access in ((writers, "write", self.writes[0]), (readers, "read", read)):
            if not ends.is_single_valued():
                raise self.refusal(
                    f"several processes would {role} one FIFO",
                    access,
                    remedy="give `to` the unfolded axes, so that each has a FIFO of its own",
                )
        handover = puts.apply_range(gets.reverse())
        if not handover.is_subset(model.earlier) or not writers.intersect(readers).is_empty():
            raise self.refusal(
                "an element is read by its own writer, or before its last write", self.writes[0], read
            )
        fifo = puts.apply_range(self.fifo_of)
        queued = fifo.apply_range(fifo.reverse()).intersect(model.earlier)
        overtaken = queued.intersect(
            handover.apply_range(model.earlier.reverse()).apply_range(handover.reverse())
        )
        if not overtaken.is_empty():
            raise self.disorder(overtaken, puts, gets, receivers)

    def disorder(
        self, overtaken: isl.Map, puts: isl.Map, gets: isl.Map, receivers: list[_Receiver]
    ) -> ScheduleError:
        model, width, rank = self.model, self.model.width, len(self.buffer.shape)
        journey = puts.reverse().range_product(gets.reverse()).wrap().flatten()
        by_put = model.map(
            f"[{dims('t', width)}] -> [{dims('e', rank)}, {dims('t', width)}, {dims('g', width)}]"
        )
        by_put = by_put.intersect_range(journey)
        values, given = model.sample(overtaken.apply_domain(by_put).apply_range(by_put).wrap().flatten())
        stories, involved = [], []
        for part in (values[: len(values) // 2], values[len(values) // 2 :]):
            element, put, get = part[:rank], part[rank : rank + width], part[rank + width :]
            write = next(w for w in self.writes if put[: 2 * len(w.site.numbers) : 2] == list(w.site.numbers))
            receiver = next(
                r for r in receivers if get[: 2 * len(r.site.numbers) : 2] == list(r.site.numbers)
            )
            read = replace(receiver.reads[0], site=receiver.site)
            stories.append(
                (element_text(write, element), model.describe(write, put), model.describe(read, get))
            )
            involved += [write, read]
        (early, early_put, early_get), (late, late_put, late_get) = stories
        return self.refusal(
            "it is read in another order than it is written",
            *involved,
            witness=f"{early_put} writes {early} before {late_put} writes {late}, but "
            f"{late_get} reads {late} before {early_get} reads {early}{given}",
            remedy="reorder the writer's or the reader's loops, or leave it an array",
        )

    def receive(
        self, receiver: _Receiver, fifos: Stream, gets: isl.Map, arriving: isl.Map, copy: Buffer | None
    ) -> None:
        model, site, span = self.model, receiver.site, receiver.reads[0].span
        item = Buffer(f"{self.buffer.name}_item", self.buffer.dtype, (), span)
        arrives = condition_at(model, site, gets.intersect(receiver.wanted).domain())
        fetch: Block = (Get(fifos, tuple(receiver.index[dim] for dim in self.selecting), item, span=span),)
        otherwise: Expr = self.initial
        if copy:
            fetch += (Store(copy, receiver.index, Load(item), span=span),)
            again = arriving.subtract(gets).intersect(receiver.wanted).domain()
            otherwise = select(
                condition_at(model, site, again), Load(copy, receiver.index, span=span), otherwise
            )
        code = [
            Declare(item, span=span),
            *guarded(arrives, fetch, span, (Store(item, (), otherwise, span=span),)),
        ]
        assert site.stage is not None
        (self.atop[receiver.anchor] if receiver.anchor else self.before[site.stage]).extend(code)
        for read in receiver.reads:
            self.values[read.stmt][Load(self.buffer, receiver.index)] = Load(item, span=read.span)

    def rewritten(self, block: Block) -> Block:
        result: list[Stmt] = []
        for old in block:
            new = with_blocks(old, self.rewritten)
            if values := self.values.get(old):
                new = with_replacements(new, values)
            if isinstance(new, For) and old in self.atop:
                new = replace(new, body=(*self.atop[old], *new.body))
            result += self.before.get(old, ())
            result += self.sent(new, self.puts[old]) if isinstance(new, Store) and old in self.puts else [new]
        return tuple(result)

    def sent(self, store: Store, puts: list[tuple[Expr, Stream]]) -> list[Stmt]:
        code: list[Stmt] = []
        value, span = store.value, store.span
        puts = [(condition, fifos) for condition, fifos in puts if condition != FALSE]
        if value.operands and (self.keeps_array or len(puts) > 1):
            item = Buffer(f"{self.buffer.name}_item", value.dtype, (), span)
            code += [Declare(item, span=span), Store(item, (), value, span=span)]
            value = Load(item, span=span)
        if self.keeps_array:
            code.append(replace(store, value=value))
        for condition, fifos in puts:
            chosen = tuple(store.index[dim] for dim in self.selecting)
            code += guarded(condition, (Put(fifos, chosen, value, span=span),), span)
        return code

    def directives(self, receivers: list[_Receiver]) -> dict[Symbol, dict[str, Any]]:
        """Pipelines each time loop. One that selects a FIFO is unrolled inside it, and unfolded outside."""
        ends = [(w.site, w.index) for w in self.writes] + [(r.site, r.index) for r in receivers]
        changes: dict[Symbol, dict[str, Any]] = {}
        for site, index in ends:
            choosing = symbols_in(*(e for dim, e in enumerate(index) if e and dim in self.selecting))
            loops = [loop for loop in site.loops if isinstance(loop, For) and not loop.spatial]
            timed = [n for n, loop in enumerate(loops) if loop.var not in choosing]
            if timed and loops[timed[-1]].pipeline is None and _can_pipeline(loops[timed[-1]]):
                changes[loops[timed[-1]].var] = {"pipeline": Pipeline()}
            for position, loop in enumerate(loops):
                if loop.var in choosing and constant_trips(loop) is not None:
                    outside = bool(timed) and position < timed[0] and self.is_parallel(loop)
                    changes[loop.var] = {"spatial": True} if outside else {"unroll": 0}
        return changes

    def is_parallel(self, loop: For) -> bool:
        others = carried(self.model, loop, lambda a, b: a.buffer is not self.buffer and not is_handover(a, b))
        return isinstance(loop.start, Const) and not any(others)


def _can_pipeline(loop: For) -> bool:
    return all(constant_trips(inner) is not None and not inner.spatial for inner in loops_in(loop.body))
