"""Makes a statically scheduled region out of straight-line code, or out of a nest flattened into one loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from allo_like.analysis.effects import Effects, early_exit
from allo_like.analysis.points import typical_trips
from allo_like.errors import Span
from allo_like.ir.build import FALSE, TRUE, all_of, any_of, exact, guarded, is_op, negation
from allo_like.ir.expr import Expr, Var
from allo_like.ir.linear import Linear, linear
from allo_like.ir.ops import Op
from allo_like.ir.ports import is_endless
from allo_like.ir.sizes import is_size
from allo_like.ir.stmt import Block, Declare, For, If, While
from allo_like.ir.symbols import Buffer
from hls_backends.rtl.scheduling.banks import Bank
from hls_backends.rtl.scheduling.check import check_timetable
from hls_backends.rtl.scheduling.convert import Converter
from hls_backends.rtl.scheduling.graph import Counter, Graph, Kind, Node
from hls_backends.rtl.scheduling.hazards import find_edges, relay_edges
from hls_backends.rtl.scheduling.modulo import Timetable, schedule
from hls_backends.rtl.scheduling.operators import decompose, multiply_in_units
from hls_backends.rtl.scheduling.ports import forward_stores, share_ports
from hls_backends.rtl.scheduling.timing import Context, Problem
from hls_backends.rtl.scheduling.values import calc, every, negated, some

#: Iterations of stores that forwarding may hold.
_DEEPEST_FORWARDING = 4


@dataclass(frozen=True)
class Level:
    """One loop of a nest, with the straight-line code before and after the next loop in."""

    loop: For | While
    before: Block = ()
    after: Block = ()


@dataclass(frozen=True)
class Region:
    table: Timetable
    loops: tuple[For | While, ...]
    span: Span
    requested_ii: int
    #: Of the flattened loop; an estimate unless `exact`.
    iterations: float
    exact: bool

    @property
    def cycles(self) -> float:
        return (self.iterations - 1) * self.table.ii + self.table.depth


@dataclass(frozen=True)
class Tactics:
    """What is tried only once a plain schedule has shown that it could pay."""

    #: Forward the stores of this many iterations, in these banks.
    forwarding: int = 0
    forwarded: tuple[Bank, ...] = ()
    share_multipliers: bool = False


_PLAIN = Tactics()


def scheduled(graph: Graph, context: Context, ii: int, tactics: Tactics = _PLAIN) -> Timetable:
    graph.edges = find_edges(graph, context.mode.ordered)
    graph.edges += relay_edges(graph) if context.mode.relays else ()
    forward_stores(graph, tactics.forwarded, tactics.forwarding)
    share_ports(graph, ii)
    decompose(graph, context.clock.fabric, context.clock.budget)
    if tactics.share_multipliers:
        multiply_in_units(graph, context.clock.fabric)
    table = schedule(Problem(graph, context), ii)
    check_timetable(table)
    return table


class RegionMaker:
    def __init__(self, context: Context, effects: Effects, outlives: Callable[[Buffer], bool]) -> None:
        self.context, self.effects, self.outlives = context, effects, outlives

    def straight(self, block: Block) -> Region | None:
        converter = Converter(block)
        converter.block(block)
        graph = converter.finish(self.outlives)
        if not graph.effects:
            return None
        span = next(stmt for stmt in block if not isinstance(stmt, Declare) or stmt is block[-1]).span
        return Region(scheduled(graph, self.context, 1), (), span, 1, 1, True)

    def pipeline(self, levels: Sequence[Level], ii: int) -> Region:
        best = self._best_timetable(levels, ii)
        loops = tuple(level.loop for level in levels)
        exact = all(
            isinstance(x, For) and x.stop.lo == x.stop.hi and not early_exit(x, self.effects) for x in loops
        )
        return Region(best, loops, loops[-1].span, ii, math.prod(map(typical_trips, loops)), exact)

    def _best_timetable(self, levels: Sequence[Level], ii: int) -> Timetable:
        def attempt(tactics: Tactics) -> tuple[Timetable, Tactics]:
            return scheduled(self._graph(levels), self.context, ii, tactics), tactics

        asked = (level.loop.pipeline for level in levels if isinstance(level.loop, For))
        shares = any(pipeline and pipeline.share for pipeline in asked)
        best, chosen = attempt(Tactics(share_multipliers=shares))
        waits = (e for e in best.limiting_edges if e.source.kind is Kind.STORE and e.sink.kind is Kind.LOAD)
        banks = tuple(dict.fromkeys(edge.source.bank for edge in waits))
        for depth in range(1, min(best.ii, _DEEPEST_FORWARDING) + 1 if banks else 0):
            table, tactics = attempt(Tactics(depth, banks, shares))
            if table.ii < best.ii:
                best, chosen = table, tactics
            if best.ii == ii or not any(edge.source.kind is Kind.STORE for edge in table.limiting_edges):
                break
        multipliers = sum(is_op(value, Op.MUL) for value in best.problem.widths)
        if best.ii > 1 and multipliers > 1 and not best.problem.can_stall:
            table, _ = attempt(replace(chosen, share_multipliers=True))
            best = table if table.ii == best.ii else best
        return best

    def _graph(self, levels: Sequence[Level]) -> Graph:
        innermost = levels[-1].loop
        body = _flattened(levels)
        converter = Converter(body)
        graph = converter.graph
        graph.repeats, graph.endless = True, is_endless(levels[0].loop)
        going = continuing(innermost, self.effects)
        proceeding = converter.value(going) if going else TRUE
        graph.counted = going is None and not graph.endless
        all_last = self._count([level.loop for level in levels if isinstance(level.loop, For)], converter)
        if isinstance(innermost, While):
            converter.branch(If(innermost.condition, body, span=innermost.span), proceeding)
        else:
            converter.block(body)
        again = TRUE if graph.endless else every([proceeding, negated(all_last)])
        graph.effects.append(Node(Kind.AGAIN, (again,), span=innermost.span))
        return converter.finish(self.outlives)

    def _count(self, loops: Sequence[For], converter: Converter) -> Expr:
        """Adds the loops' counters, and returns whether all of them are at their end."""
        graph = converter.graph
        lasts: list[Expr] = []
        idle: list[Expr] = []
        for loop in loops:
            # Inside a loop that has no iteration, the others have nothing to count either.
            lasts.append(some([converter.value(_is_last(loop)), *idle]))
            idle.append(negated(converter.value(_runs(loop))))
        for depth, loop in enumerate(loops):
            steps = every(lasts[depth + 1 :])
            counter = Counter(loop.var, loop.start.lo, converter.value(loop.stop), steps, lasts[depth])
            graph.counters.append(counter)
            graph.add_counting(loop.var, counter, counter.first, calc(Op.ADD, Var(loop.var), 1))
        return every(lasts) if loops else FALSE


