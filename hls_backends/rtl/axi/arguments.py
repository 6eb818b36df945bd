"""Chooses how each array argument crosses the design's edge, and rewrites its uses to match."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from allo_like.analysis.effects import Effects
from allo_like.analysis.model import Model
from allo_like.analysis.operands import is_input
from allo_like.errors import KernelError
from allo_like.ir.build import cast, is_op, loop_nest, once
from allo_like.ir.expr import Cast, Expr, Load
from allo_like.ir.interface import WIDEST_MASTER, Interface, item_bytes
from allo_like.ir.names import unused_name
from allo_like.ir.ops import Op
from allo_like.ir.scalars import holding
from allo_like.ir.stmt import Block, Declare, Design, For, Pipeline, Put, Stmt, Store, While
from allo_like.ir.substitute import captured, exchanged, substituted
from allo_like.ir.symbols import Banking, Buffer, Partition, Stream
from allo_like.ir.verify import verify
from allo_like.ir.visit import (
    buffers_in,
    is_straight,
    loaded_by,
    loops_in,
    replaced,
    transform,
    with_blocks,
    with_expressions,
)
from allo_like.lowering.bursts import widened
from hls_backends.rtl.axi.blocking import blocking
from hls_backends.rtl.axi.foresight import starts_processes
from hls_backends.rtl.axi.groups import Group, groups_of
from hls_backends.rtl.axi.order import Order, order_of, with_whole_stages
from hls_backends.rtl.axi.ports import Barrier, Port, extents_of
from hls_backends.rtl.axi.serial import Serial, flat_copy, flattened, is_in_order, serialised
from hls_backends.rtl.axi.transfers import Transfers
from hls_backends.rtl.axi.turns import in_turns
from hls_backends.rtl.lowering.unrolling import unroll

#: A larger array is never copied to the chip whole, unless the schedule says so.
MOST_COPIED_BYTES = 256 * 1024
#: With no width given, a bus grows with the design's appetite up to this.
WIDEST_DEFAULT_BYTES = 64
#: Of one array. Each has a FIFO and a shifter, so above the first number a copy is smaller.
_FEW_PORTS, _MOST_PORTS = 4, 32
_DEPENDS_ON_DATA = "its addresses, or how often it is read, depend on data"


@dataclass
class Edge:
    """What a design's shell has to serve, beside the core's own arguments."""

    ports: list[Port] = field(default_factory=list)
    barriers: list[Barrier] = field(default_factory=list)
    cues: list[Stream] = field(default_factory=list)
    #: The top function's statements, while each of those FIFOs is still one object in them.
    body: Block = ()
    serials: dict[str, Serial] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: No put may overtake an earlier get, since an element is read and then overwritten.
    relays: bool = False


def reach_arguments(design: Design, interfaces: Mapping[str, Interface]) -> tuple[Design, Edge]:
    """The design has no call and no fill left."""
    names = {name for name, interface in interfaces.items() if interface.kind != "ap_memory"}
    crossing = [p for p in design.top.signature if isinstance(p, Buffer) and p.shape and p.name in names]
    if not crossing:
        return design, Edge()
    in_memory = [array for array in crossing if interfaces[array.name].kind == "m_axi"]
    planner = _Planner(
        design.with_functions(replace(design.top, body=with_whole_stages(design.top, in_memory)))
    )
    for array in crossing:
        planner.place(array, interfaces[array.name])
    return verify(planner.finish(), after="reach_arguments"), planner.edge


class _Planner:
    def __init__(self, design: Design) -> None:
        self.design, self.top = design, design.top
        self.effects = Effects(design)
        # Rewriting one array changes nothing about the order of another's uses.
        self.model = Model(design, self.top.body)
        self.reads, self.writes = self.effects.of(self.top.body)
        self.body = self.top.body
        self.transfers = Transfers([param.name for param in self.top.signature])
        self.edge = Edge(self.transfers.ports, self.transfers.barriers, self.transfers.cues)
        self.exchanges: dict[Buffer, Buffer] = {}
        self.copies: list[Stmt] = []
        self.loads: list[Stmt] = []
        self.stores: list[Stmt] = []

    def place(self, array: Buffer, interface: Interface) -> None:
        if interface.kind == "s_axilite":
            banking = tuple(Banking(dim, Partition.Complete, n) for dim, n in enumerate(array.shape))
            self.exchanges[array] = replace(array, banking=banking, packing=None, memory=None)
            self.body = exchanged(self.body, {array: self.exchanges[array]})
            return
        self.exchanges[array] = replace(array, banking=(), packing=None, memory=None)
        size = item_bytes(array.dtype)
        if interface.kind == "m_axi" and 8 * size > WIDEST_MASTER:
            raise KernelError(
                f"the elements of {array.name} are wider than the {WIDEST_MASTER} bits of any AXI master",
                array.span,
                remedy=f'use narrower elements, or s.interface(s.{array.name}, "ap_memory")',
            )
        if interface.kind == "m_axi":
            self._in_memory(
                array, interface.width // 8 if interface.width else max(size, WIDEST_DEFAULT_BYTES)
            )
        else:
            self._on_stream(array, (interface.width or 0) // (8 * size) or 1)

    def _grouped(self, body: Block, array: Buffer, bus_bytes: int) -> tuple[Block, list[Group]]:
        lanes = {array: bus_bytes // item_bytes(array.dtype)}
        body = _unrolled(widened(_hoisted(body, array), lanes), array, self.effects)
        return body, groups_of(self.design, body, array, bus_bytes)

    def _in_memory(self, array: Buffer, bus_bytes: int) -> None:
        order = order_of(self.model, array)
        body, groups = self._grouped(self.body, array, bus_bytes)
        obstacle = order.obstacle or _obstacle(groups, order)
        fits = array.size * item_bytes(array.dtype) <= MOST_COPIED_BYTES
        if fits and (why := obstacle or _waste(array, groups)):
            self._copy_locally(array, f"{why}; cache_read or cache_write at a loop would move tiles instead")
            outer = self.exchanges[array]
            wanted = array in self.top.params and is_input(self.model, array), array in self.writes
            for is_output in (way for way in (False, True) if wanted[way]):
                copy = _copy(array, outer, is_output, Pipeline(burst=True))
                self._add_copy(
                    self.transfers.stream(*self._grouped(copy, outer, bus_bytes), False), array, is_output
                )
        elif obstacle and self._in_turns(array, bus_bytes):
            self.edge.notes.append(
                f"{array.name} streams in turns, since it is used again after it is written"
            )
        elif obstacle:
            self.edge.notes.append(
                f"each use of {array.name} waits for memory, because {obstacle}, and it is too large to "
                "copy; work on tiles of it, with cache_read or cache_write"
            )
            self.body = blocking(_hoisted(self.body, array), array, self.transfers)
        elif groups:
            self._note_cues(groups)
            self.edge.relays |= order.overwrites_read
            self.body = self.transfers.stream(body, groups, order.overwrites_read)

    def _in_turns(self, array: Buffer, bus_bytes: int) -> bool:
        """Streams the array that way, if it can be."""
        cut = in_turns(self.design, _hoisted(self.body, array), array)
        if not cut:
            return False
        body, groups = self._grouped(cut[0], array, bus_bytes)
        turns = [(turn, own) for turn in cut[1] if (own := list(filter(turn.holds, groups)))]
        if _obstacle(groups, Order()) or any(_obstacle(own, turn.order) for turn, own in turns):
            return False
        self._note_cues(groups)
        self.edge.relays |= any(turn.order.overwrites_read for turn, _ in turns)
        self.body = self.transfers.stream_in_turns(body, turns)
        return True

    def _note_cues(self, groups: Sequence[Group]) -> None:
        for name, line in {(g.array.name, g.around[g.cue.loop].span.line): None for g in groups if g.cue}:
            self.edge.notes.append(
                f"the loop at line {line} waits once each time for {name}, because {_DEPENDS_ON_DATA}"
            )

    def _on_stream(self, array: Buffer, lanes: int) -> None:
        is_output = array in self.writes or array in self.top.results
        if is_output and array in self.top.params and is_input(self.model, array):
            raise KernelError(
                f"{array.name} cannot leave on a stream: the kernel may read or keep its old contents",
                array.span,
                remedy="write every element before reading it, or use m_axi",
            )
        bus_bytes = lanes * item_bytes(array.dtype)
        body, groups = self._grouped(self.body, array, bus_bytes)
        name = unused_name(f"{array.name}_items", [param.name for param in self.top.signature])
        if is_in_order(groups, lanes):
            self.body, self.edge.serials[array.name] = serialised(body, groups[0], lanes, name)
            return
        self._copy_locally(array, "it is not used once, in order")
        outer = self.exchanges[array] if lanes == 1 else flattened(array)
        copy = (
            _copy(array, outer, is_output, None) if lanes == 1 else flat_copy(array, outer, is_output, lanes)
        )
        (group,) = groups_of(self.design, copy, outer, bus_bytes)
        copy, self.edge.serials[array.name] = serialised(copy, group, lanes, name)
        self._add_copy(copy, array, is_output)

    def _copy_locally(self, array: Buffer, why: str) -> None:
        """The array itself, with its banks and words, becomes the copy."""
        self.edge.notes.append(f"{array.name} is copied to the chip whole, because {why}")
        self.copies.append(Declare(array, span=array.span))

    def _add_copy(self, copy: Block, array: Buffer, is_output: bool) -> None:
        (self.stores if is_output else self.loads).append(once(f"{array.name}_copy", copy, array.span))

    def finish(self) -> Design:
        top, anchor = self.top, next(iter(self.exchanges)).span
        body, dataflow = self.body, top.dataflow
        if self.copies:
            stages = {"load": self.loads, "store": self.stores}
            first, last = (
                [once(name, tuple(copies), anchor, dataflow=True)] if len(copies) > 1 else copies
                for name, copies in stages.items()
            )
            body = (
                *self.copies,
                *first,
                *([once("main", body, anchor, True)] if dataflow else body),
                *last,
            )
            dataflow = False
        if self.transfers.askers:
            askers = (once(name, loops, anchor) for name, loops in self.transfers.askers)
            cues = (Declare(stream, span=anchor) for stream in self.transfers.cues)
            body = (once("edge", (*cues, *askers, once("main", body, anchor, dataflow)), anchor, True, True),)
            dataflow = False
        self.edge.body = body
        streams: list[Stream] = [s for port in self.edge.ports for s in (port.requests, port.replies) if s]
        streams += [s for barrier in self.edge.barriers for s in (barrier.arrival, *barrier.releases)]
        streams += [serial.stream for serial in self.edge.serials.values()]
        params = (self.exchanges.get(p, p) if isinstance(p, Buffer) else p for p in top.params)
        results = tuple(self.exchanges.get(result, result) for result in top.results)
        return self.design.with_functions(
            replace(top, params=(*params, *streams), results=results, body=body, dataflow=dataflow)
        )


def _copy(local: Buffer, outer: Buffer, is_output: bool, pipeline: Pipeline | None) -> Block:
    source, target = (local, outer) if is_output else (outer, local)

    def move(index: tuple[Expr, ...]) -> Block:
        return (Store(target, index, Load(source, index), span=local.span),)

    names = [f"{local.name}_i{dim}" for dim in range(len(local.shape))]
    nest = loop_nest(names, extents_of(outer), move, local.span)
    innermost = loops_in(nest)[-1]
    return replaced(nest, {innermost: (replace(innermost, pipeline=pipeline),)})


def _obstacle(groups: Sequence[Group], order: Order) -> str:
    writers = [group for group in groups if group.writes]
    if any(not group.foreseen for group in groups if not group.writes):
        return _DEPENDS_ON_DATA
    if any(group.array in loaded_by(*touch.index) for group in writers for touch in group.touches):
        return "it holds its own subscripts"
    if order.overwrites_written and sum(group.instances for group in writers) > 1:
        return "an element is written in several places"
    if any(loop.units > 1 for group in groups for loop in group.loops):
        return "parallel units read it"
    return "it is used in too many places at once" * (sum(g.instances for g in groups) > _MOST_PORTS)


def _waste(array: Buffer, groups: Sequence[Group]) -> str:
    """Why a copy would be better than streaming the array as it is used. A schedule's own tiles stand."""
    if any(group.cue for group in groups):
        return _DEPENDS_ON_DATA
    if sum(group.instances for group in groups) > _FEW_PORTS:
        return "it is used in many places at once"
    for group in groups:
        if not all(_only_moves(touch.access.stmt) for touch in group.touches):
            if group.count * min(group.lanes, abs(group.step) or 1) > 2 * array.size:
                return "its elements are used many times"
            if not group.sequential and group.count > 1:
                return "it is not used in the order of its addresses"
    return ""


