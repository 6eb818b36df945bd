"""Runs regions: processes that block on bounded FIFOs, taking turns in one thread.

A statement that can block becomes a generator, which yields when its process has to wait. All others keep
the plain interpreter's closures.
"""

from __future__ import annotations

import io
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache

from allo_like.errors import SimulationError, Span
from allo_like.ir.deadlock import Cure, Wait, deadlock, fifo_name, stuck
from allo_like.ir.ends import StreamEnds
from allo_like.ir.interpreter import Array, Entry, Interpreter
from allo_like.ir.ports import idle_turns, is_free_running, polls
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Function, Get, If, Put, Stmt, While, lengths
from allo_like.ir.symbols import Buffer, Parameter, Stream
from allo_like.ir.visit import declared_in, loops_in, walk

Steps = Iterator[None]
Arguments = Sequence[int | Array]


@dataclass(eq=False)
class _Process:
    name: str
    steps: Steps
    parent: _Process | None = None
    #: The unfinished processes of the region that it has called.
    children: dict[_Process, None] = field(default_factory=dict)
    wait: tuple[Fifo, bool, Span] | None = None
    #: Of a polling loop: the count of moved items that it last saw, and its turns since.
    seen: int = 0
    idle: int = 0


@dataclass(eq=False)
class Fifo:
    name: str
    #: None outside a region, where processes run one after another.
    depth: int | None
    items: deque[int] = field(default_factory=deque)
    sleepers: list[_Process] = field(default_factory=list)
    #: By name, the processes that may get from it and those that may put into it.
    ends: tuple[dict[str, _Process], dict[str, _Process]] = field(default_factory=lambda: ({}, {}))
    #: The caller has its other end.
    outside: bool = False


class _Scheduler:
    """Each process runs until it must wait. Those that can go on take turns in the order they woke."""

    def __init__(self, name: str, steps: Steps, idle_limit: int = 0) -> None:
        self.idle_limit, self.moves = idle_limit, 0
        #: The processes whose polling loops have reached that limit, with those loops' places.
        self.resting: dict[_Process, Span] = {}
        self.current = self.root = _Process(name, steps)
        self.ready = deque([self.root])
        self.unfinished = {self.root: None}

    def within(self, name: str) -> str:
        return name if self.current is self.root else f"{self.current.name}.{name}"

    def spawn(self, name: str, steps: Steps) -> _Process:
        child = _Process(self.within(name), steps, self.current)
        self.current.children[child] = self.unfinished[child] = None
        self.ready.append(child)
        return child

    def sleep(self, fifo: Fifo, puts: bool, span: Span) -> None:
        fifo.sleepers.append(self.current)
        self.current.wait = (fifo, puts, span)

    def wake(self, fifo: Fifo) -> None:
        for process in fifo.sleepers:
            process.wait = None
        self.ready += fifo.sleepers
        fifo.sleepers.clear()

    def poll(self, span: Span) -> None:
        """Ends a turn of a polling loop. The process then yields."""
        process = self.current
        process.seen, process.idle = self.moves, process.idle * (process.seen == self.moves) + 1
        if process.idle > self.idle_limit:
            self.resting[process] = span
        else:
            self.ready.append(process)

    def run(self, free_running: bool) -> None:
        self.moves += 1
        self._advance()
        if waits := self._deadlocked(free_running):
            raise deadlock(self.root.name, waits, self._cure(free_running))

    def _deadlocked(self, free_running: bool) -> list[Wait]:
        waits = list(self._waits())
        waits += [Wait(p.name, "", False, 0, 0, "", span, True) for p, span in self.resting.items()]
        return stuck(waits) if free_running else waits

    def _stir(self) -> bool:
        """Wakes the resting processes that have not seen the latest item move."""
        for process in [process for process in self.resting if process.seen != self.moves]:
            del self.resting[process]
            self.ready.append(process)
        return bool(self.ready)

    def _advance(self) -> None:
        while self.ready or self._stir():
            process = self.current = self.ready.popleft()
            if next(process.steps, process) is process:
                del self.unfinished[process]
                if parent := process.parent:
                    del parent.children[process]
                    if not parent.children:
                        self.ready.append(parent)

    def _waits(self) -> dict[Wait, Fifo]:
        waits = {}
        for process in self.unfinished:
            if process.wait:
                fifo, puts, span = process.wait
                partner, fill, depth = self._partner(fifo, not puts), len(fifo.items), fifo.depth or 0
                waits[Wait(process.name, fifo.name, puts, fill, depth, partner, span, fifo.outside)] = fifo
        return waits

    def _partner(self, fifo: Fifo, puts: bool) -> str:
        """Of the processes that hold this end, the innermost unfinished one."""
        holders = sorted(fifo.ends[puts].values(), key=lambda process: process in self.unfinished)
        if not holders:
            return ""
        process = holders[-1]
        while process.children:
            process = next(iter(process.children))
        return process.name

    def _cure(self, free_running: bool) -> dict[str, int] | None:
        cure = Cure()
        while blocked := self._deadlocked(free_running):
            waits = self._waits()
            if not (wait := cure.next_to_deepen(blocked, len(self.unfinished))):
                break
            waits[wait].depth = wait.depth + 1
            self.wake(waits[wait])
            try:
                with redirect_stdout(io.StringIO()):
                    self._advance()
            except SimulationError:
                return None
        return cure.outcome(finished=not blocked)


