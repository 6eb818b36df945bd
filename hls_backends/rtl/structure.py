"""The processes of a built design and what joins them, for the report's graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

from allo_like.analysis.effects import Effects
from allo_like.ir.stmt import Call, Design, Function, View
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import transform
from hls_backends.manifest import FifoEnd, Node, Step
from hls_backends.rtl.axi.arguments import Edge
from hls_backends.rtl.building.instances import outer_bank
from hls_backends.rtl.building.workshop import Built
from hls_backends.rtl.scheduling.banks import Bank


def _below(path: str, name: str) -> str:
    return ".".join(filter(None, (path, name)))


@dataclass(frozen=True)
class _Scope:
    """One instance, and what its parameters stand for in the instance around it."""

    path: str
    views: Mapping[Buffer, View]
    outer: _Scope | None = None

    def array(self, buffer: Buffer) -> str:
        if self.outer and buffer in self.views:
            return self.outer.array(self.views[buffer].buffer)
        return _below(self.path, buffer.name)

    def fifo(self, bank: Bank) -> FifoEnd:
        if self.outer and bank.buffer in self.views:
            return self.outer.fifo(outer_bank(self.views[bank.buffer], bank))
        return FifoEnd(self.array(bank.buffer), _below(self.path, bank.name))


def _own_arrays(effects: Effects, function: Function) -> tuple[list[Buffer], list[Buffer]]:
    """Those that it reads and writes itself, and that another process or the caller can see."""
    body = transform(function.body, lambda stmt: () if isinstance(stmt, Call) else stmt)
    reads, writes = (
        sorted((b for b in used if not isinstance(b, Stream)), key=lambda buffer: buffer.name)
        for used in (effects.reads(body), effects.writes(body))
    )
    return reads, writes


def _with_arguments(node: Node, edge: Edge) -> Node:
    """The streams to a bus stand for the array that they carry, and an array of its name for a copy."""
    carried = {s.name: (p.array.name, p.writes) for p in edge.ports for s in (p.requests, p.replies) if s}
    fed = {end.stream for end in node.puts}
    carried |= {s.stream.name: (name, s.stream.name in fed) for name, s in edge.serials.items()}
    outside = {name for name, _ in carried.values()}
    used = dict.fromkeys(carried[end.stream] for end in (*node.gets, *node.puts) if end.stream in carried)
    reads, writes = (
        (
            *(f"{name} on chip" if name in outside else name for name in own),
            *(name for name, is_written in used if is_written == writing),
        )
        for own, writing in ((node.reads, False), (node.writes, True))
    )
    hidden = {*carried, *(s.name for barrier in edge.barriers for s in (barrier.arrival, *barrier.releases))}
    gets, puts = (tuple(end for end in ends if end.stream not in hidden) for ends in (node.gets, node.puts))
    return replace(node, reads=reads, writes=writes, gets=gets, puts=puts)


def nodes_of(design: Design, top: Built, edge: Edge) -> tuple[Node, ...]:
    own_arrays = cache(partial(_own_arrays, Effects(design)))

    def visit(call: Call, built: Built, scope: _Scope, step: Step | None) -> Iterator[Node]:
        function = design.functions[call.callee]
        inner = [
            (placed, child, design.functions[placed.callee].views(placed))
            for placed, child in built.facts.placed
        ]
        if not function.dataflow:
            passed = {view.buffer for _, _, views in inner for view in views.values()}
            reads, writes = (
                tuple(dict.fromkeys(scope.array(b) for b in used if b in passed or b in function.signature))
                for used in own_arrays(function)
            )
            gets, puts = (
                tuple(
                    scope.fifo(bank)
                    for bank, pins in built.pins.items()
                    if isinstance(bank.buffer, Stream) and role in pins and bank.buffer not in passed
                )
                for role in ("dout", "din")
            )
            name = scope.path or function.name
            # One that only starts others has no place in the graph.
            if reads or writes or gets or puts or not inner:
                yield Node(name, function.name, call.point, call.span, reads, writes, gets, puts, step)
        for placed, child, views in inner:
            found = built.facts.steps.get(placed)
            timing = found and found._replace(group=_below(scope.path, found.group))
            yield from visit(placed, child, _Scope(_below(scope.path, placed.instance), views, scope), timing)

    nodes = visit(Call(design.top_name, (), span=design.top.span), top, _Scope("", {}), None)
    return tuple(_with_arguments(node, edge) if edge.ports or edge.serials else node for node in nodes)
