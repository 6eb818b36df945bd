"""Packed arrays as arrays of words.

`lower_packing` runs before anything is made concurrent, so that dependences are between whole words.
`write_whole_words` runs after unrolling, when lanes are constants.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from allo_like.analysis.effects import is_total
from allo_like.ir.build import TRUE, all_of, bare, cast, exact, from_word, is_op, operation, select, to_word
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.linear import differ, is_affine, linear, simplified
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, integer
from allo_like.ir.stmt import Block, Declare, Design, Function, If, Stmt, Store
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import (
    all_expressions,
    buffers_in,
    declared_in,
    loaded_by,
    map_bodies,
    replaced,
    subexpressions,
    transform,
    transform_expr,
    transform_exprs,
    with_blocks,
    with_expressions,
)

Index = tuple[Expr, ...]


def word_type(dtype: AlloType, factor: int) -> AlloType:
    return integer(dtype.bits * factor, False)


def packed(raws: Sequence[int], shape: Sequence[int], axis: int, factor: int, bits: int) -> list[int]:
    """The words of an array of raw values. Both are in row-major order, and spare lanes are zero."""
    words = [0] * (len(raws) // shape[axis] * -(-shape[axis] // factor))
    for raw, (word, lane) in zip(raws, _places(shape, axis, factor), strict=True):
        words[word] |= (raw & (1 << bits) - 1) << lane * bits
    return words


def unpacked(
    words: Sequence[int], shape: Sequence[int], axis: int, factor: int, dtype: AlloType
) -> list[int]:
    return [dtype.wrap(words[word] >> lane * dtype.bits) for word, lane in _places(shape, axis, factor)]


def _places(shape: Sequence[int], axis: int, factor: int) -> Iterator[tuple[int, int]]:
    """The word and the lane of each element."""
    outer, inner, count = math.prod(shape[:axis]), math.prod(shape[axis + 1 :]), -(-shape[axis] // factor)
    for before, position, after in itertools.product(range(outer), range(shape[axis]), range(inner)):
        yield (before * count + position // factor) * inner + after, position % factor


def _packed_in(function: Function) -> list[Buffer]:
    named = (*function.signature, *declared_in(function.body))
    return [buffer for buffer in named if isinstance(buffer, Buffer) and buffer.packing]


def lower_packing(design: Design) -> Design:
    """The design has no call and no fill left. The arrays of words keep `packing`, as a mark."""
    top = design.top
    words = {buffer: _words_of(buffer) for buffer in _packed_in(top)}
    if not words:
        return design

    def load(expr: Expr) -> Expr:
        if not (isinstance(expr, Load) and expr.buffer in words):
            return expr
        index, shift = _locate(expr.buffer, expr.index)
        return from_word(exact(Op.SHR, Load(words[expr.buffer], index, span=expr.span), shift), expr.dtype)

    def rewrite(stmt: Stmt) -> Stmt:
        stmt = with_expressions(stmt, lambda root: transform_expr(root, load))
        if isinstance(stmt, Declare) and stmt.buffer in words:
            return replace(stmt, buffer=words[stmt.buffer])
        return _store(stmt, words[stmt.buffer]) if isinstance(stmt, Store) and stmt.buffer in words else stmt

    return design.with_functions(
        replace(
            top,
            params=tuple(words.get(p, p) if isinstance(p, Buffer) else p for p in top.params),
            results=tuple(words.get(result, result) for result in top.results),
            body=transform(top.body, rewrite),
        )
    )


def _words_of(buffer: Buffer) -> Buffer:
    """A partition of the packed dimension spreads its words."""
    assert buffer.packing
    axis, factor = buffer.packing.dim + len(buffer.shape), buffer.packing.factor
    shape = tuple(-(-extent // buffer.lanes_of(dim)) for dim, extent in enumerate(buffer.shape))

    def words_along(dim: int, size: Expr) -> Expr:
        return ((linear(size) + (buffer.lanes_of(dim) - 1)) // buffer.lanes_of(dim)).expr()

    return replace(
        buffer,
        dtype=word_type(buffer.dtype, factor),
        shape=shape,
        dynamic=tuple((dim, words_along(dim, size)) for dim, size in buffer.dynamic),
        data=buffer.data and tuple(packed(buffer.data, buffer.shape, axis, factor, buffer.dtype.bits)),
        banking=tuple(
            replace(banking, banks=min(banking.banks, shape[banking.dim])) for banking in buffer.banking
        ),
    )


def _locate(buffer: Buffer, index: Index) -> tuple[Index, Expr]:
    """The subscripts of the element's word, and the position of its lowest bit there."""
    assert buffer.packing
    word, subscript = list(index), index[buffer.packing.dim]
    word[buffer.packing.dim] = (linear(subscript) // buffer.packing.factor).expr(subscript.span)
    return tuple(word), (linear(subscript) % buffer.packing.factor * buffer.dtype.bits).expr(subscript.span)


def _store(store: Store, words: Buffer) -> Store:
    """`word = word & others | lane`, which `_lane_store` recognises."""
    index, shift = _locate(store.buffer, store.index)
    dtype, span = words.dtype, store.span
    mask = operation(Op.SHL, (Const((1 << store.buffer.dtype.bits) - 1, dtype), shift), dtype, span)
    others = operation(Op.XOR, (mask, Const(dtype.hi, dtype)), dtype, span)
    kept = operation(Op.AND, (Load(words, index, span=span), others), dtype, span)
    lane = operation(Op.SHL, (to_word(store.value, dtype), shift), dtype, span)
    return Store(words, index, operation(Op.OR, (kept, lane), dtype, span), span=span)


def write_whole_words(design: Design) -> Design:
    """Where a run of stores sets every lane of a word, the first of them no longer reads the old word."""

    def rewrite(function: Function) -> Block:
        return _merged(transform_exprs(function.body, _lane)) if _packed_in(function) else function.body

    return map_bodies(design, rewrite)


def _lane(expr: Expr) -> Expr:
    return cast(simplified(expr), expr.dtype) if is_op(expr, Op.MOD) and is_affine(expr) else expr


@dataclass(frozen=True)
class _LaneStore:
    store: Store
    #: The bits of the word that it keeps, and the value of the others.
    keeps: int
    lane: Expr
    #: It runs only if this holds, which depends on no memory.
    guard: Expr


@dataclass
class _Run:
    """Stores to one word, with no read of the word between them."""

    stores: list[_LaneStore] = field(default_factory=list)
    #: The bits that none of them has set.
    keeps: int = -1


def _lane_store(stmt: Stmt, guard: Expr) -> _LaneStore | None:
    if not isinstance(stmt, Store) or not stmt.buffer.packing or loaded_by(*stmt.index):
        return None
    value = bare(stmt.value)
    # A lane of zeros has been folded away.
    kept, lane = map(bare, value.operands) if is_op(value, Op.OR) else (value, Const(0, stmt.buffer.dtype))
    if is_op(kept, Op.AND) and kept.operands[0] == Load(stmt.buffer, stmt.index):
        mask = kept.operands[1]
        return _LaneStore(stmt, mask.raw, lane, guard) if isinstance(mask, Const) else None
    return None


def _guarded_statements(block: Block, guard: Expr) -> Iterator[tuple[Stmt, Expr]]:
    for stmt in block:
        if (
            isinstance(stmt, If)
            and not stmt.otherwise
            and not loaded_by(stmt.condition)
            and is_total(stmt.condition)
        ):
            yield from _guarded_statements(stmt.then, all_of([guard, stmt.condition]))
        else:
            yield stmt, guard


def _merged(block: Block) -> Block:
    block = tuple(with_blocks(stmt, _merged) for stmt in block)
    runs: dict[tuple[Buffer, Index], _Run] = {}
    changes: dict[Stmt, Block] = {}
    for stmt, guard in _guarded_statements(block, TRUE):
        found = _lane_store(stmt, guard)
        reads = subexpressions([found.lane]) if found else all_expressions([stmt])
        loads = [expr for expr in reads if isinstance(expr, Load)]
        opaque = [] if isinstance(stmt, Store) else buffers_in([stmt])
        runs = {
            (buffer, index): run
            for (buffer, index), run in runs.items()
            if buffer not in opaque and all(x.buffer is not buffer or differ(x.index, index) for x in loads)
        }
        if found:
            word = found.store.buffer, found.store.index
            run = runs.setdefault(word, _Run())
            run.stores.append(found)
            run.keeps &= found.keeps
            if not run.keeps:
                changes |= _without_old_word(runs.pop(word).stores)
    return replaced(block, changes)


def _without_old_word(stores: Sequence[_LaneStore]) -> Iterator[tuple[Stmt, Block]]:
    """Under guards, as in an uneven loop, the old word is read only if a lane is left out."""
    first = stores[0]
    dtype, span = first.store.buffer.dtype, first.store.span
    word = Load(first.store.buffer, first.store.index, span=span)
    complete = all_of(dict.fromkeys(each.guard for each in stores if each.guard != first.guard))
    written = 0
    for each in stores:
        old = select(complete, Const(0, dtype), word) if each is first else word
        # With a mask of just the lanes so far, the word is plainly a concatenation.
        mask = Const(each.keeps & written if complete == TRUE else each.keeps, dtype)
        value = operation(Op.OR, (operation(Op.AND, (old, mask), dtype, span), each.lane), dtype, span)
        yield each.store, (replace(each.store, value=value),)
        written |= ~each.keeps
