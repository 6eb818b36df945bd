"""Replicates loop bodies as the directives ask, and leaves every other loop in one plain form."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from allo_like.analysis.effects import Effects, early_exit, is_total
from allo_like.analysis.trips import MOST_COPIES, constant_trips, most_trips, trips
from allo_like.errors import KernelError
from allo_like.ir.build import as_expr, cast, counter, exact, guarded, is_op
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.linear import Linear, is_affine, linear
from allo_like.ir.ops import Op
from allo_like.ir.ports import is_free_running, takes_an_item_a_turn
from allo_like.ir.scalars import holding
from allo_like.ir.sizes import is_size
from allo_like.ir.stmt import Block, Call, Declare, For, Stmt, Store, While
from allo_like.ir.substitute import substituted
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import blocks, loaded_by, with_blocks

#: Of statements in one unrolled loop, nested ones included.
MOST_STATEMENTS = 1 << 17
#: A trip count with a wider range than this is too slow to add up again in every cycle.
_WIDEST_LIVE_COUNT = 1 << 16


def unrolled_size(block: Block) -> int | None:
    """Statements once every loop is unrolled; None if that cannot be done."""
    size = 0
    for stmt in block:
        inner = [unrolled_size(part) for part in blocks(stmt)]
        copies = most_trips(stmt) if isinstance(stmt, For) else 1
        if None in inner or isinstance(stmt, While | Call) or copies > MOST_COPIES:
            return None
        size += copies * sum(count or 0 for count in inner) or 1
    return size if size <= MOST_STATEMENTS else None


def _directed_size(block: Block) -> int:
    """Statements once the loops are unrolled as their directives ask."""
    size = 0
    for stmt in block:
        copies = 1
        if isinstance(stmt, For) and stmt.unroll != 1:
            # A triangular loop is counted as its copies are made, when its length is known.
            copies = min(stmt.unroll or MOST_COPIES, max(trips(stmt).lo, 1))
        size += copies * sum(map(_directed_size, blocks(stmt))) + (copies == 1)
    return size


def unroll(block: Block, effects: Effects, everything: bool = False) -> Block:
    result: list[Stmt] = []
    for stmt in block:
        if isinstance(stmt, For):
            result += _loop(stmt, effects, everything)
        else:
            whole = everything or (isinstance(stmt, While) and takes_an_item_a_turn(effects.design, stmt))
            result.append(with_blocks(stmt, partial(unroll, effects=effects, everything=whole)))
    return tuple(result)


def _loop(loop: For, effects: Effects, everything: bool) -> Block:
    setup, start, count = _steady_bounds(loop, effects)
    most = min(most_trips(loop), max(count.hi, 0))
    whole = everything or loop.unroll == 0 or loop.unroll >= most
    factor = most if whole else loop.unroll
    pipelined = bool(loop.pipeline and loop.pipeline.ii) and unrolled_size(loop.body) is not None
    if factor > MOST_COPIES or factor * _directed_size(loop.body) > MOST_STATEMENTS:
        raise KernelError(
            f"unrolling {loop.var.name} would make too much hardware: the limits are {MOST_COPIES} copies "
            f"and {MOST_STATEMENTS} statements",
            loop.span,
            remedy="unroll by a smaller factor",
        )

    def copy(offset: Linear, surely_runs: bool) -> Block:
        body = substituted(loop.body, {loop.var: (start + offset).expr(loop.span)})
        if not surely_runs:
            body = guarded(exact(Op.LT, offset.expr(), count.expr(), span=loop.span), body, loop.span)
        return unroll(body, effects, everything or pipelined)

    if whole:
        return (*setup, *(stmt for n in range(factor) for stmt in copy(Linear({}, n), n < count.lo)))
    if factor == 1 and not setup and isinstance(loop.start, Const):
        return (replace(loop, body=unroll(loop.body, effects, pipelined)),)
    zero, stop = as_expr(0), ((count + (factor - 1)) // factor).expr()
    var = counter(loop.var.name, zero, stop, loop.var.span)
    even = (count % factor).hi == 0
    body = tuple(stmt for n in range(factor) for stmt in copy(linear(Var(var)) * factor + n, even or n == 0))
    if factor > 1 and (going := early_exit(loop, effects)):
        body = guarded(going, body, loop.span)
    return (*setup, replace(loop, var=var, start=zero, stop=stop, body=body, unroll=1))


def _steady_bounds(loop: For, effects: Effects) -> tuple[Block, Linear, Linear]:
    """Statements to run first, and the loop's start and trip count in terms that hold still while it runs."""
    setup: list[Stmt] = []

    def steady(bound: Expr, role: str) -> Linear:
        reads = loaded_by(bound)
        registers = all(not buffer.shape for buffer in reads) and effects.writes(loop.body).isdisjoint(reads)
        if is_affine(bound) or (registers and is_total(bound) and _is_cheap(bound)):
            return linear(bound)
        return held(bound, role)

    def held(bound: Expr, role: str) -> Linear:
        if is_size(bound) and is_free_running(effects.design):
            # The host may change a size while the loop waits for its first item, so a copy would be stale.
            return linear(bound)
        # A register has its type's range, so a size's least value stays outside it, and spares a guard.
        least = max(bound.lo, 0) if is_size(bound) else 0
        bound = exact(Op.SUB, bound, least)
        dtype = holding(bound.lo, bound.hi)
        register = Buffer(f"{loop.var.name}_{role}", dtype, (), loop.span)
        setup.extend(
            [Declare(register, span=loop.span), Store(register, (), cast(bound, dtype), span=loop.span)]
        )
        return linear(Load(register)) + least

    start = steady(loop.start, "start")
    count = trips(loop) if constant_trips(loop) is not None else steady(loop.stop, "stop") - start
    if len(count.terms) > 1 and count.hi - count.lo > _WIDEST_LIVE_COUNT:
        count = held((count - 1).expr(loop.span), "last") + 1
    return tuple(setup), start, count


def _is_cheap(bound: Expr) -> bool:
    """Whether a counter can compare against the bound in every cycle."""
    atoms = linear(bound).terms
    return all(
        is_affine(atom)
        or isinstance(atom, Load)
        or ((is_op(atom, Op.MIN) or is_op(atom, Op.MAX)) and all(map(is_affine, atom.operands)))
        for atom in atoms
    )
