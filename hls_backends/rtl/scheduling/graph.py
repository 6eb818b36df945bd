"""One iteration of a region as a dataflow graph with no branches.

Values are the IR's own exact integer expressions. Their leaves are constants, symbols from outside the
region, and the results of the nodes that read a register, a memory or a FIFO.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from allo_like.errors import GENERATED, Span
from allo_like.ir import build
from allo_like.ir.expr import Expr, Var
from allo_like.ir.stmt import Assert, Print
from allo_like.ir.symbols import Symbol
from allo_like.ir.visit import subexpressions
from hls_backends.rtl.scheduling.banks import Bank


class Kind(Enum):
    #: Of a register: a one-word bank, or a symbol that belongs to the region. Writes take `(enable, value)`.
    READ = auto()
    WRITE = auto()
    #: Of a RAM: `(enable, address)` and `(enable, address, value)`.
    LOAD = auto()
    STORE = auto()
    #: Of a ROM, with a copy of its own: `(enable, address)`.
    LOOKUP = auto()
    #: Of a FIFO: `(enable,)` and `(enable, value)`.
    GET = auto()
    PUT = auto()
    #: Simulation only: `(enable, *values)`.
    EVENT = auto()
    #: `(condition,)`: whether another iteration follows.
    AGAIN = auto()
    #: An operator or a unit, over its expression's operands.
    COMPUTE = auto()


Event = Print | Assert | Expr


@dataclass(eq=False)
class Node:
    kind: Kind
    inputs: tuple[Expr, ...]
    result: Expr | None = None
    target: Bank | Symbol | None = None
    span: Span = GENERATED
    #: The subscripts of a load or a store in the whole array, for dependence analysis.
    index: tuple[Expr, ...] = ()
    event: Event | None = None
    #: Of a get or a put: it happens when one of these holds. No rewrite touches them, so they stay affine.
    guards: tuple[Expr, ...] = ()
    #: A get or a put that never waits. The lowest bit of its result says whether an item moved.
    tries: bool = False

    @property
    def bank(self) -> Bank:
        assert isinstance(self.target, Bank)
        return self.target


@dataclass(frozen=True)
class Edge:
    """`sink`, `distance` iterations later, starts at least `latency` cycles after `source`."""

    source: Node
    sink: Node
    latency: int
    distance: int = 0


@dataclass(frozen=True)
class Counter:
    """A flattened loop: `symbol` counts from `first` while it is below `stop`, and at least once."""

    symbol: Symbol
    first: int
    stop: Expr
    #: Whether this iteration is the last of all the loops inside, and the last of this one.
    steps: Expr
    last: Expr


@dataclass
class Graph:
    #: In program order.
    effects: list[Node] = field(default_factory=list)
    #: Outermost first.
    counters: list[Counter] = field(default_factory=list)
    repeats: bool = False
    #: The counters start again when they end, for ever.
    endless: bool = False
    #: The order that memories, FIFOs and printing need.
    edges: list[Edge] = field(default_factory=list)
    #: What the region's own registers hold when it starts, where that matters.
    initial: dict[Symbol, int] = field(default_factory=dict)
    #: The registers that count iterations; their logic is never split over cycles.
    counting: list[Symbol] = field(default_factory=list)
    #: Whether the counters alone decide when the loop ends.
    counted: bool = False
    #: The writes that nothing outside the region can see.
    private_writes: set[Node] = field(default_factory=set)
    #: The conditions that only say which bank an element is in.
    bank_tests: set[Expr] = field(default_factory=set)
    #: The source's names for values.
    names: dict[Expr, str] = field(default_factory=dict)

    def of_kind(self, *kinds: Kind) -> list[Node]:
        return [node for node in self.effects if node.kind in kinds]

    def by_target(self, *kinds: Kind) -> dict[Bank | Symbol | None, list[Node]]:
        groups: dict[Bank | Symbol | None, list[Node]] = {}
        for node in self.of_kind(*kinds):
            groups.setdefault(node.target, []).append(node)
        return groups

    def values(self) -> list[Expr]:
        """Every distinct value, operands first."""
        return list(dict.fromkeys(subexpressions(e for node in self.effects for e in node.inputs)))

    def add_register(self, symbol: Symbol, enable: Expr, value: Expr) -> None:
        self.effects.append(Node(Kind.READ, (), Var(symbol), symbol, symbol.span))
        self.effects.append(Node(Kind.WRITE, (enable, value), None, symbol, symbol.span))
        self.private_writes.add(self.effects[-1])

    def add_counting(self, symbol: Symbol, counter: Counter, first: int, following: Expr) -> None:
        """A register that restarts and steps along with `counter`."""
        self.add_register(symbol, counter.steps, build.select(counter.last, build.as_expr(first), following))
        self.initial[symbol] = first
        self.counting.append(symbol)

    def rewrite(self, rule: Callable[[Expr, list[Expr]], Expr]) -> None:
        """Replaces each value by `rule(value, its new operands)`."""
        done: dict[Expr, Expr] = {}
        for node in self.effects:  # The rule may append more.
            for value in subexpressions(node.inputs, skip=done.__contains__):
                done[value] = rule(value, [done[operand] for operand in value.operands])
            node.inputs = tuple(done[value] for value in node.inputs)
        self.names = {done[value]: name for value, name in self.names.items() if value in done}

    def prune(self) -> None:
        """Drops the reads that nothing uses, and the private writes that nothing reads."""
        producers = {node.result: node for node in self.effects if node.result}
        private = {node.target: node for node in self.of_kind(Kind.WRITE) if node in self.private_writes}
        optional = (Kind.READ, Kind.LOAD, Kind.LOOKUP)
        pending = [
            node for node in self.effects if node.kind not in optional and node not in self.private_writes
        ]
        live, seen = set(pending), set[Expr]()
        while pending:
            node = pending.pop()
            values = list(subexpressions(node.inputs, skip=seen.__contains__))
            seen.update(values)
            needed = [producers[value] for value in values if value in producers]
            if node.kind is Kind.READ and node.target in private:
                needed.append(private[node.target])
            pending += [other for other in needed if other not in live]
            live.update(needed)
        self.effects = [node for node in self.effects if node in live]
        self.edges = [edge for edge in self.edges if edge.source in live and edge.sink in live]
