"""One iteration of a region as a dataflow graph with no branches.

Values are the IR's own exact integer expressions. Their leaves are constants, symbols from outside the
region, and the results of the nodes that read a register, a memory or a FIFO.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from allo_like.errors import GENERATED, Span
from allo_like.ir import build
from allo_like.ir.expr import Apply, Cast, Expr, Operation, Var
from allo_like.ir.ops import Op
from allo_like.ir.scalars import holding
from allo_like.ir.stmt import Assert, Print
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.visit import subexpressions
from allo_like.lowering.layouts import BankId, bank_ranges


@dataclass(frozen=True)
class Bank:
    """One memory of a buffer: a register if it has one word, else a RAM. For a stream, one FIFO."""

    buffer: Buffer
    id: BankId

    @cached_property
    def ranges(self) -> tuple[range, ...]:
        return tuple(bank_ranges(self.buffer, dim)[number] for dim, number in enumerate(self.id))

    @cached_property
    def words(self) -> int:
        return math.prod(map(len, self.ranges))

    @cached_property
    def name(self) -> str:
        split = (number for dim, number in enumerate(self.id) if len(bank_ranges(self.buffer, dim)) > 1)
        return "_".join([self.buffer.name, *map(str, split)])

    def positions(self) -> list[int]:
        """Where the bank's words are in the whole array, counted in row-major order."""
        found = [0]
        for held, extent in zip(self.ranges, self.buffer.shape, strict=True):
            found = [base * extent + subscript for base in found for subscript in held]
        return found

    @property
    def width(self) -> int:
        return self.buffer.dtype.bits

    @property
    def address_width(self) -> int:
        return max(1, (self.words - 1).bit_length())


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


def rebuilt(value: Expr, operands: Sequence[Expr]) -> Expr:
    """`value` over other operands, typed afresh, since their ranges may differ from the old ones'."""
    if all(new is old for new, old in zip(operands, value.operands, strict=True)):
        return value
    if isinstance(value, Cast):
        return build.bare(build.cast(operands[0], value.dtype, span=value.span))
    if isinstance(value, Apply):
        return Apply(value.function, tuple(operands), span=value.span)
    assert isinstance(value, Operation)
    if value.op is Op.REVERSE:
        operands = [build.cast(operands[0], value.dtype)]
    if value.op in (Op.REVERSE, Op.SHL):
        return build.bare(build.operation(value.op, operands, value.dtype, value.span))
    return calc(value.op, *operands, span=value.span)


def calc(op: Op, *args: Expr | int, span: Span = GENERATED) -> Expr:
    return build.bare(build.exact(op, *args, span=span))


def full_width(value: Expr) -> int:
    return holding(value.lo, value.hi).bits


def balanced(op: Op, values: Iterable[Expr], neutral: Expr) -> Expr:
    level = list(dict.fromkeys(value for value in values if value != neutral)) or [neutral]
    while len(level) > 1:
        level = [
            calc(op, *level[n : n + 2]) if n + 1 < len(level) else level[n] for n in range(0, len(level), 2)
        ]
    return level[0]


def every(conditions: Iterable[Expr]) -> Expr:
    return balanced(Op.AND, conditions, build.TRUE)


def some(conditions: Iterable[Expr]) -> Expr:
    return balanced(Op.OR, conditions, build.FALSE)


def choice(condition: Expr, yes: Expr, no: Expr) -> Expr:
    return calc(Op.SELECT, condition, yes, no, span=yes.span)
