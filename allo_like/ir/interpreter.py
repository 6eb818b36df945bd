"""Runs a design, statement by statement. With `semantics.py`, this defines every result.

Each node becomes a closure once. No function is recursive, so each symbol needs just one cell.
"""

from __future__ import annotations

import math
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from allo_like.errors import InternalError, Span
from allo_like.ir import events, semantics
from allo_like.ir.expr import Apply, Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.ops import Op
from allo_like.ir.scalars import IntegerType
from allo_like.ir.stmt import (
    Assert,
    Block,
    Call,
    Declare,
    Design,
    Fill,
    For,
    Function,
    Get,
    If,
    Print,
    Put,
    Stmt,
    Store,
    View,
    While,
    extent,
    lengths,
)
from allo_like.ir.symbols import Buffer, Lifetime, Parameter, Stream
from allo_like.ir.visit import loaded_by

Value = Callable[[], int]
Action = Callable[[], None]


@dataclass(slots=True)
class Array:
    """Raw values (or a stream's queues), of which `None` is one that was never written."""

    items: list[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def of(items: list[Any], shape: tuple[int, ...]) -> Array:
        return Array(items, shape, tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape))))

    def positions(self) -> list[int]:
        found = [self.offset]
        for size, stride in zip(self.shape, self.strides, strict=True):
            found = [base + step * stride for base in found for step in range(size)]
        return found


Entry = Callable[[Sequence[int | Array]], None]


@dataclass(slots=True)
class _Cell:
    value: Any = None


