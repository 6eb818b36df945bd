"""Rewrites the uses of an array in the host's memory as traffic on ports.

A read gets a process of its own, which runs the same loops ahead of it and asks for its elements. A write is
posted.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from allo_like.analysis.accesses import Access
from allo_like.analysis.trips import most_trips
from allo_like.errors import Span
from allo_like.ir.build import (
    FALSE,
    TRUE,
    all_of,
    cast,
    exact,
    guarded,
    negation,
)
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.linear import Linear
from allo_like.ir.names import unused_name
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL, AlloType
from allo_like.ir.stmt import Block, Declare, For, Get, If, Put, Stmt, Store
from allo_like.ir.substitute import is_inside, substituted
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import (
    block_around,
    transform,
    with_blocks,
    with_replacements,
)
from hls_backends.rtl.axi.groups import Foresight, Group, unchecked
from hls_backends.rtl.axi.order import common_path
from hls_backends.rtl.axi.ports import (
    Barrier,
    MemoryStream,
    Port,
    chunk_type,
    lane_of,
    request,
    request_type,
)
from hls_backends.rtl.axi.turns import Turn


@dataclass
class Edits:
    """Changes to statements, made all at once so that each is still the object that an analysis found."""

    before: dict[Stmt, list[Stmt]] = field(default_factory=lambda: defaultdict(list))
    after: dict[Stmt, list[Stmt]] = field(default_factory=lambda: defaultdict(list))
    #: These come just before the statement, and read what it reads.
    checks: dict[Stmt, list[Stmt]] = field(default_factory=lambda: defaultdict(list))
    loads: dict[Stmt, dict[Expr, Expr]] = field(default_factory=lambda: defaultdict(dict))
    #: What stands for a store, given its value.
    stores: dict[Stmt, Callable[[Expr], Block]] = field(default_factory=dict)

    def applied(self, block: Block) -> Block:
        result: list[Stmt] = []
        for old in block:
            loads = self.loads.get(old, {})
            new = with_blocks(with_replacements(old, loads) if loads else old, self.applied)
            result += self.before.get(old, ())
            result += transform(
                tuple(self.checks.get(old, ())), partial(with_replacements, replacements=loads)
            )
            result += self.stores[old](new.value) if old in self.stores and isinstance(new, Store) else [new]
            result += self.after.get(old, ())
        return tuple(result)


def scalar(name: str, dtype: AlloType, at: Stmt, into: list[Stmt], first: int | None = None) -> Buffer:
    """A new local, declared at the end of `into`."""
    buffer = Buffer(name, dtype, (), at.span)
    into.append(Declare(buffer, span=at.span))
    into += [] if first is None else [Store(buffer, (), Const(first, dtype), span=at.span)]
    return buffer


def stamp(token: Buffer, at: Stmt) -> Stmt:
    return Store(token, (), TRUE, span=at.span)


def ids_of(grid: Sequence[For]) -> tuple[Expr, ...]:
    return tuple(exact(Op.SUB, Var(loop.var), loop.start.lo) for loop in grid)


class Transfers:
    """Collects the ports of a design, and the processes that ask ahead."""

    def __init__(self, taken: Sequence[str]) -> None:
        self.ports: list[Port] = []
        self.barriers: list[Barrier] = []
        self.askers: list[tuple[str, Block]] = []
        self._taken = list(taken)

    def _fifo(
        self, array: Buffer, role: str, dtype: AlloType, grid: Sequence[For], blocking: bool
    ) -> MemoryStream:
        self._taken.append(unused_name(f"{array.name}_{role}", self._taken))
        shape = tuple(loop.stop.hi - loop.start.lo for loop in grid)
        return MemoryStream(self._taken[-1], dtype, shape, array.span, blocking=blocking)

    def port(self, array: Buffer, writes: bool, grid: Sequence[For], group: Group | None = None) -> Port:
        """A blocking one, unless it is for a group."""
        stream = partial(self._fifo, array, grid=grid, blocking=not group)
        lanes = group.lanes if group else 1
        requests = stream("writes" if writes else "reads", request_type(array, lanes, writes))
        replies = (
            None if writes and group else stream("replies", BOOL if writes else chunk_type(array, lanes))
        )
        pace = (False, group.sequential, group.count) if group else (True, False, 1)
        self.ports.append(Port(array, writes, lanes, requests, replies, *pace))
        return self.ports[-1]

    def stream(self, body: Block, groups: Sequence[Group], needs_token: bool) -> Block:
        edits, foresee = Edits(), Foresight(body)
        if needs_token:
            _keep_in_order(body, groups, edits)
        for group in groups:
            self._serve(group, edits, foresee, {})
        return edits.applied(body)

    def stream_in_turns(self, body: Block, turns: Sequence[tuple[Turn, Sequence[Group]]]) -> Block:
        edits, foresee, array = Edits(), Foresight(body), turns[0][1][0].array
        token = scalar(f"{array.name}_turns", BOOL, body[0], edits.before[body[0]])
        for turn, groups in turns:
            loop = next(loop for loop in groups[0].loops if loop.var is turn.loop.var)
            barrier = Barrier(array, self._fifo(array, "arrival", BOOL, (), True), [])
            self.barriers.append(barrier)
            arrive = Put(barrier.arrival, (), TRUE, span=loop.span)
            edits.before[loop.body[0]] += stamp(token, loop), arrive, *self._wait(barrier, loop)
            if turn.order.overwrites_read:
                _keep_in_order(body, groups, edits)
            for group in groups:
                self._serve(group, edits, foresee, {} if group.writes else {loop: self._wait(barrier, loop)})
        return edits.applied(body)

    def _wait(self, barrier: Barrier, at: Stmt) -> Block:
        barrier.releases.append(release := self._fifo(barrier.array, "release", BOOL, (), True))
        steps: list[Stmt] = []
        released = scalar(release.name, BOOL, at, steps)
        return (*steps, Get(release, (), released, span=at.span))

    def _serve(self, group: Group, edits: Edits, foresee: Foresight, waits: Mapping[Stmt, Block]) -> None:
        """`waits` has what the process that asks ahead does first in a loop."""
        port = self.port(group.array, group.writes, group.grid, group)
        for touch in group.touches:
            edits.checks[touch.access.stmt] += _checks(touch.access)
        if group.writes:
            _post(group, port, edits)
        else:
            assert port.replies
            receive(group, port.replies, edits)
            self.askers.append((port.requests.name, _asker(group, port, foresee, waits)))


def _keep_in_order(body: Block, groups: Sequence[Group], edits: Edits) -> None:
    paths = [(*group.around, group.stretch[0]) for group in groups]
    shared = common_path(paths)
    first = block_around(body, paths[0][min(len(shared), len(paths[0]) - 1)])[0]
    # The arms of one branch have no block in common but the one around it.
    first = shared[-1] if shared and isinstance(shared[-1], If) else first
    token = scalar(f"{groups[0].array.name}_order", BOOL, first, edits.before[first])
    for group in groups:
        edits.before[group.stretch[0]].append(stamp(token, group.stretch[0]))


def _checks(access: Access) -> list[Stmt]:
    """Evaluates the subscripts that a simulation has to check, which the address no longer does."""
    doubtful = [e for e in access.index if e and unchecked(e) != e]
    conditions = access.site.conditions[sum(isinstance(stmt, If) for stmt in access.site.path[:-1]) :]
    steps: list[Stmt] = []
    for subscript in doubtful:
        held = scalar("subscript", subscript.dtype, access.stmt, steps)
        steps += guarded(all_of(conditions), (Store(held, (), subscript, span=access.span),), access.span)
    return steps


def receive(group: Group, replies: Stream, edits: Edits) -> None:
    """Gets each chunk at the start of the stretch, and reads its lanes in place of the array."""
    first = group.stretch[0]
    for chunk in group.chunks:
        steps = edits.before[first]
        held = scalar(
            f"{group.array.name}_chunk", replies.dtype, first, steps, 0 if group.condition else None
        )
        steps += guarded(
            all_of(group.condition), (Get(replies, ids_of(group.grid), held, span=first.span),), first.span
        )
        for lane, touches in enumerate(chunk.lanes):
            for touch in touches:
                load = Load(group.array, tuple(filter(None, touch.access.index)))
                edits.loads[touch.access.stmt][load] = lane_of(Load(held), lane, group.array.dtype)


def gather(group: Group, edits: Edits, send: Callable[[Linear, list[Expr], list[Expr]], Stmt]) -> None:
    """Holds what the stretch stores, and sends each chunk, with a bit for each lane, at its end."""
    array, first, last = group.array, group.stretch[0], group.stretch[-1]
    for chunk in group.chunks:
        wanted: list[Expr] = []
        values: list[Expr] = []
        for touches in chunk.lanes:
            value = scalar(f"{array.name}_lane", array.dtype, first, edits.before[first], 0)
            stored = scalar(f"{array.name}_stored", BOOL, first, edits.before[first], 0)
            wanted.append(Load(stored) if touches else FALSE)
            values.append(Load(value))
            for touch in touches:
                inside = TRUE if touch.certain else cast(is_inside(array, touch.index), BOOL)
                edits.stores[touch.access.stmt] = partial(_held, value, stored, inside, touch.access.span)
        edits.after[last] += guarded(all_of(group.condition), (send(chunk.first, wanted, values),), last.span)


def _held(value: Buffer, stored: Buffer, inside: Expr, span: Span, new: Expr) -> Block:
    return Store(value, (), new, span=span), Store(stored, (), inside, span=span)


def _post(group: Group, port: Port, edits: Edits) -> None:
    def send(first: Linear, wanted: list[Expr], values: list[Expr]) -> Stmt:
        asked = request(group.array, first, wanted, values)
        return Put(port.requests, ids_of(group.grid), asked, span=group.touches[0].access.span)

    gather(group, edits, send)


def _asker(group: Group, port: Port, foresee: Foresight, waits: Mapping[Stmt, Block]) -> Block:
    """The loops and branches around the group, with nothing in them but its requests."""

    def ahead(expr: Expr) -> Expr:
        known = foresee(expr)
        assert known
        return known

    span = group.touches[0].access.span
    asked = (request(group.array, c.first, [group.wanted(lane) for lane in c.lanes]) for c in group.chunks)
    puts = tuple(Put(port.requests, ids_of(group.grid), word, span=span) for word in asked)
    body = guarded(all_of(group.condition), puts, span)
    for outer, inner in reversed(list(itertools.pairwise([*group.around, group.stretch[0]]))):
        if isinstance(outer, For):
            spatial = outer.spatial and most_trips(outer) > 1
            body = (*waits.get(outer, ()), *body)
            loop = For(outer.var, ahead(outer.start), ahead(outer.stop), body, span=outer.span)
            body = (replace(loop, spatial=spatial),)
        else:
            assert isinstance(outer, If)
            condition = ahead(outer.condition)
            body = guarded(condition if inner in outer.then else negation(condition), body, outer.span)
    return substituted(body, {})
