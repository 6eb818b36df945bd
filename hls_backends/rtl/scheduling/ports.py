"""Rewrites that take pressure off memories: sharing a port, and forwarding stores to loads."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from allo_like.ir import build
from allo_like.ir.expr import Expr, Var
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL, integer, raw_type
from allo_like.ir.symbols import Symbol
from allo_like.ir.visit import subexpressions
from hls_backends.rtl.scheduling.banks import Bank
from hls_backends.rtl.scheduling.graph import Edge, Graph, Kind, Node
from hls_backends.rtl.scheduling.hazards import exclusive
from hls_backends.rtl.scheduling.values import calc, choice, every, rebuilt, some


def ports_for(bank: Bank, kind: Kind, crowded: bool) -> tuple[int, ...]:
    """The ports that a load or a store may use, best first.

    Unless the bank is crowded, one port reads and the other writes, which LUT RAM can do too.
    """
    storage = bank.buffer.memory.storage_type if bank.buffer.memory else None
    if storage in ("RAM_1P", "ROM_1P"):
        return (0,)
    if kind is Kind.LOAD:
        return (0, 1) if crowded and storage != "RAM_S2P" else (0,)
    return (1, 0) if crowded and storage not in ("RAM_S2P", "RAM_2P", "RAM_1WNR") else (1,)


def cycles_needed(nodes: list[Node], crowded: bool = True) -> int:
    """For one iteration's accesses of one bank."""
    allowed = [frozenset(ports_for(node.bank, node.kind, crowded)) for node in nodes]
    return max(-(-sum(each <= ports for each in allowed) // len(ports)) for ports in ({0}, {1}, {0, 1}))


def substitute(graph: Graph, values: dict[Expr, Expr]) -> None:
    graph.rewrite(lambda value, operands: values.get(value) or rebuilt(value, operands))


def share_ports(graph: Graph, ii: int) -> None:
    """Makes one access out of those that never happen together, where there are too many for `ii`."""
    crowds = [n for n in graph.by_target(Kind.LOAD, Kind.STORE).values() if cycles_needed(n) > ii]
    crowds += [n for n in graph.by_target(Kind.GET, Kind.PUT).values() if len(n) > 1]
    if not crowds:
        return
    leaders: dict[Node, Node] = {}
    members: dict[Node, list[Node]] = {}
    predecessors = _predecessors(graph)
    for nodes in crowds:
        own: list[Node] = []
        loads_at: dict[tuple[Expr, ...], list[Node]] = defaultdict(list)
        for node in nodes:
            same = loads_at[node.inputs[1:]] if node.kind is Kind.LOAD else []
            # An access that always happens excludes no other, so only a load of its address can take it.
            for leader in same if node.inputs[0].lo else own:
                if all(_can_share(other, node) for other in members[leader]) and _unrelated(
                    leader, node, predecessors, leaders
                ):
                    leaders[node] = leader
                    members[leader].append(node)
                    predecessors[leader] |= predecessors[node]
                    break
            else:
                own.append(node)
                same.append(node)
                members[node] = [node]
    for leader, group in members.items():
        leader.guards = tuple(guard for node in group for guard in node.guards)
        leader.inputs = (
            some(node.inputs[0] for node in group),
            *(_whichever(group, position) for position in range(1, len(leader.inputs))),
        )
    graph.effects = [node for node in graph.effects if node not in leaders]
    moved = (
        replace(e, source=leaders.get(e.source, e.source), sink=leaders.get(e.sink, e.sink))
        for e in graph.edges
    )
    graph.edges = list(dict.fromkeys(edge for edge in moved if edge.source is not edge.sink))
    substitute(
        graph,
        {node.result: leader.result for node, leader in leaders.items() if node.result and leader.result},
    )


def _can_share(a: Node, b: Node) -> bool:
    alike = (a.kind, a.tries) == (b.kind, b.tries)
    return alike and (exclusive(a, b) or (a.kind is Kind.LOAD and a.inputs[1] == b.inputs[1]))


def _predecessors(graph: Graph) -> dict[Node, set[Node]]:
    producers = {node.result: node for node in graph.effects if node.result}
    sources: dict[Expr, frozenset[Node]] = {}
    for value in graph.values():
        own = frozenset([producers[value]] if value in producers else [])
        sources[value] = own.union(*(sources[operand] for operand in value.operands))
    found = {node: set[Node]().union(*(sources[value] for value in node.inputs)) for node in graph.effects}
    for edge in graph.edges:
        if not edge.distance:
            found[edge.sink].add(edge.source)
    return found


def _unrelated(a: Node, b: Node, predecessors: dict[Node, set[Node]], leaders: dict[Node, Node]) -> bool:
    """Whether neither has to come before the other in an iteration."""
    for start, goal in ((a, b), (b, a)):
        pending, seen = [start], {start}
        while pending:
            earlier = {leaders.get(node, node) for node in predecessors[pending.pop()]} - seen
            if goal in earlier:
                return False
            seen |= earlier
            pending += earlier
    return True


def _whichever(group: list[Node], position: int) -> Expr:
    enables: dict[Expr, list[Expr]] = defaultdict(list)
    for node in group:
        enables[node.inputs[position]].append(node.inputs[0])
    cases = [(some(any_of), value) for value, any_of in enables.items()]
    while len(cases) > 1:
        pairs = itertools.zip_longest(cases[::2], cases[1::2])
        cases = [(some([a[0], b[0]]), choice(a[0], a[1], b[1])) if b else a for a, b in pairs]
    return cases[0][1]


def forward_stores(graph: Graph, banks: Sequence[Bank], depth: int) -> None:
    """Keeps the stores of the last `depth` iterations in registers, so that loads need not wait for them."""
    # The graph is rewritten once for all the loads, since a banked array has hundreds. That will not do if
    # one load's answer is part of another's address, which the replacement then holds too.
    answers = {node.result for node in graph.of_kind(Kind.LOAD)}
    is_indirect = not answers.isdisjoint(subexpressions(node.inputs[1] for node in graph.of_kind(Kind.LOAD)))
    fresher: dict[Expr, Expr] = {}

    def refresh(stale: Expr, value: Expr) -> None:
        if is_indirect:
            substitute(graph, {stale: value})
        else:
            fresher[stale] = value

    accesses = graph.by_target(Kind.LOAD, Kind.STORE)
    for bank in banks:
        stores = [node for node in accesses[bank] if node.kind is Kind.STORE]
        if len(stores) != 1:
            continue
        (store,) = stores
        behind = {edge.sink for edge in graph.edges if edge.source is store and not edge.distance}
        waiting = [
            edge
            for edge in graph.edges
            if edge.source is store and edge.sink.kind is Kind.LOAD and edge.sink not in behind
            if edge.distance <= depth
        ]
        if waiting:
            _forward(graph, store, waiting, depth, refresh)
    if fresher:
        substitute(graph, fresher)


def _forward(
    graph: Graph, store: Node, waiting: list[Edge], depth: int, refresh: Callable[[Expr, Expr], None]
) -> None:
    bank = store.bank
    types = (BOOL, integer(bank.address_width, False), raw_type(bank.buffer.dtype))
    history = [
        [
            Symbol(f"{bank.name}_{role}{age}", dtype, store.span)
            for role, dtype in zip(("stored", "at", "was"), types, strict=True)
        ]
        for age in range(1, depth + 1)
    ]
    for edge in waiting:
        load = edge.sink
        assert isinstance(load.result, Var)
        stale, load.result = load.result, Var(replace(load.result.symbol))
        address = build.bare(build.cast(load.inputs[1], types[1]))
        value: Expr = load.result
        for stored, at, was in reversed(history[edge.distance - 1 :]):
            value = choice(every([Var(stored), calc(Op.EQ, address, Var(at))]), Var(was), value)
        refresh(stale, value)
        graph.edges[graph.edges.index(edge)] = replace(edge, distance=depth + 1)
    newer: tuple[Expr, ...] = store.inputs
    for symbols in history:
        graph.initial[symbols[0]] = 0
        for symbol, value in zip(symbols, newer, strict=True):
            graph.add_register(symbol, build.TRUE, value)
        newer = tuple(map(Var, symbols))
