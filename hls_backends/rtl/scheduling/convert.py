"""If-conversion: runs a block symbolically, and records its effects as a graph."""

from __future__ import annotations

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from allo_like.analysis.effects import surely_inside
from allo_like.errors import KernelError, Span
from allo_like.ir import build
from allo_like.ir.build import TRUE, as_expr, bare, conjuncts, is_op
from allo_like.ir.expr import Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.ops import Op
from allo_like.ir.places import Places
from allo_like.ir.scalars import BOOL, UInt, raw_type
from allo_like.ir.stmt import Assert, Block, Declare, Get, If, Print, Put, Stmt, Store
from allo_like.ir.symbols import Buffer, Lifetime, Symbol
from allo_like.ir.visit import subexpressions, walk
from hls_backends.rtl.scheduling.banks import Bank, banks_reached, is_registers, picked, table_reached
from hls_backends.rtl.scheduling.graph import Event, Graph, Kind, Node
from hls_backends.rtl.scheduling.values import (
    calc,
    choice,
    either_of,
    every,
    multiplexer,
    negated,
    rebuilt,
    some,
)

#: Up to this many words, a ROM is logic, which needs no cycle.
_LOGIC_ROM_WORDS = 16
#: Of pairs of accesses to one array, in one iteration, that have to be kept in order.
MOST_OVERLAPS = 1 << 18

Conditions = tuple[Expr, ...]
Index = tuple[Expr, ...]


@dataclass(frozen=True)
class _Assigned:
    """A register's new value, in the iterations where `when` holds."""

    value: Expr
    when: Expr = TRUE


@dataclass
class _Known:
    """An element whose value is at hand wherever all of `conditions` hold."""

    value: Expr
    conditions: frozenset[Expr]
    #: The loads that it comes from, each with the conditions for its bank. They can be enabled more often.
    loads: tuple[tuple[Node, list[Expr]], ...] = ()


@dataclass(frozen=True)
class _Written:
    stored: _Assigned
    nodes: list[Node]


@dataclass
class _Memory:
    """What the block has done so far to the elements of one array."""

    places: Places[Index] = field(default_factory=Places)
    known: dict[Index, list[_Known]] = field(default_factory=dict)
    #: The stores whose element nothing may have touched since.
    latest: dict[Index, _Written] = field(default_factory=dict)
    overlaps: int = 0

    def touch(self, index: Index, span: Span) -> list[Index]:
        """Records an access, and returns the other subscripts that may name its element."""
        others = [other for other in self.places.meeting(index) if other != index]
        self.overlaps += len(others)
        if self.overlaps > MOST_OVERLAPS:
            raise KernelError(
                f"more than {MOST_OVERLAPS} pairs of unrolled accesses here may touch the same element",
                span,
                remedy="unroll less: accesses that may collide have to take turns anyway",
            )
        self.places.add(index)
        for other in others:
            self.latest.pop(other, None)
        return others


