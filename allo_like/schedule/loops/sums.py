"""`fuse_sum`: the float sums of a short reduction loop take all their terms at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from allo_like.analysis.effects import Effects, is_total
from allo_like.analysis.trips import constant_trips, most_trips
from allo_like.analysis.updates import is_fused_sum, update_operator
from allo_like.errors import ScheduleError, Span
from allo_like.ir import build
from allo_like.ir.build import conjuncts, is_op
from allo_like.ir.expr import Expr, Load, Var
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.scalars import Float
from allo_like.ir.stmt import Block, Declare, Design, For, If, Stmt, Store, While
from allo_like.ir.substitute import Substitution, substituted
from allo_like.ir.symbols import Buffer, Lifetime, Symbol
from allo_like.ir.visit import (
    blocks,
    buffers_in,
    declared_in,
    expressions,
    loaded_by,
    mentioned_by,
    named_buffers,
    path_to,
    replaced,
    symbols_in,
    transform,
    walk,
    with_replacements,
)
from allo_like.lowering.units import fused_sum
from allo_like.schedule.handles import Cursor

#: Of one fused sum.
MOST_LANES = 1024


@dataclass(frozen=True)
class Term:
    """`scale` times one or two factors."""

    #: A factor that is the same in every iteration.
    scale: Expr | None
    factors: tuple[Expr, ...]


def fuse_sum(at: Cursor) -> Design:
    _require_fusable(at.loop)
    # The sums may read a table that the loop declares.
    lasting = [
        s for s in walk([at.loop]) if isinstance(s, Declare) and s.buffer.lifetime is not Lifetime.LOCAL
    ]
    loop, effects = (
        replace(at.loop, body=replaced(at.loop.body, dict.fromkeys(lasting, ()))),
        Effects(at.design),
    )
    # The sums are read from a copy in which each named value stands in the place of its name.
    body = _without_names(loop.body, loop, effects)
    sums = _sums(body, loop, effects)
    if not sums:
        raise _refusal(
            loop,
            "it adds to no float that stays the same element throughout",
            "the loop has to repeat `x += e`. For an integer sum, which is exact, use `unroll`",
        )
    pairs = zip(walk(loop.body), walk(body), strict=True)
    rest = _without_leftovers(replaced(loop.body, {old: () for old, new in pairs if new in sums}), effects)
    _require_apart(sums, body, loop, effects)
    fused = substituted(_Fusion(loop, sums).block(body, ()), {})
    if rest:
        fused = (replace(loop, body=rest), *fused)
    elif loop.label and len(fused) == 1 and isinstance(fused[0], For):
        fused = (replace(fused[0], label=loop.label),)
    return replace(at.replaced_by(*lasting, *fused), reassociated=True)


def _refusal(loop: For, cause: str, remedy: str, *spans: Span) -> ScheduleError:
    return ScheduleError(
        f"cannot fuse the sum over {loop.var.name}: {cause}", (*spans, loop.span), remedy=remedy
    )


def _require_fusable(loop: For) -> None:
    if not loop.reduction:
        raise _refusal(
            loop, "it would round differently", "write the loop with `allo.reduction` to permit that"
        )
    if loop.spatial or loop.dataflow or loop.units > 1:
        raise _refusal(loop, "its iterations are separate processes", "split it, and fuse the inner loop")
    if most_trips(loop) > MOST_LANES:
        cause = f"it has up to {most_trips(loop)} iterations, and the limit is {MOST_LANES}"
        raise _refusal(loop, cause, "split it, and fuse the inner loop")
    if most_trips(loop) < 2:
        raise _refusal(loop, "it has fewer than two iterations", "leave it as it is")


def _without_names(block: Block, loop: For, effects: Effects) -> Block:
    """The same statements, where scalars that are set once, from what the loop leaves alone, are not read."""
    written = effects.writes(loop.body)
    values: dict[Expr, Expr] = {}
    for part in _blocks_in(block):
        for declaration, store in pairwise(part):
            if not (isinstance(declaration, Declare) and isinstance(store, Store) and not store.index):
                continue
            scalar = store.buffer
            others = replaced(block, {store: ()})
            if scalar is declaration.buffer and scalar not in effects.writes(others):
                named = with_replacements(store, values)
                assert isinstance(named, Store)
                if written.isdisjoint(loaded_by(named.value)):
                    values[Load(scalar)] = named.value
    return transform(block, lambda stmt: with_replacements(stmt, values)) if values else block


def _blocks_in(block: Block) -> Iterator[Block]:
    yield block
    for stmt in walk(block):
        yield from blocks(stmt)


def _sums(body: Block, loop: For, effects: Effects) -> list[Store]:
    """The float updates whose element does not move with the loop."""
    own, written = declared_in(body), effects.writes(body)
    return [
        stmt
        for stmt in walk(body)
        if isinstance(stmt, Store) and isinstance(stmt.buffer.dtype, Float) and stmt.buffer not in own
        if loop.var not in symbols_in(*stmt.index) and written.isdisjoint(loaded_by(*stmt.index))
        if update_operator(stmt) is Op.ADD
    ]


def _require_apart(sums: list[Store], body: Block, loop: For, effects: Effects) -> None:
    """Nothing else in the loop may see a sum, or change what it adds."""
    written = effects.writes(body)
    others = replaced(body, dict.fromkeys(sums, ()))
    apart = "move the other statement to a loop of its own with `fission`"
    for store in sums:
        name = store.buffer.name
        if is_fused_sum(store):
            remedy = "join the two loops with `fuse` first, and fuse the sum over that loop"
            raise _refusal(loop, f"the sum {name} is fused already", remedy, store.span)
        if store.buffer in buffers_in(others):
            user = [stmt for stmt in walk(others) if store.buffer in mentioned_by(stmt)][-1]
            raise _refusal(loop, f"another statement of the loop uses {name}", apart, user.span)
        around = path_to(body, store)[:-1]
        if any(isinstance(stmt, While) for stmt in around):
            raise _refusal(loop, f"the sum {name} is in a `while` loop", "use a `for` loop", store.span)
        read = [
            *(term for _, term in _addends(store)),
            *(e for stmt in (loop, *around) for e in expressions(stmt)),
        ]
        if changing := [buffer for buffer in loaded_by(*read) if buffer in written]:
            cause = f"the sum {name} depends on {changing[0].name}, which the loop changes"
            raise _refusal(loop, cause, apart, store.span)
        _require_interchange(store, [stmt for stmt in around if isinstance(stmt, For)], sums, loop)


def _require_interchange(store: Store, inner: list[For], sums: list[Store], loop: For) -> None:
    """The loops inside end up outside, so only a reduction among them may add to one element twice."""
    counters = {x.var for x in inner}
    alone = sum(other.buffer is store.buffer for other in sums) == 1
    for x in inner:
        if x.spatial or x.dataflow or loop.var in symbols_in(x.start, x.stop) or not is_total(x.stop):
            cause = f"{x.var.name}, which is inside it, cannot be moved out"
            raise _refusal(loop, cause, f"`reorder` the loops so that {loop.var.name} is innermost", x.span)
        moves = any(
            Var(x.var) in linear(e).terms
            and all(atom == Var(x.var) or counters.isdisjoint(symbols_in(atom)) for atom in linear(e).terms)
            for e in store.index
        )
        if not (x.reduction or (moves and alone)):
            cause = f"{x.var.name} also adds to {store.buffer.name}, which would round differently"
            raise _refusal(loop, cause, "write that loop with `allo.reduction` too", x.span)


def _without_leftovers(block: Block, effects: Effects) -> Block:
    """Without the named values that only the sums read, and the loops and branches that are now empty."""
    while True:
        scalars = {b for b in declared_in(block) if not b.shape and b.lifetime is Lifetime.LOCAL}
        unread = scalars - effects.reads(block)
        for stmt in walk(block):
            if not isinstance(stmt, Declare | Store):
                unread -= set(named_buffers(stmt))

        def kept(stmt: Stmt, unread: set[Buffer] = unread) -> Stmt | Block:
            is_empty = isinstance(stmt, For | If) and not any(blocks(stmt))
            return () if is_empty or (isinstance(stmt, Declare | Store) and stmt.buffer in unread) else stmt

        block = transform(block, kept)
        if not unread:
            return block


def _addends(store: Store) -> list[tuple[bool, Expr]]:
    """What the store adds, each with whether it is subtracted."""
    own = Load(store.buffer, store.index)

    def spread(value: Expr, minus: bool) -> list[tuple[bool, Expr]]:
        if is_op(value, Op.NEG):
            return spread(value.operands[0], not minus)
        if not (is_op(value, Op.ADD) or is_op(value, Op.SUB)):
            return [] if value == own else [(minus, value)]
        left, right = value.operands
        parts = [*spread(left, minus), *spread(right, minus != is_op(value, Op.SUB))]
        # `a - b` is one term: it may be exact, and far smaller than either.
        whole = store.buffer not in loaded_by(value) and not all(is_op(part, Op.MUL) for _, part in parts)
        return [(minus, value)] if whole else parts

    return spread(store.value, False)


def terms_of(store: Store, var: Symbol) -> list[Term]:
    """What one iteration of the loop over `var` adds to a float sum."""
    terms = []
    for minus, value in _addends(store):
        scale, rest = _without_scale(value, var)
        # With the vector of each product first, loops that share a unit also share more of its multiplexers.
        first, *others = sorted(rest.operands if is_op(rest, Op.MUL) else (rest,), key=_rank)
        signed = build.operation(Op.NEG, [first], first.dtype, first.span) if minus else first
        terms.append(Term(scale, (signed, *others)))
    return terms


def _rank(factor: Expr) -> int:
    return max((len(buffer.shape) for buffer in loaded_by(factor)), default=0)


def grouped(terms: Sequence[Term]) -> dict[tuple[Expr | None, int], list[Term]]:
    """The terms that one unit adds, by their scale and their number of factors."""
    groups: dict[tuple[Expr | None, int], list[Term]] = {}
    for term in terms:
        groups.setdefault((term.scale, len(term.factors)), []).append(term)
    return groups


def _without_scale(value: Expr, var: Symbol) -> tuple[Expr | None, Expr]:
    """The first factor of a product that does not depend on `var`, and the product of the others."""
    if not is_op(value, Op.MUL) or var not in symbols_in(value):
        return None, value
    for one, other in (value.operands, value.operands[::-1]):
        if var not in symbols_in(one):
            return one, other
    for one, other in (value.operands, value.operands[::-1]):
        scale, rest = _without_scale(one, var)
        if scale is not None:
            return scale, build.operation(Op.MUL, [rest, other], value.dtype, value.span)
    return None, value


class _Fusion:
    def __init__(self, loop: For, sums: list[Store]) -> None:
        self._loop, self._sums = loop, sums
        self._lanes: list[tuple[Expr, Substitution]] = []
        for lane in range(most_trips(loop)):
            position = (linear(loop.start) + lane).expr(loop.span)
            runs = build.TRUE if constant_trips(loop) else build.exact(Op.LT, position, loop.stop)
            self._lanes.append((runs, Substitution({loop.var: position})))

    def block(self, block: Block, conditions: tuple[Expr, ...]) -> Block:
        """The sums of the block, in the loops that are around them there."""
        fused: list[Stmt] = []
        for stmt in block:
            if isinstance(stmt, Store) and stmt in self._sums:
                fused += self._sum(stmt, conditions)
            elif isinstance(stmt, If):
                fused += self.block(stmt.then, (*conditions, *conjuncts(stmt.condition)))
                fused += self.block(stmt.otherwise, (*conditions, build.negation(stmt.condition)))
            elif isinstance(stmt, For) and (body := self.block(stmt.body, conditions)):
                fused.append(replace(stmt, body=body))
        return tuple(fused)

    def _sum(self, store: Store, conditions: tuple[Expr, ...]) -> Block:
        var = self._loop.var
        common = [c for c in conditions if var not in symbols_in(c) and is_total(c)]
        own = build.all_of(c for c in conditions if c not in common)
        live = [build.all_of([runs, lane.expr(own)]) for runs, lane in self._lanes]
        total: Expr = Load(store.buffer, store.index, span=store.span)
        for (scale, factors), terms in grouped(terms_of(store, var)).items():
            rows = [
                [lane.expr(term.factors[row]) for term in terms for _, lane in self._lanes]
                for row in range(factors)
            ]
            total = fused_sum(total, live * len(terms), rows, scale)
        # With no live lane, the element and the scale may be outside their arrays.
        condition = build.all_of([*common, _any(live)])
        return build.guarded(condition, (replace(store, value=total),), store.span)


def _any(conditions: Sequence[Expr]) -> Expr:
    """A balanced tree, without the bounds that are only stricter than the first."""
    first = conditions[0]
    level = [first, *(c for c in conditions[1:] if not _implies(c, first))]
    while len(level) > 1:
        level = [build.any_of(level[n : n + 2]) for n in range(0, len(level), 2)]
    return level[0]


def _implies(strict: Expr, loose: Expr) -> bool:
    if not all(is_op(test, Op.LT) and all(e.is_integer for e in test.operands) for test in (strict, loose)):
        return strict == loose
    excess = [linear(test.operands[0]) - linear(test.operands[1]) for test in (strict, loose)]
    return (excess[0] - excess[1]).lo >= 0
