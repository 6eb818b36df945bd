"""Other forms of an endless loop, for the planner to try where the plain one leaves gaps between items."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from allo_like.analysis.effects import Effects, early_exit
from allo_like.ir.build import all_of, as_expr, cast, exact, guarded
from allo_like.ir.expr import Expr, Load
from allo_like.ir.ops import Op
from allo_like.ir.ports import may_spin
from allo_like.ir.scalars import BOOL, UInt, holding
from allo_like.ir.stmt import Block, Call, Declare, For, Get, If, Put, Stmt, Store, While
from allo_like.ir.substitute import substituted
from allo_like.ir.symbols import Buffer, Extent, Stream
from allo_like.ir.visit import all_expressions, is_straight, loaded_by, symbols_in, transform, walk

_STATE_BITS = 6
#: Up to this many operators, scalar code between two states is copied into each step that leads through it.
_LIGHT = 16


def other_forms(loop: While, effects: Effects) -> Iterator[tuple[Block, While]]:
    """Each with the statements to run before it. All have straight code."""
    if is_straight(*loop.body):
        yield from filter(None, [_rotated(loop)])
    elif not any(isinstance(stmt, While) and may_spin(effects.design, stmt) for stmt in walk([loop])):
        yield from filter(None, (_as_machine(loop, effects, merges_puts) for merges_puts in (True, False)))


def _rotated(loop: While) -> tuple[Block, While] | None:
    """What comes before the first wait runs once ahead of the loop, and then at the end of each turn.

    A put must not wait for a later get. In this form it need not be a cycle ahead of that get either.
    """
    waits = (any(isinstance(s, Get) and not s.moved for s in walk([stmt])) for stmt in loop.body)
    first = next((at for at, found in enumerate(waits) if found), 0)
    head = transform(loop.body[:first], lambda stmt: () if isinstance(stmt, Declare) else stmt)
    return (head, replace(loop, body=(*loop.body[first:], *head))) if head else None


def _as_machine(loop: While, effects: Effects, merges_puts: bool) -> tuple[Block, While] | None:
    """Any loops and branches as one loop with straight code, each turn of which is a step of a state machine.

    Loop counters become plain registers, so bounds may come from the items. It is paid for in knowledge:
    any two accesses of an array are then taken to meet. With `merges_puts`, a put after a loop shares the
    step of its last iteration.
    """
    if any(
        isinstance(s, Call) or (isinstance(s, For) and s.pipeline and s.pipeline.ii != 1)
        for s in walk([loop])
    ):
        return None
    (plain,) = transform((loop,), lambda stmt: _uncounted(stmt, effects))
    (plain,) = transform((plain,), lambda stmt: () if isinstance(stmt, Declare) else stmt)
    machine = _Machine(loop, merges_puts)
    start = machine.jump((plain,))
    # The list grows as this runs.
    steps = [machine.step(rest) for rest in machine.states]
    if len(steps) > 1 << _STATE_BITS:
        return None
    return (start,), replace(loop, body=machine.dispatch(steps))


def _uncounted(loop: Stmt, effects: Effects) -> Stmt | Block:
    if not isinstance(loop, For):
        return loop
    span, dtype = loop.span, holding(min(loop.start.lo, loop.stop.lo), max(loop.start.hi, loop.stop.hi))
    count, held = (Buffer(loop.var.name + suffix, dtype, (), span) for suffix in ("", "_stop"))
    setup = [Store(count, (), cast(loop.start, dtype), span=span)]
    stop: Expr = loop.stop
    # The host may change a size while the loop waits for its first item, so a copy of one would be stale.
    if loaded_by(stop) or not all(isinstance(symbol, Extent) for symbol in symbols_in(stop)):
        setup.append(Store(held, (), cast(stop, dtype), span=span))
        stop = Load(held)
    going = all_of([exact(Op.LT, Load(count), stop), *filter(None, [early_exit(loop, effects)])])
    step = Store(count, (), cast(exact(Op.ADD, Load(count), 1), dtype), span=span)
    return (*setup, While(going, (*substituted(loop.body, {loop.var: Load(count)}), step), span=span))


def _written(block: Block) -> set[Stream]:
    return {stmt.stream for stmt in walk(block) if isinstance(stmt, Put)}


def _is_light(block: Block) -> bool:
    values = list(all_expressions(block))
    scalar = all(isinstance(s, If | Put) or (isinstance(s, Store) and not s.index) for s in walk(block))
    operators = sum(bool(value.operands) for value in values)
    return scalar and operators <= _LIGHT and not any(buffer.shape for buffer in loaded_by(*values))


class _Machine:
    """A state is all that is left to run. A loop stands there for its next test."""

    def __init__(self, loop: While, merges_puts: bool) -> None:
        self._span = loop.span
        #: The streams that only a step's own statements may put into.
        self._reserved = set() if merges_puts else _written(loop.body)
        self._register = Buffer("state", UInt(_STATE_BITS), (), loop.span)
        self.states: list[Block] = []

    def jump(self, rest: Block) -> Store:
        if rest not in self.states:
            self.states.append(rest)
        number = cast(as_expr(self.states.index(rest)), self._register.dtype)
        return Store(self._register, (), number, span=self._span)

    def step(self, rest: Block) -> Block:
        run = self._run(rest)
        return (*run, *self._onward(rest[len(run) :], (), self._reserved | _written(run)))

    def dispatch(self, steps: list[Block], bit: int = 0) -> Block:
        """A tree of branches on the register's bits."""
        if len(steps) == 1:
            return steps[0]
        is_odd = cast(exact(Op.SHR, Load(self._register), bit), BOOL)
        odd, even = (self.dispatch(steps[first::2], bit + 1) for first in (1, 0))
        return guarded(is_odd, odd, self._span, even)

    def _run(self, rest: Block) -> Block:
        return tuple(itertools.takewhile(is_straight, rest))

    def _onward(self, rest: Block, tested: Block, used: set[Stream]) -> Block:
        """Finds the next state, and does the little work on the way."""
        run = self._run(rest)
        head, after = rest[len(run)], rest[len(run) + 1 :]
        # A loop that has just ended may be entered again, by way of the one around it.
        if not _is_light(run) or tested.count(head) > 1 or used & _written(run):
            return (self.jump(rest),)
        tested, used = (*tested, head), used | _written(run)
        assert isinstance(head, While | If)
        yes, no = (head.then, head.otherwise) if isinstance(head, If) else ((*head.body, head), ())
        then = self._onward((*yes, *after), tested, used) if head.condition.hi else ()
        otherwise = () if head.condition.lo else self._onward((*no, *after), tested, used)
        return (*run, *guarded(head.condition, then, head.span, otherwise))