def _only_moves(stmt: Stmt) -> bool:
    def is_element(value: Expr) -> bool:
        if is_op(value, Op.SELECT):
            return any(map(is_element, value.operands[1:]))
        # By now, an element of another array may be a lane of a chunk.
        unwraps = isinstance(value, Cast) or is_op(value, Op.BITCAST) or is_op(value, Op.SHR)
        return is_element(value.operands[0]) if unwraps else isinstance(value, Load)

    return isinstance(stmt, Store | Put) and is_element(stmt.value)


def _hoisted(block: Block, array: Buffer) -> Block:
    """Moves the array out of the bounds and conditions that stand around loops."""

    def hoist(stmt: Stmt) -> Stmt | Block:
        setup: list[Stmt] = []

        def held(value: Expr) -> Expr:
            if array not in loaded_by(value):
                return value
            # A bound's range says how far its loop can be unrolled.
            return captured(f"{array.name}_held", cast(value, holding(value.lo, value.hi)), setup, stmt)

        if is_straight(stmt):
            return stmt
        new = with_expressions(stmt, held)
        if setup and isinstance(new, While):
            new = replace(new, body=(*new.body, *substituted((setup[-1],), {})))
        return (*setup, new) if setup else stmt

    return transform(block, hoist)


def _unrolled(block: Block, array: Buffer, effects: Effects) -> Block:
    """Unrolls the loops around the array's uses now, so that neighbouring lanes can be seen."""
    result: list[Stmt] = []
    for stmt in block:
        if array not in buffers_in([stmt]):
            result.append(stmt)
        elif (
            isinstance(stmt, For)
            and (stmt.unroll != 1 or stmt.pipeline)
            and not any(map(starts_processes, loops_in([stmt])))
        ):
            result += _hoisted(unroll((stmt,), effects), array)
        else:
            result.append(with_blocks(stmt, lambda inner: _unrolled(inner, array, effects)))
    return tuple(result)
