"""`dma_copy`: checks that a nest copies a box with constant padding, and makes it one burst."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import reduce

import islpy as isl

from allo_like.analysis.accesses import facts_at
from allo_like.analysis.dependences import dependences
from allo_like.analysis.model import Model
from allo_like.errors import ScheduleError, Span
from allo_like.ir.build import is_op, select
from allo_like.ir.expr import Cast, Const, Expr, Load
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Design, For, Function, If, Pipeline, Stmt, Store
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import blocks, loops_in, mentioned_by, replaced, transform
from allo_like.schedule.handles import Cursor, with_body


def dma_copy(at: Cursor) -> Design:
    return at.replaced_by(*_burst(at))


def dma_copies_of(design: Design, function: Function, buffer: Buffer) -> Design:
    """Of every nest that copies a box to or from the buffer."""
    bursts = dict(_bursts(design, function, function.body, buffer))
    if not bursts:
        raise ScheduleError(
            f"no nest of {function.name} copies a box to or from {buffer.name}",
            buffer.span,
            remedy="make one with cache_read or cache_write, or name a loop to learn why it is no copy",
        )
    return with_body(design, function, replaced(function.body, bursts))


def _bursts(design: Design, function: Function, block: Block, buffer: Buffer) -> list[tuple[Stmt, Block]]:
    found: list[tuple[Stmt, Block]] = []
    for stmt in (stmt for stmt in block if buffer in mentioned_by(stmt)):
        if isinstance(stmt, For):
            with suppress(ScheduleError):
                found.append((stmt, _burst(Cursor(design, function, stmt))))
                continue
        found += [burst for inner in blocks(stmt) for burst in _bursts(design, function, inner, buffer)]
    return found


def _as_one_store(stmt: Stmt) -> Stmt:
    match stmt:
        case If(then=(Store() as yes,), otherwise=(Store() as no,)):
            if yes.buffer is no.buffer and yes.index == no.index:
                return replace(yes, value=select(stmt.condition, yes.value, no.value))
    return stmt


def _only_store(block: Block) -> Store | None:
    """What is inside a perfect nest, which may have guards."""
    match block:
        case (Store() as store,):
            return store
        case (For(body=inner),) | (If(then=inner, otherwise=()),):
            return _only_store(inner)
    return None


def _leaves(value: Expr, bits: int) -> list[Expr]:
    """What a value chooses among, through the casts that lose nothing."""
    if is_op(value, Op.SELECT):
        return [leaf for arm in value.operands[1:] for leaf in _leaves(arm, bits)]
    return _leaves(value.value, bits) if isinstance(value, Cast) and value.dtype.bits >= bits else [value]


def _source(store: Store) -> Load | None:
    """The element that the store copies, if its only other values are constants."""
    leaves = _leaves(store.value, store.buffer.dtype.bits)
    match list(dict.fromkeys(leaf for leaf in leaves if not isinstance(leaf, Const))):
        case [Load() as load] if load.index and store.index and load.dtype == store.buffer.dtype:
            return load
    return None


def _burst(at: Cursor) -> Block:
    loop = at.loop
    cause = f"the nest of {loop.var.name} is not a DMA copy"

    def refusal(reason: str, span: Span) -> ScheduleError:
        remedy = "write it as `dst[...] = src[...] if inside else constant`, and compute in another nest"
        return ScheduleError(f"{cause}: {reason}", span, remedy=remedy)

    nest = transform((loop,), _as_one_store)
    store = _only_store(nest)
    if store is None:
        raise refusal("it does more than one assignment", loop.span)
    source = _source(store)
    if source is None:
        raise refusal("the value is not an element of the same type, or constant padding", store.span)
    model = Model(at.design, nest, facts_at(at.function.body, loop))
    for access in (a for a in model.accesses if a.buffer is source.buffer or a.writes):
        if not model.is_exact(access):
            raise refusal("a subscript or a condition depends on data", access.span)
        if not _is_box(model.touched(access).range()):
            raise refusal(f"the elements of {access.buffer.name} that it touches are not a box", access.span)
    for dependence in dependences(model, model.earlier):
        raise dependence.refusal(
            f"{cause}: the order of its iterations matters", "copy each element once, and to another place"
        )
    if any(inner.spatial for inner in loops_in(nest)):
        raise refusal("it is unfolded into processing elements", loop.span)
    return transform(nest, _directed)


def _is_box(elements: isl.Set) -> bool:
    rank = elements.dim(isl.dim_type.set)
    sides = (
        elements.project_out(isl.dim_type.set, dim + 1, rank - dim - 1).project_out(isl.dim_type.set, 0, dim)
        for dim in range(rank)
    )
    return reduce(isl.Set.flat_product, sides).is_subset(elements)


def _directed(stmt: Stmt) -> Stmt:
    """The back ends flatten the loops around a pipeline into it."""
    if not isinstance(stmt, For):
        return stmt
    pipeline = None if loops_in(stmt.body) else Pipeline(burst=True)
    return replace(stmt, pipeline=pipeline, unroll=1, units=1, dataflow=False)
