"""What the subscripts of a nest say about vectors, without ISL. These guide choices, and prove nothing."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from allo_like.analysis.effects import is_total
from allo_like.analysis.updates import update_operator
from allo_like.ir.build import can_fault, select
from allo_like.ir.expr import Expr, Load, Operation, Var
from allo_like.ir.linear import step_along
from allo_like.ir.places import Places
from allo_like.ir.scalars import Float
from allo_like.ir.stmt import Block, Declare, For, If, Stmt, Store
from allo_like.ir.substitute import Substitution
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.visit import (
    all_expressions,
    blocks,
    declared_in,
    subexpressions,
    symbols_in,
    walk,
    with_blocks,
)
from allo_like.mlir.vectors import has_vector_form, is_adjacent
from hls_backends.cpu.work import usual_trips

#: LLVM reaches elements that are at most this far apart with whole vectors and shuffles.
_WIDEST_STRIDE = 8
#: A shorter loop does not fill a vector, and a shorter sum spends most of its time on joining its lanes.
SHORT, _SHORT_SUM = 8, 64


def nests(block: Block, around: Sequence[For] = ()) -> Iterator[list[For]]:
    """For each innermost loop, the loops from the outermost to it."""
    for stmt in block:
        nest = [*around, stmt] if isinstance(stmt, For) else list(around)
        inside = [each for inner in blocks(stmt) for each in nests(inner, nest)]
        yield from inside or [nest] * isinstance(stmt, For)


def accesses(block: Block) -> list[Load | Store]:
    """Of arrays. A load that several statements share comes once."""
    stores = [stmt for stmt in walk(block) if isinstance(stmt, Store)]
    values = subexpressions(store.value for store in stores)
    return [*(e for e in values if isinstance(e, Load) and e.index), *(s for s in stores if s.index)]


def lasting_stores(loop: For) -> list[Store]:
    """Those that outlive an iteration."""
    own = declared_in(loop.body)
    return [stmt for stmt in walk(loop.body) if isinstance(stmt, Store) and stmt.buffer not in own]


def strided(inner: For, across: For) -> list[Load | Store]:
    """The accesses of an innermost loop that would not be adjacent from lane to lane."""
    own = declared_in(across.body)
    moving = (x for x in accesses(inner.body) if x.buffer not in own and across.var in symbols_in(*x.index))
    return [x for x in moving if not is_adjacent(x.index, across.var)]


def _is_near(access: Load | Store, var: Symbol) -> bool:
    steps, shape = [step_along(subscript, var) for subscript in access.index], access.buffer.shape
    stride = sum((step or 0) * math.prod(shape[dim + 1 :]) for dim, step in enumerate(steps))
    return None not in steps and abs(stride) <= _WIDEST_STRIDE


def sums_in(loop: For) -> list[Store]:
    return [store for store in lasting_stores(loop) if loop.var not in symbols_in(*store.index)]


def recurrences(loop: For) -> list[Store]:
    """The stores that move with the loop, to elements which another iteration may touch."""
    later = Substitution({loop.var: Var(replace(loop.var))})
    moving = {x for x in accesses(loop.body) if loop.var in symbols_in(*x.index)}
    places: dict[Buffer, Places[tuple[Expr, ...]]] = defaultdict(Places)
    for access in moving:
        places[access.buffer].add(access.index)

    def is_met(store: Store) -> bool:
        elsewhere = tuple(map(later.expr, store.index))
        return any(index != store.index for index in places[store.buffer].meeting(elsewhere))

    return [store for store in lasting_stores(loop) if store in moving and is_met(store)]


def llvm_vectorises(inner: For) -> bool:
    has_float_sum = any(isinstance(store.buffer.dtype, Float) for store in sums_in(inner))
    is_dense = all(_is_near(access, inner.var) for access in strided(inner, inner))
    return is_dense and not has_float_sum and not recurrences(inner)


def is_short(inner: For) -> bool:
    return usual_trips(inner) < (_SHORT_SUM if sums_in(inner) else SHORT)


def with_sums_unguarded(inner: Stmt) -> Stmt:
    """In a loop, `if c: x += e` becomes `x = x + e if c else x`, which vectors can do.

    That stores where the kernel did not, so it has to come before any loop is found fit for threads.
    """
    if not isinstance(inner, For) or not any(isinstance(stmt, If) for stmt in inner.body):
        return inner
    sums = [store for store in sums_in(inner) if is_total(Load(store.buffer, store.index))]

    def unguarded(stmt: Stmt) -> Stmt:
        match stmt:
            case If(then=(Store() as store,), otherwise=()) if store in sums and update_operator(store):
                return replace(
                    store, value=select(stmt.condition, store.value, Load(store.buffer, store.index))
                )
        return stmt

    return with_blocks(inner, lambda body: tuple(map(unguarded, body)))


def is_regular(loop: For) -> bool:
    """Whether each statement in it could be done for several of its iterations at once."""

    def is_plain(stmt: Stmt) -> bool:
        if isinstance(stmt, For):
            return is_total(stmt.start) and is_total(stmt.stop)
        return isinstance(stmt, Declare) or has_vector_form(stmt, loop.var)

    return all(map(is_plain, walk([loop])))


def only_computes(loop: For) -> bool:
    """Whether nothing in it faults, prints or waits. Each subscript that may stray has its check by now."""
    return all(isinstance(stmt, Declare | Store | For | If) for stmt in walk([loop])) and not any(
        isinstance(expr, Operation) and can_fault(expr) for expr in all_expressions([loop])
    )


def is_sum_of_rows(nest: Sequence[For]) -> bool:
    """Whether the loop around the innermost adds to one row, with what a loop further out uses again.

    The other way round, part of the row stays in registers.
    """
    *outer, summing, inner = nest
    stores = [symbols_in(*stmt.index) for stmt in inner.body if isinstance(stmt, Store)]
    is_perfect = summing.body == (inner,) and summing.var not in symbols_in(inner.start, inner.stop)
    sums = all(summing.var not in used and inner.var in used for used in stores)
    uses = (set(symbols_in(*x.index)) for x in accesses(inner.body))
    streamed = [used for used in uses if {summing.var, inner.var} <= used]
    reused = any(all(loop.var not in used for used in streamed) for loop in outer)
    return is_perfect and summing.units == 1 and sums and reused and not is_short(inner)