class Interpreter:
    """Stateful buffers last as long as this object."""

    def __init__(self, design: Design, foreign: Mapping[str, Entry] | None = None) -> None:
        """`foreign` runs the functions that are C++ alone, by name."""
        self._design = design
        self._cells: dict[Parameter, _Cell] = defaultdict(_Cell)
        self._functions = {design.functions[name]: entry for name, entry in (foreign or {}).items()}

    def run(self, args: Sequence[int | Array]) -> None:
        """`args` has a raw value or an `Array` for each entry of the top function's signature."""
        self._function(self._design.top)(args)

    def evaluator(
        self, exprs: Sequence[Expr], symbols: Sequence[Parameter]
    ) -> Callable[[Sequence[int]], tuple[int, ...]]:
        """The raw values of expressions that load only ROMs, as a function of their symbols."""
        for rom in loaded_by(*exprs):
            self._declare(rom)
        cells, values = [self._cells[symbol] for symbol in symbols], [self._expr(expr) for expr in exprs]

        def evaluate(point: Sequence[int]) -> tuple[int, ...]:
            for cell, coordinate in zip(cells, point, strict=True):
                cell.value = coordinate
            return tuple(value() for value in values)

        return evaluate

    def _function(self, function: Function) -> Entry:
        if function in self._functions:
            return self._functions[function]
        bind, body = self._binder(function), self._block(function.body)

        def enter(args: Sequence[int | Array]) -> None:
            bind(args)
            body()

        self._functions[function] = enter
        return enter

    def _binder(self, function: Function) -> Entry:
        cells = [self._cells[param] for param in function.signature]
        extents = [
            (self._cells[size], self._cells[param], dim)
            for param in function.params
            for dim, size in lengths(param)
        ]

        def bind(args: Sequence[int | Array]) -> None:
            for cell, arg in zip(cells, args, strict=True):
                cell.value = arg
            for size, array, dim in extents:
                size.value = array.value.shape[dim]

        return bind

    def _arguments(self, call: Call) -> Callable[[], list[int | Array]]:
        args = [self._view(a, call.span) if isinstance(a, View) else self._expr(a) for a in call.args]
        return lambda: [arg() for arg in args]

    def _block(self, block: Block) -> Action:
        actions = [self._statement(stmt) for stmt in block]
        if len(actions) == 1:
            return actions[0]

        def run() -> None:
            for action in actions:
                action()

        return run

    def _statement(self, stmt: Stmt) -> Action:
        match stmt:
            case Declare():
                return self._declare(stmt.buffer)
            case Store():
                cell, value = self._cells[stmt.buffer], self._expr(stmt.value)
                position = self._position(stmt.buffer, stmt.index, stmt.span)

                def store() -> None:
                    cell.value.items[position()] = value()

                return store
            case Fill():
                return self._fill(stmt)
            case For() | While():
                return self._loop(stmt)
            case If():
                condition = self._expr(stmt.condition)
                then, otherwise = self._block(stmt.then), self._block(stmt.otherwise)
                return lambda: then() if condition() else otherwise()
            case Call():
                enter = self._function(self._design.functions[stmt.callee])
                arguments = self._arguments(stmt)
                return lambda: enter(arguments())
            case Put() | Get():
                return self._stream_access(stmt)
        assert isinstance(stmt, Print | Assert)
        return self._event(stmt)

    def _declare(self, buffer: Buffer) -> Action:
        cell = self._cells[buffer]
        if buffer.lifetime is not Lifetime.LOCAL:
            cell.value = cell.value or Array.of(list(buffer.data), buffer.shape)
            return lambda: None
        if buffer.dynamic:
            return self._declare_sized(buffer)
        strides = Array.of([], buffer.shape).strides
        size, is_stream = buffer.size, isinstance(buffer, Stream)

        def declare() -> None:
            items: list[Any] = [deque() for _ in range(size)] if is_stream else [None] * size
            cell.value = Array(items, buffer.shape, strides)

        return declare

    def _declare_sized(self, buffer: Buffer) -> Action:
        cell, sizes = self._cells[buffer], [self._expr(extent(buffer, d)) for d in range(len(buffer.shape))]

        def declare() -> None:
            shape = tuple(max(size(), 0) for size in sizes)
            cell.value = Array.of([None] * math.prod(shape), shape)

        return declare

    def _fill(self, fill: Fill) -> Action:
        target, value = self._view(fill.target, fill.span), self._expr(fill.value)

        def run() -> None:
            raw, array = value(), target()
            for position in array.positions():
                array.items[position] = raw

        return run

    def _loop(self, loop: For | While) -> Action:
        body = self._block(loop.body)
        if isinstance(loop, While):
            condition = self._expr(loop.condition)

            def repeat() -> None:
                while condition():
                    body()

            return repeat
        cell, start, stop = self._cells[loop.var], self._expr(loop.start), self._expr(loop.stop)

        def count() -> None:
            for value in range(start(), stop()):
                cell.value = value
                body()

        return count

    def _stream_access(self, stmt: Put | Get) -> Action:
        cell, position = self._cells[stmt.stream], self._position(stmt.stream, stmt.index, stmt.span)
        if isinstance(stmt, Put):
            value = self._expr(stmt.value)
            return lambda: cell.value.items[position()].append(value())
        target = self._cells[stmt.target]

        def get() -> None:
            target.value.items[target.value.offset] = cell.value.items[position()].popleft()

        return get

    def _event(self, stmt: Print | Assert) -> Action:
        if isinstance(stmt, Assert):
            condition = self._expr(stmt.condition)

            def check() -> None:
                if not condition():
                    raise events.failed_assertion(stmt)

            return check
        parts = [part if isinstance(part, str) else (self._expr(part), part.dtype) for part in stmt.parts]

        def write() -> None:
            sys.stdout.write("".join(p if isinstance(p, str) else events.shown(p[0](), p[1]) for p in parts))

        return write

    def _position(self, buffer: Buffer, index: tuple[Expr | None, ...], span: Span) -> Value:
        cell = self._cells[buffer]
        subscripts = [(dim, self._expr(e)) for dim, e in enumerate(index) if e is not None]

        def position() -> int:
            array: Array = cell.value
            offset = array.offset
            for dim, subscript in subscripts:
                value = subscript()
                if not 0 <= value < array.shape[dim]:
                    raise events.out_of_bounds(span, value, array.shape[dim])
                offset += value * array.strides[dim]
            return offset

        return position

    def _view(self, view: View, span: Span) -> Callable[[], Array]:
        cell, position, kept = (
            self._cells[view.buffer],
            self._position(view.buffer, view.index, span),
            view.kept,
        )

        def part() -> Array:
            whole: Array = cell.value
            shape = tuple(whole.shape[dim] for dim in kept)
            return Array(whole.items, shape, tuple(whole.strides[dim] for dim in kept), position())

        return part

    def _expr(self, expr: Expr) -> Value:
        match expr:
            case Const(raw=raw):
                return lambda: raw
            case Var():
                cell = self._cells[expr.symbol]
                return lambda: cell.value
            case Load():
                return self._load(expr)
            case Cast():
                value, source, dtype = self._expr(expr.value), expr.value.dtype, expr.dtype
                if expr.value.is_integer and isinstance(dtype, IntegerType) and expr.overflow == "wrap":
                    return lambda: dtype.wrap(value())
                modes = expr.rounding, expr.overflow
                return lambda: semantics.convert(semantics.number(value(), source), dtype, *modes)
            case Apply():
                return self._apply(expr)
        assert isinstance(expr, Operation)
        return self._operation(expr)

    def _load(self, load: Load) -> Value:
        cell, position = self._cells[load.buffer], self._position(load.buffer, load.index, load.span)

        def read() -> int:
            raw: int | None = cell.value.items[position()]
            if raw is None:
                raise InternalError(f"{load.buffer.name} is read before it is written\n{load.span.excerpt()}")
            return raw

        return read

    def _apply(self, node: Apply) -> Value:
        enter, args = self._function(node.function), [self._expr(arg) for arg in node.args]

        def call() -> int:
            result = Array.of([None], ())
            enter([*(arg() for arg in args), result])
            raw: int = result.items[0]
            return raw

        return call

    def _operation(self, node: Operation) -> Value:
        args = list(map(self._expr, node.args))
        if node.op is Op.SELECT:
            (condition, yes, no), (_, yes_type, no_type) = args, (arg.dtype for arg in node.args)
            return lambda: (
                semantics.rescale(yes(), yes_type, node.dtype)
                if condition()
                else semantics.rescale(no(), no_type, node.dtype)
            )
        function = semantics.meaning(node.op, tuple(arg.dtype for arg in node.args), node.dtype)
        lo, hi = node.lo, node.hi

        def evaluate() -> int:
            operands = [arg() for arg in args]
            try:
                raw = function(*operands)
            except ZeroDivisionError:
                raise events.division_by_zero(node.span) from None
            except IndexError:
                raise events.out_of_bounds(node.span, *operands) from None
            # Back ends take their widths from these bounds, so every run here also tests them.
            if not lo <= raw <= hi:
                raise InternalError(
                    f"{node.op.value} gave {raw}, outside [{lo}, {hi}]\n{node.span.excerpt()}"
                )
            return raw

        return evaluate
