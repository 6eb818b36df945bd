"""Streams: their declarations, `put` and `get`, `gather` and `scatter`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from allo_like.analysis.limits import check_buffer
from allo_like.errors import KernelError, Span
from allo_like.frontend import arrays
from allo_like.frontend.annotations import Declared
from allo_like.frontend.context import Context, Destination
from allo_like.frontend.conversions import convert, joined_lanes, lanes_of
from allo_like.frontend.values import (
    Fifos,
    Region,
    Shape,
    Subscripts,
    checked_shape,
    describe,
    is_constant,
    type_text,
)
from allo_like.ir import build
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.scalars import BOOL, AlloType, Axis, Lanes, integer
from allo_like.ir.stmt import Block, For, Get, If, Put, Stmt, Store
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import transform
from allo_like.wording import counted

#: A block of up to this many bits travels as one word, and a larger one element by element.
WIDEST_WORD = 1024
METHODS = "a stream has the methods `put(item)`, `get()`, `try_put(item)` and `try_get()`"


def _is_one_word(fifos: Fifos) -> bool:
    return fifos.stream.dtype.bits == math.prod(fifos.block) * fifos.dtype.bits


def storage(name: str, type: Declared, shape: Shape, span: Span) -> Stream:
    """The FIFOs that carry items of this type."""
    size = math.prod(type.block)
    is_packed = type.block and (type.register or size * type.dtype.bits <= WIDEST_WORD)
    return Stream(
        name,
        integer(size * type.dtype.bits, False) if is_packed else type.dtype,
        shape,
        span,
        depth=type.depth * (1 if is_packed else size),
        item=type.dtype,
        block=type.block,
        register=type.register,
    )


def declare(ctx: Context, name: str, type: Declared, span: Span) -> None:
    if type.register:
        raise KernelError("a register is a parameter of the top function", span, remedy="declare it there")
    if ctx.kernels is None:
        remedy = "declare it in a `@df.region()`, beside the kernels that it joins, and pass it in"
        raise KernelError("only a region can declare a stream", span, remedy=remedy)
    fifos = storage(name, type, checked_shape(type.shape, span), span)
    # Now, because the kernels that use so many would take long to compile.
    check_buffer(fifos)
    ctx.introduce(name, Fifos(ctx.declare(fifos), type.dtype, type.block), span, "a stream")


def select(ctx: Context, fifos: Fifos, key: object, span: Span) -> Fifos:
    """`fifos[key]`."""
    keys = key if isinstance(key, tuple) else (key,)
    if len(keys) > len(fifos.region.shape):
        raise KernelError(f"{counted(len(keys), 'subscript')} for {describe(fifos)}", span)
    return replace(fifos, region=arrays.pinned(ctx, arrays.part_of(ctx, fifos.region, key, span)))


def method(
    ctx: Context,
    fifos: Fifos,
    name: str,
    args: Sequence[object],
    keywords: Mapping[str, object],
    destination: Destination,
    span: Span,
) -> object:
    puts = name in ("put", "try_put")
    if puts and isinstance(fifos.dtype, Axis) and not fifos.block and len(args) <= 1:
        args, keywords = [_beat(ctx, fifos.dtype, args, keywords, span)], {}
    args = [*args, *keywords.values()]
    if (not puts and name not in ("get", "try_get")) or len(args) != puts:
        raise KernelError(METHODS, span)
    if fifos.stream.register == "status" and name != "put":
        raise KernelError("a status register has only the method `put(value)`", span)
    if fifos.region.shape:
        remedy = "choose one with a subscript for each dimension"
        raise KernelError(f"`{name}` needs one stream, not {describe(fifos)}", span, remedy=remedy)
    if name.startswith("try_"):
        return _tried(ctx, fifos, args, span)
    if puts:
        _put(ctx, fifos, args[0], span)
        return None
    item = _new_item(ctx, fifos, fifos.block, destination, span)
    get_into(ctx, fifos, item, span)
    return item.value()


def _beat(
    ctx: Context, axis: Axis, args: Sequence[object], keywords: Mapping[str, object], span: Span
) -> object:
    """`put(data, last=...)`, a dict or a whole beat. Left out, `keep` is all ones and the others are 0."""
    fields = dict(keywords)
    for given in args:
        if isinstance(given, Expr) and given.dtype == axis and not fields:
            return given
        fields = (given if isinstance(given, dict) and "data" in given else {"data": given}) | fields
    if "data" not in fields or not fields.keys() <= axis.fields.keys():
        cause = (
            f"a beat of {axis} has {', '.join(axis.fields)}, not {', '.join(map(str, fields)) or 'nothing'}"
        )
        raise KernelError(cause, span, remedy="write `put(data, last=...)`, with side channels of the type")
    if isinstance(lanes := axis.fields["data"], Lanes):
        fields["data"] = _filled(ctx, fields["data"], lanes.lane, lanes.shape, span)
    fields["data"] = arrays.operand(ctx, fields["data"], span)
    return {name: fields.get(name, field.hi * (name == "keep")) for name, field in axis.fields.items()}


def _filled(ctx: Context, value: object, dtype: AlloType, block: Shape, span: Span) -> object:
    """A list of run-time values as a block, and anything else as it is."""
    if not block or not isinstance(value, list) or is_constant(value):
        return value
    item = ctx.temporary("item", dtype, block, span)
    arrays.assign(ctx, item, value, span)
    return item


def _tried(ctx: Context, fifos: Fifos, args: Sequence[object], span: Span) -> object:
    """`try_put(item)` gives a flag, and `try_get()` a flag and an item, which is zero if none came."""
    stream, index = _address(ctx, fifos, span)
    if not _is_one_word(fifos):
        cause = f"a block of over {WIDEST_WORD} bits goes element by element, so it cannot be tried"
        raise KernelError(cause, span, remedy="use `put` and `get`, or smaller blocks")
    moved = ctx.temporary(f"{stream.name}_ok", BOOL, (), span).buffer
    flag = Load(moved, span=span)
    if args:
        _put(ctx, fifos, args[0], span, moved)
        return flag
    word = ctx.temporary(f"{stream.name}_word", stream.dtype, (), span).buffer
    cleared = Store(word, (), Const(0, word.dtype), span=span)
    ctx.emit(Get(stream, index, word, moved, span=span), If(build.negation(flag), (cleared,), span=span))
    item = Load(word, span=span)
    return flag, lanes_of(item, fifos.dtype, fifos.block, span) if fifos.block else item


def _new_item(ctx: Context, fifos: Fifos, shape: Shape, destination: Destination, span: Span) -> Region:
    hint = f"{fifos.region.buffer.name}_item"
    return ctx.temporary(hint, fifos.dtype, shape, span, destination.name(fifos.dtype))


def _address(ctx: Context, fifos: Fifos, span: Span) -> tuple[Stream, Subscripts]:
    if ctx.kernels is not None:
        raise KernelError("a region cannot use a stream itself", span, remedy="do this in a `@df.kernel`")
    return fifos.stream, fifos.region.origin


def _put(ctx: Context, fifos: Fifos, value: object, span: Span, moved: Buffer | None = None) -> None:
    stream, index = _address(ctx, fifos, span)
    value = _filled(ctx, value, fifos.dtype, fifos.block, span)
    block = arrays.as_array(ctx, value, span) if arrays.is_array(value) else None
    if (block.shape if block else ()) != fifos.block:
        cause = f"`{stream.name}` carries {type_text(fifos.dtype, fifos.block)}, not {describe(value)}"
        raise KernelError(cause, [span, stream.span])

    def put(item: object) -> Block:
        return (Put(stream, index, convert(item, stream.dtype, span), moved, span=span),)

    if block is None:
        ctx.emit(*put(value))
    elif _is_one_word(fifos):
        ctx.emit(*put(joined_lanes(block, fifos.dtype, fifos.block, span)))
    else:
        names = [ctx.fresh_name(f"{stream.name}_i{axis}") for axis in range(len(block.shape))]
        label = ctx.fresh_name(f"{stream.name}_put")
        ctx.emit(*build.loop_nest(names, fifos.block, lambda at: put(block.element(at)), span, label))


def get_into(ctx: Context, fifos: Fifos, target: Region, span: Span) -> None:
    stream, index = _address(ctx, fifos, span)
    if not target.buffer.shape:
        ctx.emit(Get(stream, index, target.buffer, span=span))
        return
    word = ctx.temporary(f"{stream.name}_word", stream.dtype, (), span).buffer
    get, item = Get(stream, index, word, span=span), Load(word, span=span)
    if _is_one_word(fifos):
        ctx.emit(get, *unpacked(ctx, item, target, span))
    else:
        ctx.emit(*arrays.nest(ctx, target, lambda at: (get, _stored(target, at, item, span))))


def unpacked(ctx: Context, word: Expr, target: Region, span: Span) -> Block:
    """The statements that spread one word over a block, or store it in a scalar."""
    if not target.shape:
        return (_stored(target, (), word, span),)
    lanes = lanes_of(word, target.dtype, checked_shape(target.shape, span), span)
    stores = arrays.nest(ctx, target, lambda at: (_stored(target, at, lanes.element(at), span),))
    return transform(stores, _unrolled)


def _stored(target: Region, at: Subscripts, value: object, span: Span) -> Stmt:
    return Store(target.buffer, target.subscripts(at), convert(value, target.dtype, span), span=span)


def _unrolled(stmt: Stmt) -> Stmt:
    return replace(stmt, unroll=0) if isinstance(stmt, For) else stmt


def _listed(ctx: Context, streams: object, span: Span) -> tuple[Shape, list[Fifos]]:
    """The shape of a list or an array of streams, and each of them in row-major order."""
    if isinstance(streams, Fifos) and (shape := checked_shape(streams.region.shape, span)):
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
        get_into(ctx, fifo, arrays.part_of(ctx, result, at, span), span)
    return result


def scatter(ctx: Context, buffer: object, streams: object, span: Span) -> None:
    shape, each = _listed(ctx, streams, span)
    source = arrays.as_array(ctx, buffer, span)
    if source.shape != shape + each[0].block:
        wanted = type_text(each[0].dtype, shape + each[0].block)
        raise KernelError(f"these streams take {wanted} between them, not {describe(source)}", span)
    for at, fifo in zip(np.ndindex(shape), each, strict=True):
        _put(ctx, fifo, arrays.select(ctx, source, at, span).value(), span)