class ConcurrentInterpreter(Interpreter):
    """Runs a design whose regions `outline_processes` has made into `concurrent` functions."""

    def __init__(self, design: Design, foreign: Mapping[str, Entry] | None = None) -> None:
        super().__init__(design, foreign)
        self._scheduler = _Scheduler("", iter(()))
        self._coroutine = cache(self._new_coroutine)
        self._ends = StreamEnds(design)
        self._free_running, self._paused = is_free_running(design), False

    def run(self, args: Arguments) -> None:
        """A top-level stream is an `Array` of one `Fifo`. A free-running design needs the same each time."""
        top, paused, self._paused = self._design.top, self._paused, False
        if not paused:
            self._scheduler = _Scheduler(top.name, self._coroutine(top)(args), idle_turns(self._design))
        for param, arg in zip(top.signature, args, strict=True):
            if isinstance(param, Stream) and isinstance(arg, Array):
                if not paused:
                    arg.items[0].sleepers.clear()
                self._scheduler.wake(arg.items[0])
        self._scheduler.run(self._free_running)
        self._paused = bool(self._scheduler.unfinished)

    def _can_block(self, block: Block) -> bool:
        for stmt in walk(block):
            callee = self._design.functions[stmt.callee] if isinstance(stmt, Call) else None
            if isinstance(stmt, Put | Get) or (
                callee and (callee.concurrent or self._can_block(callee.body))
            ):
                return True
        return False

    def _new_coroutine(self, function: Function) -> Callable[[Arguments], Steps]:
        bind = self._binder(function)
        body = self._region(function) if function.concurrent else self._steps(function.body)
        own: list[Parameter] = [*function.signature, *declared_in(function.body)]
        own += [size for param in function.params for _, size in lengths(param)]
        cells = [self._cells[symbol] for symbol in (*own, *(loop.var for loop in loops_in(function.body)))]

        def enter(args: Arguments) -> Steps:
            bind(args)
            for _ in body():
                # Other instances of the function use the same cells meanwhile.
                saved = [cell.value for cell in cells]
                yield
                for cell, value in zip(cells, saved, strict=True):
                    cell.value = value

        return enter

    def _region(self, function: Function) -> Callable[[], Steps]:
        declarations = [
            self._fifos(stmt.buffer, stmt.buffer.depth)
            if isinstance(stmt.buffer, Stream)
            else self._statement(stmt)
            for stmt in function.body
            if isinstance(stmt, Declare)
        ]
        starts = [self._start(stmt) for stmt in function.body if isinstance(stmt, Call)]

        def run() -> Steps:
            for action in (*declarations, *starts):
                action()
            if starts:
                yield

        return run

    def _start(self, call: Call) -> Callable[[], None]:
        callee = self._design.functions[call.callee]
        enter, arguments = self._coroutine(callee), self._arguments(call)

        def start() -> None:
            args = arguments()
            process = self._scheduler.spawn(call.instance, enter(args))
            for param, arg in zip(callee.signature, args, strict=True):
                for puts in (False, True):
                    if isinstance(arg, Array) and (param, puts) in self._ends.of(callee.name):
                        for position in arg.positions():
                            arg.items[position].ends[puts][process.name] = process

        return start

    def _declare(self, buffer: Buffer) -> Callable[[], None]:
        return self._fifos(buffer, None) if isinstance(buffer, Stream) else super()._declare(buffer)

    def _fifos(self, stream: Stream, depth: int | None) -> Callable[[], None]:
        cell = self._cells[stream]
        names = [fifo_name(stream.name, index) for index in itertools.product(*map(range, stream.shape))]

        def declare() -> None:
            cell.value = Array.of([Fifo(self._scheduler.within(name), depth) for name in names], stream.shape)

        return declare

    def _steps(self, block: Block) -> Callable[[], Steps]:
        parts = [
            self._resumable(stmt) if self._can_block((stmt,)) else self._statement(stmt) for stmt in block
        ]

        def run() -> Steps:
            for part in parts:
                if steps := part():
                    yield from steps

        return run

    def _resumable(self, stmt: Stmt) -> Callable[[], Steps | None]:
        if isinstance(stmt, Put | Get):
            return self._put(stmt) if isinstance(stmt, Put) else self._get(stmt)
        if isinstance(stmt, Call):
            enter, arguments = self._coroutine(self._design.functions[stmt.callee]), self._arguments(stmt)
            return lambda: enter(arguments())
        if isinstance(stmt, If):
            condition = self._expr(stmt.condition)
            then, otherwise = self._steps(stmt.then), self._steps(stmt.otherwise)
            return lambda: then() if condition() else otherwise()
        assert isinstance(stmt, For | While)
        return self._resumable_loop(stmt)

    def _resumable_loop(self, loop: For | While) -> Callable[[], Steps]:
        body = self._steps(loop.body)
        if isinstance(loop, While):
            condition, watched = self._expr(loop.condition), polls(self._design, loop)

            def repeat() -> Steps:
                while condition():
                    yield from body()
                    if watched:
                        self._scheduler.poll(loop.span)
                        yield

            return repeat
        cell, start, stop = self._cells[loop.var], self._expr(loop.start), self._expr(loop.stop)

        def count() -> Steps:
            for cell.value in range(start(), stop()):
                yield from body()

        return count

    def _setter(self, scalar: Buffer) -> Callable[[int], int]:
        cell = self._cells[scalar]

        def store(raw: int) -> int:
            cell.value.items[cell.value.offset] = int(raw)
            return raw

        return store

    def _put(self, stmt: Put) -> Callable[[], Steps]:
        cell, position = self._cells[stmt.stream], self._position(stmt.stream, stmt.index, stmt.span)
        value, counts = self._expr(stmt.value), not stmt.stream.register
        tell = stmt.moved and self._setter(stmt.moved)

        def put() -> Steps:
            item, fifo = value(), cell.value.items[position()]
            if tell and not tell(len(fifo.items) != fifo.depth):
                return
            while len(fifo.items) == fifo.depth:
                self._scheduler.sleep(fifo, True, stmt.span)
                yield
            fifo.items.append(item)
            self._scheduler.moves += counts
            if fifo.sleepers:
                self._scheduler.wake(fifo)

        return put

    def _get(self, stmt: Get) -> Callable[[], Steps]:
        cell, position = self._cells[stmt.stream], self._position(stmt.stream, stmt.index, stmt.span)
        store, tell = self._setter(stmt.target), stmt.moved and self._setter(stmt.moved)

        def get() -> Steps:
            fifo = cell.value.items[position()]
            if tell and not tell(bool(fifo.items)):
                store(0)
                return
            while not fifo.items:
                self._scheduler.sleep(fifo, False, stmt.span)
                yield
            store(fifo.items.popleft())
            self._scheduler.moves += 1
            if fifo.sleepers:
                self._scheduler.wake(fifo)

        return get