class Converter:
    def __init__(self, body: Block) -> None:
        self.graph = Graph()
        self.registers: dict[Bank, _Assigned] = {}
        self._reads: dict[Bank, Expr] = {}
        #: What the registers held before the current arm of a branch assigned them.
        self._overwritten: dict[Bank, _Assigned | None] = {}
        self._memories: dict[Buffer, _Memory] = defaultdict(_Memory)
        self._interned: dict[Expr, Expr] = {}
        #: The values that come from a memory, a FIFO or a register.
        self._dynamic: set[Expr] = set()
        #: Counts the times that the conditions mattered to a value.
        self._activity = 0
        stores = Tally((stmt.buffer, stmt.index) for stmt in walk(body) if isinstance(stmt, Store))
        #: For each buffer, the most stores that have the same subscripts.
        self._stores: Tally[Buffer] = Tally()
        for (buffer, _), count in stores.items():
            self._stores[buffer] = max(self._stores[buffer], count)

    def block(self, block: Block, conditions: Conditions = ()) -> None:
        for stmt in block:
            self._statement(stmt, conditions)

    def finish(self, outlives: Callable[[Buffer], bool]) -> Graph:
        """Writes back the registers. `outlives` says whether anything outside the region reads a buffer."""
        for bank, assigned in self.registers.items():
            node = Node(Kind.WRITE, (assigned.when, assigned.value), None, bank, bank.buffer.span)
            self.graph.effects.append(node)
            if not outlives(bank.buffer):
                self.graph.private_writes.add(node)
        self.graph.prune()
        return self.graph

    def _statement(self, stmt: Stmt, conditions: Conditions) -> None:
        def value(expr: Expr) -> Expr:
            return self.value(expr, conditions)

        match stmt:
            case Declare(buffer=buffer) if not buffer.shape and buffer.lifetime is Lifetime.LOCAL:
                self._assign(Bank(buffer, ()), _Assigned(as_expr(0)))
            case Store():
                stored = value(stmt.value)
                self.graph.names.setdefault(stored, stmt.buffer.name)
                self._store(stmt.buffer, tuple(map(value, stmt.index)), stored, conditions, stmt.span)
            case If():
                self.branch(stmt, value(stmt.condition), conditions)
            case Put() | Get() if stmt.moved:
                self._try(stmt, stmt.moved, conditions)
            case Put():
                item = value(stmt.value)
                for bank, chosen, _ in self._banks(stmt.stream, tuple(map(value, stmt.index))):
                    self._add(Node(Kind.PUT, (every([*conditions, *chosen]), item), None, bank, stmt.span))
            case Get():
                index = tuple(map(value, stmt.index))
                items = {
                    bank: self._fetch(Kind.GET, bank, (every([*conditions, *chosen]),), stmt.span)
                    for bank, chosen, _ in self._banks(stmt.stream, index)
                }
                self._store(stmt.target, (), picked(stmt.stream, index, items), conditions, stmt.span)
            case Print():
                self._event(stmt, conditions, [value(part) for part in stmt.parts if isinstance(part, Expr)])
            case Assert():
                self._event(stmt, (*conditions, negated(value(stmt.condition))), [])

    def _try(self, stmt: Put | Get, moved: Buffer, conditions: Conditions) -> None:
        stream, span = stmt.stream, stmt.span
        item = [self.value(stmt.value, conditions)] if isinstance(stmt, Put) else []
        index, answers = tuple(self.value(e, conditions) for e in stmt.index), {}
        kind, dtype = (Kind.PUT, BOOL) if item else (Kind.GET, UInt(stream.dtype.bits + 1))
        for bank, chosen, _ in self._banks(stream, index):
            answers[bank] = self._intern(Var(Symbol(bank.name, dtype, span), span=span))
            self._dynamic.add(answers[bank])
            self._add(
                Node(kind, (every([*conditions, *chosen]), *item), answers[bank], bank, span, tries=True)
            )
        answer = picked(stream, index, answers)
        self._store(moved, (), self._intern(bare(build.cast(answer, BOOL))), conditions, span)
        if isinstance(stmt, Get):
            got = bare(build.cast(calc(Op.SHR, answer, 1), raw_type(stream.dtype)))
            self._store(stmt.target, (), self._intern(got), conditions, span)

    def branch(self, branch: If, condition: Expr, conditions: Conditions = ()) -> None:
        if isinstance(condition, Const):
            self.block(branch.then if condition.raw else branch.otherwise, conditions)
            return
        then = self._arm(branch.then, (*conditions, *conjuncts(condition)))
        otherwise = self._arm(branch.otherwise, (*conditions, *conjuncts(negated(condition))))
        for bank in {**then, **otherwise}:
            old = self.registers.get(bank)
            self._assign(bank, self._merged(bank, condition, then.get(bank, old), otherwise.get(bank, old)))

    def _arm(self, block: Block, conditions: Conditions) -> dict[Bank, _Assigned]:
        """What the block would assign. The registers are left as they were."""
        outer, self._overwritten = self._overwritten, {}
        self.block(block, conditions)
        assigned = {bank: self.registers[bank] for bank in self._overwritten}
        for bank, old in self._overwritten.items():
            if old:
                self.registers[bank] = old
            else:
                del self.registers[bank]
        self._overwritten = outer
        return assigned

    def _assign(self, bank: Bank, new: _Assigned) -> None:
        self._overwritten.setdefault(bank, self.registers.get(bank))
        self.registers[bank] = new

    def _merged(self, bank: Bank, condition: Expr, yes: _Assigned | None, no: _Assigned | None) -> _Assigned:
        old = self.registers.get(bank)
        if (
            yes
            and no is old
            and yes.when == TRUE
            and (masked := self._masked_sum(bank, condition, yes.value))
        ):
            return _Assigned(masked)
        if yes and no:
            merged = self._intern(choice(condition, yes.value, no.value))
            return _Assigned(merged, self._intern(choice(condition, yes.when, no.when)))
        only, taken = (yes, condition) if yes else (no, negated(condition))
        assert only
        return _Assigned(only.value, self._intern(every([taken, only.when])))

    def _masked_sum(self, bank: Bank, condition: Expr, new: Expr) -> Expr | None:
        """`if c: x += e` as `x += e if c else 0`, so that a run of them can become a tree of adders."""
        total = new.value if isinstance(new, Cast) else new
        op = Op.SUB if is_op(total, Op.SUB) else Op.ADD
        if self._stores[bank.buffer] < 3 or not is_op(total, op):
            return None
        old = self._read(bank)
        addends = total.operands[:1] if op is Op.SUB else total.operands
        if old not in addends or not (total is new or new.dtype == bank.buffer.dtype):
            return None
        term = choice(condition, total.operands[total.operands[0] == old], as_expr(0))
        return self._intern(
            bare(build.cast(calc(op, old, term, span=total.span), raw_type(bank.buffer.dtype)))
        )

    def value(self, root: Expr, conditions: Conditions = ()) -> Expr:
        """The raw value of an expression at this point."""
        return self._value(root, conditions, {})

    def _value(self, expr: Expr, conditions: Conditions, done: dict[tuple[int, Conditions], Expr]) -> Expr:
        for key in ((id(expr), ()), (id(expr), conditions)):
            if key in done:
                return done[key]
        effects = self._activity
        if is_op(expr, Op.SELECT):
            condition = self._value(expr.operands[0], conditions, done)
            yes, no = (
                self._value(arm, (*conditions, *conjuncts(taken)), done) if taken.hi else as_expr(0)
                for arm, taken in zip(expr.operands[1:], (condition, negated(condition)), strict=True)
            )
            result = calc(Op.SELECT, condition, yes, no, span=expr.span)
        else:
            result = self._apply(
                expr, [self._value(operand, conditions, done) for operand in expr.operands], conditions
            )
        result = done[id(expr), conditions if self._activity > effects else ()] = self._intern(result)
        return result

    def _apply(self, expr: Expr, operands: list[Expr], conditions: Conditions) -> Expr:
        match expr:
            case Const():
                return Const(expr.raw, raw_type(expr.dtype))
            case Var():
                return as_expr(expr.lo) if expr.lo == expr.hi else expr
            case Load():
                return self._load(expr.buffer, tuple(operands), conditions, expr.span)
            case Operation(op=Op.BITCAST):
                return bare(build.cast(operands[0], raw_type(expr.dtype), span=expr.span))
            case Operation(op=Op.IN_BOUNDS):
                outside = some([calc(Op.LT, operands[0], 0), calc(Op.GE, *operands)])
                self._event(expr, (*conditions, outside), operands)
                return operands[0]
            case Operation(op=Op.NONZERO):
                self._event(expr, (*conditions, calc(Op.EQ, operands[0], 0)), [])
                return operands[0]
        return rebuilt(expr, operands)

    def _intern(self, value: Expr) -> Expr:
        for new in subexpressions([value], skip=self._interned.__contains__):
            self._interned[new] = new
            if not self._dynamic.isdisjoint(new.operands):
                self._dynamic.add(new)
        return self._interned[value]

    def _is_dynamic(self, value: Expr) -> bool:
        return self._intern(value) in self._dynamic

    def _add(self, node: Node) -> Node:
        node.guards = node.inputs[:1]
        self.graph.effects.append(node)
        return node

    def _fetch(self, kind: Kind, bank: Bank, inputs: tuple[Expr, ...], span: Span, index: Index = ()) -> Expr:
        result = self._intern(Var(Symbol(bank.name, raw_type(bank.buffer.dtype), span), span=span))
        self._dynamic.add(result)
        self._add(Node(kind, inputs, result, bank, span, index))
        return result

    def _event(self, event: Event, conditions: Conditions, values: Sequence[Expr]) -> None:
        self._activity += 1
        if (enable := every(conditions)).hi:
            self._add(Node(Kind.EVENT, (enable, *values), span=event.span, event=event))

    def _read(self, bank: Bank) -> Expr:
        assigned = self.registers.get(bank)
        if assigned and assigned.when.lo:
            return assigned.value
        if bank not in self._reads:
            self._reads[bank] = self._fetch(Kind.READ, bank, (), bank.buffer.span)
        held = self._reads[bank]
        return self._intern(choice(assigned.when, assigned.value, held)) if assigned else held

    def _banks(self, buffer: Buffer, index: Index) -> Iterator[tuple[Bank, list[Expr], Expr]]:
        for bank, tests, address in banks_reached(buffer, index):
            self.graph.bank_tests.update(tests if bank.words > 1 else ())
            yield bank, tests, self._intern(address)

    def _load(self, buffer: Buffer, index: Index, conditions: Conditions, span: Span) -> Expr:
        if buffer.lifetime is Lifetime.CONSTANT:
            return self._lookup(buffer, index, span)
        if is_registers(buffer):
            return picked(
                buffer, index, {bank: self._read(bank) for bank, _, _ in self._banks(buffer, index)}
            )
        self._activity += 1
        memory = self._memories[buffer]
        known = memory.known.setdefault(index, [])
        for entry in known:
            if entry.conditions.issubset(conditions):
                return entry.value
        if surely_inside(buffer, index) and not any(map(self._is_dynamic, index)):
            # Reading early is harmless here, and it does not have to wait for the data that decides.
            conditions = tuple(condition for condition in conditions if not self._is_dynamic(condition))
        for entry in known:
            if entry.loads and not any(map(self._is_dynamic, set(conditions) - entry.conditions)):
                for node, chosen in entry.loads:
                    node.inputs = (either_of(node.inputs[0], every([*conditions, *chosen])), node.inputs[1])
                return entry.value
        values, loads, first = {}, [], len(self.graph.effects)
        for bank, chosen, address in self._banks(buffer, index):
            if bank.words == 1:
                values[bank] = self._read(bank)
            else:
                values[bank] = self._fetch(
                    Kind.LOAD, bank, (every([*conditions, *chosen]), address), span, index
                )
                loads.append((self.graph.effects[-1], chosen))
        value = picked(buffer, index, values)
        if (store := memory.latest.get(index)) and store.nodes:
            # Read ahead of the store and forward it, so that it can still be merged with the next one.
            effects, position = self.graph.effects, self.graph.effects.index(store.nodes[0])
            effects[position:] = [*effects[first:], *effects[position:first]]
            value = choice(store.stored.when, store.stored.value, value)
        elif self._stores[buffer]:
            memory.latest.pop(index, None)
            memory.touch(index, span)
        value = self._intern(value)
        known.append(_Known(value, frozenset(conditions), tuple(loads)))
        return value

    def _lookup(self, rom: Buffer, index: Index, span: Span) -> Expr:
        data, address = table_reached(rom, index)
        if len(data) <= _LOGIC_ROM_WORDS:
            return multiplexer(address, dict(enumerate(map(as_expr, data))))
        known = self._memories[rom].known
        if index not in known:
            table = Buffer(rom.name, rom.dtype, (len(data),), rom.span, rom.lifetime, data, memory=rom.memory)
            value = self._fetch(Kind.LOOKUP, Bank(table, (0,)), (TRUE, address), span)
            known[index] = [_Known(value, frozenset())]
        return known[index][0].value

    def _store(self, buffer: Buffer, index: Index, value: Expr, conditions: Conditions, span: Span) -> None:
        nodes: list[Node] = []
        stored = _Assigned(value, every(conditions))
        if not is_registers(buffer):
            stored = self._absorb_earlier_store(buffer, index, stored)
            self._remember(buffer, index, value, conditions, span)
            self._memories[buffer].latest[index] = _Written(stored, nodes)
        for bank, chosen, address in self._banks(buffer, index):
            if bank.words > 1:
                inputs = (every([stored.when, *chosen]), address, stored.value)
                nodes.append(self._add(Node(Kind.STORE, inputs, None, bank, span, index)))
            elif (here := every(chosen)).lo:
                self._assign(bank, _Assigned(value))
            else:
                self._assign(bank, self._merged(bank, here, _Assigned(value), self.registers.get(bank)))

    def _absorb_earlier_store(self, buffer: Buffer, index: Index, stored: _Assigned) -> _Assigned:
        """Two stores to one element with no access to it between them need only one port."""
        earlier = self._memories[buffer].latest.get(index)
        if not earlier:
            return stored
        for node in earlier.nodes:
            self.graph.effects.remove(node)
        value = choice(stored.when, stored.value, earlier.stored.value)
        return _Assigned(value, either_of(stored.when, earlier.stored.when))

    def _remember(
        self, buffer: Buffer, index: Index, value: Expr, conditions: Conditions, span: Span
    ) -> None:
        memory = self._memories[buffer]
        for other in memory.touch(index, span):
            memory.known.pop(other, None)
        older, when = memory.known.get(index, []), every(conditions)
        memory.known[index] = [
            _Known(value, frozenset(conditions)),
            *(replace(entry, value=choice(when, value, entry.value)) for entry in older),
        ]
