"""Streams as ring buffers, for running processes one after another."""

from dataclasses import replace

from allo_like.ir.build import as_expr, cast, exact, select
from allo_like.ir.expr import Expr, Load, Var
from allo_like.ir.ops import Op
from allo_like.ir.scalars import INDEX
from allo_like.ir.stmt import Block, Call, Declare, Fill, Function, Get, Put, Stmt, Store, View, extent
from allo_like.ir.symbols import UNBOUNDED, Buffer, Parameter, Stream, Symbol
from allo_like.ir.visit import declared_in, transform

_HEAD, _TAIL = as_expr(0), as_expr(1)


def with_rings(function: Function) -> Function:
    """Each stream becomes two arrays, with one more dimension: its items, and where its two ends are."""
    streams = [b for b in (*function.params, *declared_in(function.body)) if isinstance(b, Stream)]
    if not streams:
        return function
    rings: dict[Parameter, tuple[Buffer, Buffer]] = {s: _ring(s, s in function.params) for s in streams}

    def arguments(arg: Expr | View) -> tuple[Expr | View, ...]:
        if isinstance(arg, View) and arg.buffer in rings:
            return tuple(View(part, (*arg.index, None)) for part in rings[arg.buffer])
        return (arg,)

    def rewrite(stmt: Stmt) -> Stmt | Block:
        match stmt:
            case Declare(buffer=Stream()):
                items, ends = rings[stmt.buffer]
                clear = Fill(View.of(ends), as_expr(0), span=stmt.span)
                return (Declare(items, span=stmt.span), Declare(ends, span=stmt.span), clear)
            case Put() | Get():
                return _access(stmt, *rings[stmt.stream])
            case Call():
                return replace(stmt, args=tuple(part for arg in stmt.args for part in arguments(arg)))
        return stmt

    params = tuple(part for param in function.params for part in rings.get(param, (param,)))
    return replace(function, params=params, body=transform(function.body, rewrite))


def _ring(stream: Stream, is_parameter: bool) -> tuple[Buffer, Buffer]:
    items = Buffer(stream.name, stream.dtype, (*stream.shape, stream.capacity), stream.span)
    if is_parameter:
        capacity = Symbol(f"{stream.name}_capacity", INDEX, stream.span, (1, UNBOUNDED))
        items = replace(
            items, shape=(*stream.shape, UNBOUNDED), dynamic=((len(stream.shape), Var(capacity)),)
        )
    return items, Buffer(f"{stream.name}_ends", INDEX, (*stream.shape, 2), stream.span)


def _access(stmt: Put | Get, items: Buffer, ends: Buffer) -> Block:
    span = stmt.span
    end = (*stmt.index, _TAIL if isinstance(stmt, Put) else _HEAD)
    slot = (*stmt.index, Load(ends, end))
    following = cast(exact(Op.ADD, slot[-1], 1), INDEX)
    wrapped = select(exact(Op.EQ, following, extent(items, len(stmt.index))), as_expr(0), following)
    advance = Store(ends, end, wrapped, span=span)
    if isinstance(stmt, Put):
        return (Store(items, slot, stmt.value, span=span), advance)
    # The subscripts may read the target, so it changes last.
    item = Buffer("item", items.dtype, (), span)
    return (
        Declare(item, span=span),
        Store(item, (), Load(items, slot), span=span),
        advance,
        Store(stmt.target, (), Load(item), span=span),
    )
