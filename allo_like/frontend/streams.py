"""Streams: their declarations, `put` and `get`, `gather` and `scatter`."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from allo_like.errors import KernelError, Span
from allo_like.frontend import arrays
from allo_like.frontend.constants import Declared
from allo_like.frontend.context import Context, Destination
from allo_like.frontend.conversions import convert, from_bits, unsigned_bits
from allo_like.frontend.values import Array, Fifos, Region, Shape, Subscripts, describe, type_text
from allo_like.ir import build
from allo_like.ir.expr import Expr, Load
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, integer
from allo_like.ir.stmt import Block, For, Get, Put, Stmt, Store
from allo_like.ir.symbols import Stream
from allo_like.ir.visit import transform

#: A block of up to this many bits travels as one word, and a larger one element by element.
WIDEST_WORD = 1024
METHODS = "a stream has the methods `put(item)` and `get()`"


def _is_packed(dtype: AlloType, block: Shape) -> bool:
    return bool(block) and math.prod(block) * dtype.bits <= WIDEST_WORD


def storage(name: str, type: Declared, shape: Shape, span: Span) -> Stream:
    """The FIFOs that carry items of this type."""
    size = math.prod(type.block)
    if _is_packed(type.dtype, type.block):
        return Stream(name, integer(size * type.dtype.bits, False), shape, span, depth=type.depth)
    return Stream(name, type.dtype, shape, span, depth=type.depth * size)


def declare(ctx: Context, name: str, type: Declared, span: Span) -> None:
    if ctx.kernels is None:
        remedy = "declare it in a `@df.region()`, beside the kernels that it joins, and pass it in"
        raise KernelError("only a region can declare a stream", span, remedy=remedy)
    fifos = Fifos(ctx.declare(storage(name, type, type.shape, span)), type.dtype, type.block)
    ctx.introduce(name, fifos, span, "a stream")


def select(ctx: Context, fifos: Fifos, key: object, span: Span) -> Fifos:
    """`fifos[key]`."""
    keys = key if isinstance(key, tuple) else (key,)
    if len(keys) > len(fifos.region.shape):
        raise KernelError(f"{len(keys)} subscripts for {describe(fifos)}", span)
    chosen = arrays.select(ctx, fifos.region, key, span)
    assert isinstance(chosen, Region)
    return replace(fifos, region=arrays.pinned(ctx, chosen))


def method(
    ctx: Context, fifos: Fifos, name: str, args: Sequence[object], destination: Destination, span: Span
) -> object:
    if (name, len(args)) not in (("put", 1), ("get", 0)):
        raise KernelError(METHODS, span)
    if fifos.region.shape:
        remedy = "choose one with a subscript for each dimension"
        raise KernelError(f"`{name}` needs one stream, not {describe(fifos)}", span, remedy=remedy)
    if name == "put":
        _put(ctx, fifos, args[0], span)
        return None
    item = _new_item(ctx, fifos, fifos.block, destination, span)
    _get(ctx, fifos, item, span)
    return item if item.shape else item.element(())


def _new_item(ctx: Context, fifos: Fifos, shape: Shape, destination: Destination, span: Span) -> Region:
    hint = f"{fifos.region.buffer.name}_item"
    return ctx.temporary(hint, fifos.dtype, shape, span, destination.name(fifos.dtype))


def _address(ctx: Context, fifos: Fifos, span: Span) -> tuple[Stream, Subscripts]:
    if ctx.kernels is not None:
        raise KernelError("a region cannot use a stream itself", span, remedy="do this in a `@df.kernel`")
    assert isinstance(fifos.region.buffer, Stream)
    return fifos.region.buffer, fifos.region.origin


def _put(ctx: Context, fifos: Fifos, value: object, span: Span) -> None:
    stream, index = _address(ctx, fifos, span)
    block = arrays.as_array(ctx, value, span) if arrays.is_array(value) else None
    if (block.shape if block else ()) != fifos.block:
        cause = f"`{stream.name}` carries {type_text(fifos.dtype, fifos.block)}, not {describe(value)}"
        raise KernelError(cause, [span, stream.span])

    def put(item: object) -> Block:
        return (Put(stream, index, convert(item, stream.dtype, span), span=span),)

    if block is None:
        ctx.emit(*put(value))
    elif _is_packed(fifos.dtype, fifos.block):
        items = [block.element(tuple(map(build.as_expr, at))) for at in np.ndindex(block.shape)]
        ctx.emit(*put(_joined([unsigned_bits(convert(item, fifos.dtype, span)) for item in items], span)))
    else:
        names = [ctx.fresh_name(f"{stream.name}_i{axis}") for axis in range(len(block.shape))]
        label = ctx.fresh_name(f"{stream.name}_put")
        ctx.emit(*build.loop_nest(names, block.shape, lambda at: put(block.element(at)), span, label))


def _joined(fields: Sequence[Expr], span: Span) -> Expr:
    """The first field is in the low bits."""
    if len(fields) == 1:
        return fields[0]
    low, high = _joined(fields[: len(fields) // 2], span), _joined(fields[len(fields) // 2 :], span)
    word = integer(low.dtype.bits + high.dtype.bits, False)
    moved = build.operation(Op.SHL, (high, build.as_expr(low.dtype.bits)), word, span)
    return build.operation(Op.OR, (low, moved), word, span)


def _get(ctx: Context, fifos: Fifos, target: Region, span: Span) -> None:
    stream, index = _address(ctx, fifos, span)
    if not target.buffer.shape:
        ctx.emit(Get(stream, index, target.buffer, span=span))
        return
    word = ctx.temporary(f"{stream.name}_word", stream.dtype, (), span).buffer
    get = Get(stream, index, word, span=span)

    def store(at: Subscripts, value: Expr) -> Stmt:
        return Store(target.buffer, target.subscripts(at), value, span=span)

    def field(at: Subscripts) -> Block:
        position = build.as_expr(0)
        for subscript, extent in zip(at, target.shape, strict=True):
            position = build.exact(Op.ADD, build.exact(Op.MUL, position, extent), subscript)
        shift = build.exact(Op.MUL, position, fifos.dtype.bits)
        bits = build.operation(Op.SHR, (Load(word, span=span), shift), word.dtype, span)
        return (store(at, from_bits(bits, fifos.dtype, span)),)

    if _is_packed(fifos.dtype, fifos.block):
        ctx.emit(get, *transform(arrays.nest(ctx, target, field), _unrolled))
    else:
        ctx.emit(*arrays.nest(ctx, target, lambda at: (get, store(at, Load(word, span=span)))))


def _unrolled(stmt: Stmt) -> Stmt:
    return replace(stmt, unroll=0) if isinstance(stmt, For) else stmt


def _listed(ctx: Context, streams: object, span: Span) -> tuple[Shape, list[Fifos]]:
    """The shape of a list or an array of streams, and each of them in row-major order."""
    if isinstance(streams, Fifos) and (shape := streams.region.shape):
        return shape, [select(ctx, streams, at, span) for at in np.ndindex(shape)]
    items = streams if isinstance(streams, list | tuple) else ()
    each = [item for item in items if isinstance(item, Fifos) and not item.region.shape]
    if not each or len(each) < len(items):
        cause = f"expected a list of single streams or a slice of a stream array, not {describe(streams)}"
        raise KernelError(cause, span)
    if len({(item.dtype, item.block) for item in each}) > 1:
        raise KernelError("these streams carry different types", span, remedy="use `get` or `put` on each")
    return (len(each),), each


def gather(ctx: Context, streams: object, destination: Destination, span: Span) -> Region:
    shape, each = _listed(ctx, streams, span)
    result = _new_item(ctx, each[0], shape + each[0].block, destination, span)
    for at, fifo in zip(np.ndindex(shape), each, strict=True):
        part = arrays.select(ctx, result, at, span)
        assert isinstance(part, Region)
        _get(ctx, fifo, part, span)
    return result


def scatter(ctx: Context, buffer: object, streams: object, span: Span) -> None:
    shape, each = _listed(ctx, streams, span)
    source: Array = arrays.as_array(ctx, buffer, span)
    if source.shape != shape + each[0].block:
        wanted = type_text(each[0].dtype, shape + each[0].block)
        raise KernelError(f"these streams take {wanted} between them, not {describe(source)}", span)
    for at, fifo in zip(np.ndindex(shape), each, strict=True):
        part = arrays.select(ctx, source, at, span)
        _put(ctx, fifo, part if part.shape else part.element(()), span)
