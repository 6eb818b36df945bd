"""Runs a block on unknown inputs, which gives each element that it writes as one expression."""

from __future__ import annotations

import itertools
import math
from collections import ChainMap, defaultdict
from dataclasses import dataclass

from allo_like.analysis.effects import surely_inside
from allo_like.errors import GENERATED, ScheduleError, Span
from allo_like.ir.build import cast, is_op, operation, select
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.linear import Linear, linear
from allo_like.ir.ops import Op
from allo_like.ir.printer import expr_text
from allo_like.ir.scalars import Float, raw_type
from allo_like.ir.stmt import Block, Declare, Fill, For, If, Stmt, Store
from allo_like.ir.substitute import fill_loops
from allo_like.ir.symbols import Buffer, Lifetime, Symbol
from allo_like.ir.visit import loaded_by, subexpressions
from allo_like.lowering.fixed import on_raw

MOST_STEPS = 1 << 16

Subscripts = tuple[Linear, ...]
Element = tuple[Buffer, Subscripts]


@dataclass(frozen=True)
class Visit:
    """The first element that one access of the source touches, and how it moves with each loop around it."""

    element: Element
    strides: tuple[tuple[int, ...], ...]


def load_of(element: Element, span: Span) -> Load:
    return Load(element[0], tuple(subscript.expr(span) for subscript in element[1]), span=span)


def table_entry(load: Load) -> Const | None:
    """The value, if the load is of a ROM at constant subscripts."""
    rom, index = load.buffer, load.index
    if (
        rom.lifetime is not Lifetime.CONSTANT
        or any(e.lo < e.hi for e in index)
        or not surely_inside(rom, index)
    ):
        return None
    return Const(rom.data[sum(e.lo * math.prod(rom.shape[d + 1 :]) for d, e in enumerate(index))], rom.dtype)


def element_text(element: Element) -> str:
    return expr_text(load_of(element, element[0].span))


def as_raw(value: Expr) -> Expr:
    """Fixed-point numbers and structs are followed as their integers."""
    return value if isinstance(value.dtype, Float) else operation(Op.BITCAST, [value], raw_type(value.dtype))


