"""A nest as the search sees it: which loops it may reorder and unroll, and what each iteration waits for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from allo_like.analysis.accesses import Access
from allo_like.analysis.dependences import dependences
from allo_like.analysis.effects import is_total
from allo_like.analysis.model import Model, agree
from allo_like.analysis.points import Column, Points
from allo_like.analysis.trips import constant_trips, most_trips, trips
from allo_like.analysis.updates import update_operator
from allo_like.autoscheduler.bodies import Body, Sum
from allo_like.hardware.operators import Costs
from allo_like.hardware.widths import full_width
from allo_like.ir.expr import Expr, Var
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Declare, Design, Fill, For, Function, If, Store
from allo_like.ir.symbols import Buffer, Lifetime, Symbol
from allo_like.ir.visit import expressions, loaded_by, loops_in, subexpressions, symbols_in, walk

#: The trip counts of a triangular nest are summed up in this many typical rows.
_MOST_ROWS = 24


@dataclass(frozen=True, eq=False)
class Recurrence:
    """What iterations hand on through one array or scalar."""

    buffer: Buffer
    #: The loops along which they do.
    carriers: frozenset[Symbol]
    #: From a load to the store.
    cycles: float
    #: It is one element that they update, which can stay in a register.
    in_place: bool
    #: The carriers along which the updates may be done in any order.
    commuting: frozenset[Symbol] = frozenset()
    #: The lanes of an unrolled carrier join in a tree, and not one after another.
    balanced: bool = False
    sum: Sum | None = None
    #: Of the widest value that an update takes in.
    term_bits: int = 0


@dataclass(frozen=True)
class _Crossing:
    """A dependence between different subscripts, or elements that two iterations both reach."""

    buffer: Buffer
    #: The depth of the loop that carries it.
    level: int
    loops: frozenset[Symbol]


def spine(block: Block, unrolled: dict[Symbol, int], everything: bool = False) -> list[For] | None:
    """The loops that stay loops in hardware, if each is directly inside the one before.

    `unrolled` gains the copies that the directives ask for.
    """
    found: list[For] = []
    for stmt in block:
        if isinstance(stmt, For):
            whole = everything or stmt.unroll == 0 or stmt.unroll >= max(most_trips(stmt), 2)
            unrolled[stmt.var] = max(most_trips(stmt), 1) if whole else stmt.unroll
            inner = spine(stmt.body, unrolled, everything or bool(stmt.pipeline and stmt.pipeline.ii))
            if inner is None or (inner and unrolled[stmt.var] > 1) or (found and (inner or not whole)):
                return None
            found = found or (inner if whole else [stmt, *inner])
        elif isinstance(stmt, If) and spine((*stmt.then, *stmt.otherwise), unrolled, everything) != []:
            return None
    return found


class Stage:
    """A nest, or a run of plain statements. A function's stage stands for it in all the calls."""

    def __init__(self, design: Design, function: Function, block: Block, costs: Costs, repeats: bool) -> None:
        self.design, self.function, self.block, self.costs = design, function, block, costs
        self.unrolled: dict[Symbol, int] = {}
        self.loops = spine(block, self.unrolled) or []
        #: It is the body of a loop, so hardware overlaps its runs.
        self.repeats = repeats or bool(self.loops)
        self.body = Body(block, costs)
        #: The runs at each of its copies in hardware.
        self.visits: list[Points] = []
        #: The search may restructure it.
        self.is_open = bool(self.loops) and _is_plain(block)

    @property
    def name(self) -> str:
        own = (
            self.loops[0].label or self.loops[0].var.name if self.loops else f"line {self.block[0].span.line}"
        )
        return own if self.function is self.design.top else f"{self.function.name}:{own}"

    @cached_property
    def start(self) -> int:
        """The depth of the band: the innermost loops, with bounds that do not depend on each other."""
        depths = [
            depth
            for depth in range(len(self.loops))
            if {loop.var for loop in self.loops[depth:]}.isdisjoint(
                symbols_in(*(bound for loop in self.loops[depth:] for bound in expressions(loop)))
            )
        ]

        def free_loops(depth: int) -> int:
            return len({loop.var for loop in self.loops[depth:]} - self._crossed(depth))

        return max(depths, key=free_loops, default=0)

    @property
    def band(self) -> list[For]:
        return self.loops[self.start :]

    def _crossed(self, depth: int, buffer: Buffer | None = None) -> set[Symbol]:
        found = (c for c in self._crossings if c.level >= depth and buffer in (None, c.buffer))
        return {var for crossing in found for var in crossing.loops}

    @cached_property
    def _crossings(self) -> list[_Crossing]:
        if not self.loops:
            return []
        counters = {loop.var for loop in loops_in(self.block)}

        def is_doubtful(first: Access, second: Access) -> bool:
            return first.index != second.index or not _tells_apart(first.index, counters)

        model = Model.of(self.design, self.function, self.loops[0])
        found: list[_Crossing] = []
        for dependence in dependences(model, model.earlier, is_doubtful):
            first, second = dependence.first, dependence.second
            places = {
                loop.var: 2 * first.site.loops.index(loop) + 1
                for loop in self.loops
                if loop in first.site.loops and loop in second.site.loops
            }
            subscripted = symbols_in(*filter(None, first.index)) if first.index == second.index else places
            for level, place in enumerate(places.values()):
                pairs = dependence.pairs.intersect(
                    model.pairs(f"{agree(range(place))} and s{place} < t{place}")
                )
                moved = {
                    var
                    for var, at in places.items()
                    if at >= place and not pairs.is_subset(model.pairs(agree([at])))
                }
                is_indirect = bool(loaded_by(*filter(None, first.index)))
                if moved and (is_indirect or not moved.isdisjoint(subscripted)):
                    found.append(_Crossing(first.buffer, level, frozenset(moved)))
        return found

    @cached_property
    def recurrences(self) -> list[Recurrence]:
        return [found for buffer in self.body.written if (found := self._recurrence(buffer)).carriers]

    def _recurrence(self, buffer: Buffer) -> Recurrence:
        body, outside = self.body, self.body.locals.get(buffer, ())
        stores = [(statement, store) for statement, store in body.stores if store.buffer is buffer]
        carriers = {
            loop.var
            for statement, store in stores
            for loop in statement.loops
            if loop in self.band and loop not in outside and loop.var not in symbols_in(*store.index)
        }
        inside = [statement for statement, _ in stores if self.band and self.band[0] in statement.loops]
        cycles = sum(max(body.delay(statement.roots, buffer), 0) for statement in inside)
        if crossed := self._crossed(self.start, buffer):
            return Recurrence(buffer, frozenset(carriers | crossed), cycles, in_place=False)
        statement, store = max(stores, key=lambda pair: len(pair[0].loops))
        total = next((total for total in body.sums if total.store is store), None)
        update = update_operator(store) if total or store.value.is_integer else None
        users = [
            other
            for other in body.statements
            if other is not statement
            and (buffer in loaded_by(*other.roots) or (other.store and other.store.buffer is buffer))
        ]
        commuting = {
            loop.var
            for loop in statement.loops
            if update and (loop.reduction or not total) and not any(loop in user.loops for user in users)
        }
        values = (value for value in subexpressions([store.value]) if buffer in loaded_by(value))
        terms = (term for value in values for term in value.operands if buffer not in loaded_by(term))
        found = Recurrence(
            buffer, frozenset(carriers), cycles, True, frozenset(commuting), update is Op.ADD, total
        )
        return replace(found, term_bits=max(map(full_width, terms), default=0)) if found.balanced else found

    @cached_property
    def carriers(self) -> frozenset[Symbol]:
        """The loops along which any recurrence runs."""
        return frozenset(var for recurrence in self.recurrences for var in recurrence.carriers)

    @cached_property
    def rigid(self) -> set[Symbol]:
        """The loops that cannot be unrolled to any gain: lanes would wait for each other, or for a port."""
        found = self._crossed(self.start)
        for reference in self.body.references:
            if reference.buffer.lifetime is not Lifetime.CONSTANT:
                dims = range(len(reference.subscripts))
                found |= {var for dim in dims for var in symbols_in(*reference.others(dim))}
        return found

    @cached_property
    def gone(self) -> set[Expr]:
        """The counters of the loops that the user's directives unroll completely."""
        return {Var(symbol) for symbol in self.unrolled.keys() - {loop.var for loop in self.loops}}

    @cached_property
    def adrift(self) -> set[Symbol]:
        """The loops whose start moves, so that a lane does not stay with one bank."""
        return {loop.var for loop in loops_in(self.block) if loop.start.lo < loop.start.hi}

    @property
    def is_wavefront(self) -> bool:
        """Whether each of the two innermost loops carries a dependence between neighbours."""
        return {crossing.level for crossing in self._crossings} >= {len(self.loops) - 2, len(self.loops) - 1}

    @property
    def products(self) -> int:
        """The multiplications in one point of the band."""
        band = {loop.var for loop in self.band}
        operators = [*self.body.operators, *(each for total in self.body.sums for each in total.plain)]
        return sum(
            math.prod(self.unrolled[var] for var in operator.moves_with - {x.var for x in self.loops})
            for operator in operators
            if operator.cost.multiplies and operator.moves_with >= band
        )

    @cached_property
    def perfect_from(self) -> int:
        """From this depth in the band on, each loop holds nothing but the next."""
        return max((n + 1 for n, loop in enumerate(self.band[:-1]) if len(loop.body) > 1), default=0)

    @cached_property
    def can_reorder(self) -> bool:
        """A statement between loops moves into their first or last iteration, so they must have one."""
        first = next((n for n, loop in enumerate(self.band[:-1]) if len(loop.body) > 1), len(self.band))
        has_arrays = any(local.shape and self.band[0] in loops for local, loops in self.body.locals.items())
        return not has_arrays and all(trips(loop).lo > 0 for loop in self.band[first + 1 :])

    @cached_property
    def _entries(self) -> list[Points]:
        entries = self.visits
        for loop in self.loops[: self.start]:
            entries = [points.inside(loop) for points in entries]
        return entries

    @property
    def is_exact(self) -> bool:
        return all(p.exact and all(p.trips(loop)[1] for loop in self.band) for p in self._entries)

    @cached_property
    def shape(self) -> tuple[Column, Column]:
        """Rows of the band's trip counts, and how often it runs with each."""
        counts = np.concatenate([_columns(points, self.band) for points in self._entries])
        weights = np.concatenate([points.weights for points in self._entries])
        if (counts == counts[:1]).all():
            only = counts[:1] if len(counts) else np.ones((1, len(self.band)), int)
            return only, weights.sum(keepdims=True)
        groups = np.array_split(np.argsort(counts.prod(axis=1), kind="stable"), min(len(counts), _MOST_ROWS))
        rows = [np.average(counts[group], axis=0, weights=weights[group] + 1e-9) for group in groups]
        return np.rint(rows).astype(int), np.array([weights[group].sum() for group in groups])

    @property
    def fillings(self) -> float:
        """How often the pipeline fills and drains."""
        waits = any(crossing.level < self.start for crossing in self._crossings)
        return sum(points.runs for points in (self._entries if waits else self.visits))

    @cached_property
    def lengths(self) -> list[tuple[int, bool]]:
        """Each band loop's greatest trip count, and whether that is its only one."""
        pairs = zip(self.band, self.shape[0].T, strict=True)
        return [(max(int(counts.max()), 1), constant_trips(loop) is not None) for loop, counts in pairs]


def _columns(points: Points, loops: Sequence[For]) -> Column:
    return np.array([points.trips(loop)[0] for loop in loops], int).reshape(len(loops), len(points.weights)).T


def _is_plain(block: Block) -> bool:
    """Whether the user has left the nest alone, and it only computes, over bounds that need no data."""
    return all(
        isinstance(stmt, Store | If | Declare | Fill)
        or (
            isinstance(stmt, For)
            and (stmt.unroll, stmt.pipeline) == (1, None)
            and not loaded_by(*expressions(stmt))
            and all(map(is_total, expressions(stmt)))
        )
        for stmt in walk(block)
    )


def _tells_apart(index: tuple[Expr | None, ...], counters: set[Symbol]) -> bool:
    """Whether an element's subscripts give away each counter that is in them."""
    for subscript in index:
        if subscript is None or loaded_by(subscript):
            return False
        moving = [atom for atom in linear(subscript).terms if not counters.isdisjoint(symbols_in(atom))]
        if len(moving) > 1 or not all(isinstance(atom, Var) for atom in moving):
            return False
    return True
