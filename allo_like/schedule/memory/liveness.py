"""`reused_by` and `mem_unique`: which arrays live in one storage.

The arrays become one at once, so later primitives see the dependences that sharing adds.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import islpy as isl

from allo_like.analysis.accesses import Access, facts_at
from allo_like.analysis.model import Model, dims
from allo_like.errors import ScheduleError
from allo_like.ir.build import from_word, to_word
from allo_like.ir.expr import Expr, Load
from allo_like.ir.scalars import integer
from allo_like.ir.sizes import sizes_of
from allo_like.ir.stmt import Block, Call, Declare, Design, Fill, For, Function, Stmt, Store, View
from allo_like.ir.substitute import inline_calls, redirected
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import (
    block_around,
    mentioned_by,
    named_buffers,
    path_to,
    replaced,
    transform,
    transform_expr,
    with_expressions,
)
from allo_like.lowering.layouts import with_banking, with_exchanged
from allo_like.schedule.handles import with_body
from allo_like.schedule.memory.buffering import inline_users, reads_old_value
from allo_like.schedule.memory.shapes import first_fill, relaid, require_local, reshaped, resized, row_major


def mem_unique(design: Design, function: Function, buffer: Buffer) -> Design:
    require_local(function, buffer, "reserve the storage of")
    if buffer.sharers:
        raise ScheduleError(
            f"cannot reserve this storage: {_listed([buffer.name, *buffer.sharers])} already share it",
            buffer.span,
            remedy="drop either reused_by or mem_unique",
        )
    return with_exchanged(design, {buffer: replace(buffer, unique=True)})


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}"


def reused_by(design: Design, function: Function, buffers: Sequence[Buffer]) -> Design:
    buffers, name = list(dict.fromkeys(buffers)), function.name
    if len(buffers) < 2:
        raise ScheduleError(f"reused_by needs another array than {buffers[0].name}", buffers[0].span)
    refusal = f"{_listed([buffer.name for buffer in buffers])} cannot share storage"
    for buffer in buffers:
        require_local(function, buffer, "share the storage of")
        if buffer.unique or buffer.ahead or not buffer.shape:
            marked = (
                "marked mem_unique" if buffer.unique else "double-buffered" if buffer.ahead else "a scalar"
            )
            raise ScheduleError(
                f"{refusal}: {buffer.name} is {marked}", buffer.span, remedy=f"leave {buffer.name} out"
            )
    for buffer in buffers:
        design = _filled_late(design, design.functions[name], buffer)
    design, buffers = _in_one_shape(design, buffers)
    storage = _storage(buffers, refusal)

    def takes_several(call: Call) -> bool:
        return sum(buffer in named_buffers(call) for buffer in buffers) > 1

    function = design.functions[name]
    body = inline_calls(design, function.body, takes_several)
    for buffer in buffers:
        # A callee expects its own type and words, and has to see its banks.
        if (buffer.dtype, buffer.packing) != (storage.dtype, storage.packing):
            body = inline_users(design, body, buffer)
    function = replace(function, body=body)
    first, declarations = _common_start(function, buffers, refusal)
    home = block_around(body, first)
    undeclared: dict[Stmt, Block] = dict.fromkeys(declarations, ())
    _require_apart(Model(design, replaced(home, undeclared), facts_at(body, first)), buffers, refusal)
    body = replaced(
        body, {**undeclared, first: (Declare(storage, span=first.span), *replaced((first,), undeclared))}
    )
    for buffer in buffers:
        same = buffer.dtype == storage.dtype
        body = redirected(body, {buffer: View.of(storage)}) if same else _as_bits(body, buffer, storage)
    return _with_callees_banked(with_body(design, function, body), storage)


def _with_callees_banked(design: Design, storage: Buffer) -> Design:
    bare = replace(storage, banking=())
    return with_banking(with_exchanged(design, {storage: bare}), [(bare, b) for b in storage.banking])[0]


def _filled_late(design: Design, function: Function, buffer: Buffer) -> Design:
    """Moves the array's first fill down to its first use, or drops it if nothing can read it."""
    home = block_around(function.body, require_local(function, buffer, "share the storage of"))
    fill = first_fill(home, buffer)
    if fill is None:
        return design
    changes: dict[Stmt, Block] = {fill: ()}
    if reads_old_value(design, function, fill, buffer):
        user = next(stmt for stmt in home[home.index(fill) + 1 :] if buffer in mentioned_by(stmt))
        changes[user] = (fill, user)
    return with_body(design, function, replaced(function.body, changes))


def _in_one_shape(design: Design, buffers: Sequence[Buffer]) -> tuple[Design, list[Buffer]]:
    """That of an array which holds the others dimension by dimension; else they are all laid out flat."""
    largest = max(buffers, key=lambda buffer: buffer.size).shape
    nested = all(len(b.shape) == len(largest) and all(map(int.__le__, b.shape, largest)) for b in buffers)
    alike = len(set(map(sizes_of, buffers))) == 1
    shaped = []
    for buffer in buffers:
        if buffer.dynamic and not alike:
            design, buffer = relaid(design, buffer, partial(replace, dynamic=()), lambda index: index)
        if not nested and len(buffer.shape) > 1:
            flat = (buffer.size,)
            design, buffer = relaid(
                design, buffer, partial(reshaped, shape=flat), row_major(buffer.shape, flat)
            )
        shape = largest if nested else (math.prod(largest),)
        if buffer.shape != shape:
            design, buffer = relaid(design, buffer, partial(resized, shape=shape), lambda index: index)
        shaped.append(buffer)
    return design, shaped


