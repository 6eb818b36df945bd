"""Splits local arrays where the subscripts allow it for free, and fills all banks of an array at once."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from allo_like.analysis.effects import Effects
from allo_like.analysis.trips import constant_trips
from allo_like.ir.expr import Const, Load, Var
from allo_like.ir.stmt import Block, Call, For, Stmt, Store
from allo_like.ir.substitute import exchanged
from allo_like.ir.symbols import Banking, Buffer, Lifetime, Partition, Stream
from allo_like.ir.visit import (
    declared_in,
    expressions,
    named_buffers,
    replaced,
    subexpressions,
    transform,
    walk,
)
from allo_like.lowering.layouts import bank_count, bank_ranges
from hls_backends.rtl.lowering.unrolling import unroll

#: A local array is split along a dimension of constant subscripts if that gives at most this many banks.
_MOST_BANKS = 1024


def with_registers(block: Block, effects: Effects) -> Block:
    """The block is unrolled already."""
    fills = {store for stmt in walk(block) if (store := _fill_of(stmt))}
    passed = {buffer for stmt in walk(block) if isinstance(stmt, Call) for buffer in named_buffers(stmt)}
    varying: dict[Buffer, set[int]] = defaultdict(set)
    for stmt in walk(block):
        accesses: list[Load | Store] = [e for e in subexpressions(expressions(stmt)) if isinstance(e, Load)]
        for access in [*accesses, stmt] if isinstance(stmt, Store) and stmt not in fills else accesses:
            varying[access.buffer].update(d for d, e in enumerate(access.index) if not isinstance(e, Const))
    split: dict[Buffer, Buffer] = {}
    for buffer in declared_in(block):
        if (
            isinstance(buffer, Stream)
            or buffer in passed
            or buffer.memory
            or buffer.lifetime is Lifetime.CONSTANT
        ):
            continue
        dims = [d for d in range(len(buffer.shape)) if d not in varying[buffer] and not buffer.banking_of(d)]
        banking = (*buffer.banking, *(Banking(dim, Partition.Complete, buffer.shape[dim]) for dim in dims))
        if dims and bank_count(banked := replace(buffer, banking=banking)) <= _MOST_BANKS:
            split[buffer] = banked
    block = exchanged(block, split) if split else block
    return unroll(transform(block, _across_banks), effects) if fills else block


def _fill_of(stmt: Stmt) -> Store | None:
    """The store, if the statement is a nest that only sets elements to one constant."""
    inner = stmt
    while isinstance(inner, For) and len(inner.body) == 1 and constant_trips(inner) and not inner.pipeline:
        inner = inner.body[0]
    if inner is stmt or not isinstance(inner, Store) or not isinstance(inner.value, Const):
        return None
    return inner if all(isinstance(e, Var | Const) for e in inner.index) else None


def _across_banks(stmt: Stmt) -> Stmt:
    """Moves a fill's loop over banks innermost, and unrolls it. The order of a fill does not matter."""
    store = _fill_of(stmt)
    if not store or not isinstance(stmt, For) or Var(stmt.var) not in store.index:
        return stmt
    ranges = bank_ranges(store.buffer, store.index.index(Var(stmt.var)))
    if (
        len(ranges) == 1
        or bank_count(store.buffer) > _MOST_BANKS
        or (len(ranges[0]) > 1 and ranges[0].step == 1)
    ):
        return stmt
    if len(ranges[0]) > 1:
        return replace(stmt, unroll=len(ranges))
    lanes = replace(stmt, unroll=0, body=(store,))
    return replaced(stmt.body, {store: (lanes,)})[0]