class Trace:
    """Its expressions load only what the memory held before the block."""

    def __init__(self, block: Block, refusal: str) -> None:
        """`refusal` opens the message if the block cannot be followed."""
        self._refusal = refusal
        self._counters: dict[Symbol, Expr] = {}
        self._locals: set[Buffer] = set()
        self._state: ChainMap[Element, Expr] = ChainMap()
        self._steps = 0
        self._visits: dict[tuple[Buffer, tuple[Expr, ...]], Visit] = {}
        self._spans: dict[Element, Span] = {}
        self._makers: dict[int, tuple[Expr, Span]] = {}
        #: The statement that computed each element's last value, which others may have passed on.
        self.writers: dict[Element, Span] = {}
        #: The first value of each element for which that is used.
        self.inputs: dict[Element, Expr] = {}
        self._block(block)
        self._require_apart()
        #: Those whose elements can be named outside the block.
        self.visits = [
            v
            for v in self._visits.values()
            if self._locals.isdisjoint(loaded_by(load_of(v.element, GENERATED)))
        ]
        outside = (element for element in self._spans if element[0] not in self._locals)
        #: The elements outside the block's own arrays, numbered in the order of their first access.
        self.touched = {element: number for number, element in enumerate(outside)}
        self.outputs = {element: self._state[element] for element in self.touched if element in self._state}

    def _refuse(self, reason: str, *spans: Span, remedy: str = "") -> ScheduleError:
        return ScheduleError(f"{self._refusal}: {reason}", spans, remedy=remedy)

    def _block(self, block: Block) -> None:
        for stmt in block:
            self._steps += 1
            if self._steps > MOST_STEPS:
                remedy = "use a smaller tile, with loops around it"
                raise self._refuse(f"it runs more than {MOST_STEPS} statements", stmt.span, remedy=remedy)
            self._statement(stmt)

    def _statement(self, stmt: Stmt) -> None:
        match stmt:
            case Declare(buffer=buffer) if buffer.lifetime is not Lifetime.STATEFUL:
                self._locals.add(buffer)
            case Store():
                value = self._value(stmt.value)
                index = [self._value(subscript) for subscript in stmt.index]
                element = self._visit(stmt.buffer, stmt.index, index, stmt.span, len(self._state.maps) > 1)
                self._state[element] = value
                self.writers[element] = (
                    self._makers.setdefault(id(value), (value, stmt.span))[1] if value.operands else stmt.span
                )
            case Fill() if not stmt.target.buffer.dynamic:
                self._block(fill_loops(stmt))
            case For():
                self._loop(stmt)
            case If():
                self._branch(stmt)
            case _:
                remedy = "only assignments, branches and loops of constant length can be compared"
                raise self._refuse("this statement cannot be followed", stmt.span, remedy=remedy)

    def _loop(self, loop: For) -> None:
        start = linear(self._value(loop.start))
        count = linear(self._value(loop.stop)) - start
        if count.terms:
            remedy = "split by a factor that divides the loop's length"
            raise self._refuse(f"the length of {loop.var.name} is not constant", loop.span, remedy=remedy)
        for step in range(count.constant if loop.body else 0):
            self._counters[loop.var] = cast((start + step).expr(), loop.var.dtype)
            self._block(loop.body)
        self._counters.pop(loop.var, None)

    def _branch(self, branch: If) -> None:
        condition = self._value(branch.condition)
        if isinstance(condition, Const):
            self._block(branch.then if condition.raw else branch.otherwise)
            return
        arms = []
        for block in (branch.then, branch.otherwise):
            self._state = self._state.new_child()
            self._block(block)
            arms.append(self._state.maps[0])
            self._state = self._state.parents
        for element in {**arms[0], **arms[1]}:
            yes, no = (arm.get(element) or self._held(element, branch.span) for arm in arms)
            self._state[element] = select(condition, yes, no)

    def _held(self, element: Element, span: Span) -> Expr:
        if held := self._state.get(element) or self.inputs.get(element):
            return held
        buffer = element[0]
        if buffer in self._locals and (entry := table_entry(load_of(element, span))):
            return as_raw(entry)
        if buffer.lifetime is Lifetime.CONSTANT or buffer not in self._locals:
            return self.inputs.setdefault(element, as_raw(load_of(element, span)))
        return as_raw(Const(0, buffer.dtype))

    def _value(self, root: Expr) -> Expr:
        nodes = list(subexpressions([root]))
        if any(is_op(node, Op.SELECT) for node in nodes):
            return self._choosing(root, len(self._state.maps) > 1, {})
        done: dict[int, Expr] = {}
        for node in nodes:
            done[id(node)] = self._node(node, [done[id(e)] for e in node.operands], len(self._state.maps) > 1)
        return done[id(root)]

    def _choosing(self, node: Expr, guarded: bool, done: dict[tuple[int, bool], Expr]) -> Expr:
        """An arm that is not chosen touches nothing, so this works from the top down."""
        if (id(node), guarded) not in done:
            first = [self._choosing(operand, guarded, done) for operand in node.operands[:1]]
            chooses = is_op(node, Op.SELECT)
            operands = first + [
                as_raw(Const(0, operand.dtype))
                if chooses and first[0].lo == first[0].hi == number
                else self._choosing(operand, guarded or (chooses and first[0].lo < first[0].hi), done)
                for number, operand in enumerate(node.operands[1:])
            ]
            done[id(node), guarded] = self._node(node, operands, guarded)
        return done[id(node), guarded]

    def _node(self, node: Expr, operands: list[Expr], guarded: bool) -> Expr:
        match node:
            case Const():
                return as_raw(node)
            case Var():
                return as_raw(self._counters.get(node.symbol, node))
            case Load():
                return self._held(
                    self._visit(node.buffer, node.index, operands, node.span, guarded), node.span
                )
        return on_raw(node, operands)

    def _visit(
        self, buffer: Buffer, written: tuple[Expr, ...], index: list[Expr], span: Span, guarded: bool
    ) -> Element:
        element = buffer, tuple(map(linear, index))
        if guarded and not surely_inside(buffer, load_of(element, span).index):
            raise self._refuse(
                f"a condition guards {element_text(element)}, which may be outside its array",
                span,
                remedy="split by a factor that divides the loop's length, or copy into a padded tile first",
            )
        self._spans.setdefault(element, span)
        if (buffer, written) not in self._visits:
            forms = [linear(subscript).terms for subscript in written]
            strides = (tuple(terms.get(Var(counter), 0) for terms in forms) for counter in self._counters)
            self._visits[buffer, written] = Visit(element, tuple(filter(any, strides)))
        return element

    def _require_apart(self) -> None:
        """Elements were told apart by their subscripts. Where one is written, that has to be right."""
        groups: dict[Buffer, dict[Subscripts, list[Element]]] = {
            buffer: defaultdict(list) for buffer, _ in self.writers
        }
        for element in self._spans:
            if element[0] in groups:
                groups[element[0]][tuple(Linear(s.terms) for s in element[1])].append(element)
        for by_origin in groups.values():
            for ours, theirs in itertools.combinations(by_origin.values(), 2):
                is_written = any(element in self.writers for element in (*ours, *theirs))
                if is_written and not _disjoint(ours, theirs):
                    raise self._refuse(
                        f"{element_text(ours[0])} and {element_text(theirs[0])} may be one element",
                        self._spans[ours[0]],
                        self._spans[theirs[0]],
                        remedy="copy one of the two into a local array first",
                    )


def _disjoint(ours: list[Element], theirs: list[Element]) -> bool:
    for dim, (first, second) in enumerate(zip(ours[0][1], theirs[0][1], strict=True)):
        gap = Linear((first - second).terms)
        near, far = ([index[dim].constant for _, index in group] for group in (ours, theirs))
        if gap.lo + min(near) > max(far) or gap.hi + max(near) < min(far):
            return True
    return False