def _storage(buffers: Sequence[Buffer], refusal: str) -> Buffer:
    """With every layout that was asked of any of the arrays."""
    banking = sorted(dict.fromkeys(b for buffer in buffers for b in buffer.banking), key=lambda b: b.dim)
    packings, memories = {b.packing for b in buffers} - {None}, {b.memory for b in buffers} - {None}
    if len({b.dim for b in banking}) < len(banking) or len(packings) > 1 or len(memories) > 1:
        raise ScheduleError(
            f"{refusal}: they are partitioned, packed or placed in different ways",
            [buffer.span for buffer in buffers],
            remedy="lay out only one of them; the others then follow it",
        )
    dtypes = {buffer.dtype for buffer in buffers}
    return replace(
        buffers[0],
        dtype=dtypes.pop() if len(dtypes) == 1 else integer(max(dtype.bits for dtype in dtypes), False),
        banking=tuple(banking),
        packing=next(iter(packings), None),
        memory=next(iter(memories), None),
        sharers=tuple(name for buffer in buffers for name in (buffer.name, *buffer.sharers))[1:],
    )


def _common_start(function: Function, buffers: Sequence[Buffer], refusal: str) -> tuple[Stmt, list[Stmt]]:
    """The statement before which the storage has to be declared, and the arrays' own declarations."""
    paths = [path_to(function.body, require_local(function, buffer, "share")) for buffer in buffers]
    depth = next(d for d in itertools.count() if any(path[d] is not paths[0][d] for path in paths))
    home = block_around(function.body, paths[0][depth])
    if any(path[depth] not in home for path in paths):  # They are in the two arms of a branch.
        depth -= 1
        home = block_around(function.body, paths[0][depth])
    for buffer, path in zip(buffers, paths, strict=True):
        for loop in (stmt for stmt in path[depth:] if isinstance(stmt, For)):
            if loop.spatial or loop.units > 1 or loop.dataflow:
                raise ScheduleError(
                    f"{refusal}: {loop.var.name} runs iterations at once, each with its own {buffer.name}",
                    loop.span,
                    remedy="share only with arrays of the same loop",
                )
    return min((path[depth] for path in paths), key=home.index), [path[-1] for path in paths]


def _require_apart(model: Model, buffers: Sequence[Buffer], refusal: str) -> None:
    """Refuses if one array's write may land on an element of another that is still to be read."""
    place = dims("e", len(buffers[0].shape))
    # From a time and a place to each later time at the same place.
    later = model.earlier.product(model.map(f"[{place}] -> [{place}]"))
    for live, intruder in itertools.permutations(buffers, 2):
        accesses = model.of_buffer(live)
        sure = model.union((a for a in accesses if a.writes and model.is_exact(a)), live).wrap()
        for write in (access for access in model.of_buffer(intruder) if access.writes):
            after = later.intersect_domain(model.touched(write).wrap())
            for read in (access for access in accesses if not access.writes):
                reaching = after.intersect_range(model.touched(read).wrap())
                if not reaching.is_empty():
                    clashes = reaching.subtract(after.intersect_range(sure).apply_range(later))
                    if not clashes.is_empty():
                        raise _overlap(model, write, read, clashes, refusal)


def _overlap(model: Model, write: Access, read: Access, clashes: isl.Map, refusal: str) -> ScheduleError:
    values, given = model.sample(clashes.wrap().flatten())
    half = len(values) // 2
    place = ", ".join(map(str, values[model.width : half]))
    writes, reads = (
        verb + "s" if model.is_exact(a) else f"may {verb}" for verb, a in (("write", write), ("read", read))
    )
    return ScheduleError(
        f"{refusal}: {read.buffer.name} is still live when {write.buffer.name} is written",
        (write.span, read.span),
        witness=f"{model.describe(write, values)} {writes} {write.buffer.name} at place [{place}], "
        f"then {model.describe(read, values[half:])} {reads} {read.buffer.name} there{given}",
        remedy="share only arrays of which one is read for the last time before the other is written",
    )


def _as_bits(block: Block, old: Buffer, storage: Buffer) -> Block:
    """The block with the array's elements kept in the low bits of the storage's."""

    def load(expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.buffer is old:
            return from_word(Load(storage, expr.index, span=expr.span), old.dtype)
        return expr

    def rewrite(stmt: Stmt) -> Stmt:
        stmt = with_expressions(stmt, lambda root: transform_expr(root, load))
        if isinstance(stmt, Store) and stmt.buffer is old:
            return replace(stmt, buffer=storage, value=to_word(stmt.value, storage.dtype))
        if isinstance(stmt, Fill) and stmt.target.buffer is old:
            return replace(
                stmt, target=View(storage, stmt.target.index), value=to_word(stmt.value, storage.dtype)
            )
        return stmt

    return transform(block, rewrite)
