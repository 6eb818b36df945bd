"""Rewrites the uses of an array in the host's memory as traffic on ports.

A read gets a process of its own, which runs the same loops ahead of it and asks for its elements. A write is
posted.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from allo_like.analysis.accesses import Access
from allo_like.errors import Span
from allo_like.ir.build import FALSE, TRUE, all_of, cast, guarded
from allo_like.ir.expr import Expr, Load
from allo_like.ir.linear import Linear
from allo_like.ir.names import unused_name
from allo_like.ir.scalars import BOOL, AlloType
from allo_like.ir.stmt import Block, For, Get, If, Put, Stmt, Store
from allo_like.ir.substitute import is_inside
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import block_around
from hls_backends.rtl.axi.asking import Prelude, asker
from hls_backends.rtl.axi.edits import Edits, scalar, stamp
from hls_backends.rtl.axi.foresight import Foresight
from hls_backends.rtl.axi.groups import Group, ids_of, unchecked
from hls_backends.rtl.axi.order import common_path
from hls_backends.rtl.axi.ports import Barrier, MemoryStream, Port, chunk_type, lane_of, request, request_type
from hls_backends.rtl.axi.turns import Turn


class Transfers:
    """Collects the ports of a design, and the processes that ask ahead."""

    def __init__(self, taken: Sequence[str]) -> None:
        self.ports: list[Port] = []
        self.barriers: list[Barrier] = []
        self.askers: list[tuple[str, Block]] = []
        #: The FIFOs from the kernel to those.
        self.cues: list[Stream] = []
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
            self._serve(group, edits, foresee, lambda _: ())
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
                self._serve(group, edits, foresee, partial(self._wait_in, loop, barrier))
        return edits.applied(body)

    def _wait(self, barrier: Barrier, at: Stmt) -> Block:
        barrier.releases.append(release := self._fifo(barrier.array, "release", BOOL, (), True))
        steps: list[Stmt] = []
        released = scalar(release.name, BOOL, at, steps)
        return (*steps, Get(release, (), released, span=at.span))

    def _wait_in(self, turn: For, barrier: Barrier, loop: For) -> Block:
        """A process that is cued within the turn never sees its start, and the kernel has waited for it."""
        return self._wait(barrier, loop) if loop is turn else ()

    def _cue_fifo(self, array: Buffer, dtype: AlloType, grid: Sequence[For]) -> Stream:
        self.cues.append(self._fifo(array, "cues", dtype, grid, True))
        return self.cues[-1]

    def _serve(self, group: Group, edits: Edits, foresee: Foresight, prelude: Prelude) -> None:
        port = self.port(group.array, group.writes, group.grid, group)
        for touch in group.touches:
            edits.checks[touch.access.stmt] += _checks(touch.access)
        if group.writes:
            _post(group, port, edits)
        else:
            assert port.replies
            receive(group, port.replies, edits)
            cue_fifo = partial(self._cue_fifo, group.array)
            self.askers.append(
                (port.requests.name, asker(group, port.requests, foresee, prelude, cue_fifo, edits))
            )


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