def continuing(loop: For | While, effects: Effects) -> Expr | None:
    """The test of data, if there is one, that each iteration has to pass."""
    return loop.condition if isinstance(loop, While) else early_exit(loop, effects)


def _stops(loop: For) -> list[Linear]:
    """The bounds that the loop's stop is the least of. Testing each is quicker than choosing one first."""
    stop = linear(loop.stop)
    for atom, factor in stop.terms.items():
        if factor == 1 and is_op(atom, Op.MIN) and not is_size(atom):
            return [stop - linear(atom) + linear(bound) for bound in atom.operands]
    return [stop]


def _reaches(count: Expr, bound: Linear, span: Span) -> Expr:
    """`count >= bound`, with what holds still on a side of its own."""
    moving = Linear({atom: c for atom, c in bound.terms.items() if c < 0 and not is_size(atom)})
    return exact(Op.GE, (linear(count) - moving).expr(), (bound - moving).expr(), span=span)


def _is_last(loop: For) -> Expr:
    if len(stops := _stops(loop)) > 1:
        return any_of(_reaches(Var(loop.var), stop - 1, loop.span) for stop in stops)
    final = (linear(loop.stop) - 1).expr()
    return exact(Op.EQ if loop.stop.lo > loop.start.lo else Op.GE, Var(loop.var), final, span=loop.span)


def _runs(loop: For) -> Expr:
    """A flattened loop makes one pass even if it has no iteration, so its body has to be guarded."""
    if loop.stop.lo <= loop.start.lo and len(stops := _stops(loop)) > 1:
        return all_of(negation(_reaches(loop.start, stop, loop.span)) for stop in stops)
    return TRUE if loop.stop.lo > loop.start.lo else exact(Op.LT, loop.start, loop.stop, span=loop.span)


def _flattened(levels: Sequence[Level]) -> Block:
    """One iteration of the nest: what stands between the loops runs in their first or last iteration."""
    body: Block = levels[-1].loop.body
    for depth in reversed(range(len(levels))):
        level, span = levels[depth], levels[depth].loop.span
        inner = [x.loop for x in levels[depth + 1 :] if isinstance(x.loop, For)]
        first = all_of(exact(Op.EQ, Var(loop.var), loop.start, span=loop.span) for loop in inner)
        last = _all_last(inner)
        # A declaration would reset its scalar in every iteration of the loops inside.
        before = tuple(stmt for stmt in level.before if not isinstance(stmt, Declare))
        body = (*guarded(first, before, span), *body, *guarded(last, level.after, span))
        if isinstance(level.loop, For):
            body = guarded(_runs(level.loop), body, span)
    return body


def _all_last(loops: Sequence[For]) -> Expr:
    result: Expr = TRUE
    for loop in reversed(loops):
        result = all_of([_is_last(loop), any_of([negation(_runs(loop)), result])])
    return result
