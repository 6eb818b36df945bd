"""Gives the loops that move data to or from an AXI master the form in which Vitis infers a burst.

That is a pipelined loop whose every iteration touches the next address, under no condition. So a copy of a
tile that may hang over the array's edge becomes three loops: before, inside and after the array.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from allo_like.analysis.effects import is_total
from allo_like.analysis.trips import most_trips
from allo_like.ir.build import FALSE, TRUE, all_of, bare, connective, exact, guarded, is_op, negation, select
from allo_like.ir.expr import Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.linear import Linear, linear, step_along
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Declare, Design, For, Get, If, Pipeline, Put, Stmt, Store
from allo_like.ir.substitute import substituted
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.visit import (
    all_expressions,
    buffers_in,
    expressions,
    loaded_by,
    loops_in,
    map_bodies,
    path_to,
    reachable,
    subexpressions,
    symbols_in,
    transform_exprs,
    walk,
    with_blocks,
)
from hls_backends.vitis.unrolling import called_in_pipelines, is_pipelined

#: Vitis keeps this many requests in flight, so fewer single accesses are no slower than a burst.
_SHORTEST_RUN = 16


def _is_moved(value: Expr) -> bool:
    if is_op(value, Op.SELECT):
        return all(map(_is_moved, value.operands[1:]))
    return _is_moved(value.value) if isinstance(value, Cast) else isinstance(value, Load | Const)


def _elements(block: Block, arrays: Collection[Buffer]) -> list[Load | Store]:
    loads = [e for e in all_expressions(block) if isinstance(e, Load) and e.buffer in arrays]
    return [*loads, *(stmt for stmt in walk(block) if isinstance(stmt, Store) and stmt.buffer in arrays)]


def _slope(value: Expr, var: Symbol) -> int | None:
    """What one iteration adds to the value, if that is a constant that the loop's stores cannot change."""
    return None if loaded_by(value) else step_along(value, var)


def _follows_rows(loop: For, arrays: Collection[Buffer]) -> bool:
    """Whether this is an innermost loop that uses these arrays, and always the next element of a row."""
    elements = _elements(loop.body, arrays)
    return bool(elements and not loops_in(loop.body)) and all(
        [_slope(e, loop.var) for e in element.index] == [0] * (len(element.index) - 1) + [1]
        for element in elements
    )


def is_sweep(loop: For, arrays: Collection[Buffer]) -> bool:
    """Whether the loop only moves data, along the rows of these arrays."""
    return _follows_rows(loop, arrays) and all(
        isinstance(inner, If | Declare | Get) or (isinstance(inner, Store | Put) and _is_moved(inner.value))
        for inner in walk(loop.body)
    )


def shape_bursts(design: Design, in_memory: Collection[Buffer]) -> tuple[Design, list[str]]:
    """`in_memory` has the arrays behind masters, as each function names them. Also returns notes."""
    if not in_memory:
        return design, []
    shaper = _Shaper(in_memory)
    # A pipeline unrolls the loops in it and in its callees, which must then keep their constant bounds.
    fixed = called_in_pipelines(design)
    shaped = map_bodies(design, lambda f: f.body if f.name in fixed else shaper.block(f.body))
    return shaped, [*dict.fromkeys(shaper.notes), *_missed(shaped, in_memory)]


class _Shaper:
    def __init__(self, arrays: Collection[Buffer]) -> None:
        self._arrays = arrays
        self.notes: list[str] = []

    def block(self, block: Block) -> Block:
        return tuple(new for stmt in block for new in self._statement(stmt))

    def _statement(self, stmt: Stmt) -> Block:
        if isinstance(stmt, For) and stmt.unroll and is_sweep(stmt, self._arrays):
            return _unguarded(replace(stmt, pipeline=stmt.pipeline or Pipeline()), self._arrays)
        if isinstance(stmt, For) and is_pipelined(stmt):
            return self._pipeline(stmt)
        return (with_blocks(stmt, self.block),)

    def _pipeline(self, loop: For) -> Block:
        """A master takes one guarded access a cycle, so a long run of them is better a pipeline itself."""
        runs = [
            inner
            for inner in loops_in(loop.body)
            if most_trips(inner) >= _SHORTEST_RUN and _follows_rows(inner, self._arrays)
        ]
        if condition := next((c for run in runs for c in _steady_conditions(loop, run)), None):
            # The iterations that do not touch memory are then not held to its pace.
            yes, no = (tuple(_part(loop, loop.start, loop.stop, condition, holds)) for holds in (True, False))
            return guarded(condition, self.block(yes), loop.span, self.block(no))
        bursts: dict[Stmt, Block] = {
            run: _unguarded(replace(run, pipeline=Pipeline(), unroll=1), self._arrays)
            for run in runs
            if _is_guarded(run.body, self._arrays)
        }
        if not bursts or any(_is_guarded(parts, self._arrays) for parts in bursts.values()):
            return (loop,)
        names = ", ".join(dict.fromkeys(e.buffer.name for e in _elements(tuple(bursts), self._arrays)))
        self.notes.append(
            f"{loop.var.name} (line {loop.span.line}) is not pipelined where it uses {names}: "
            "the loop inside it is, and makes bursts of an element a cycle"
        )

        def opened(stmt: Stmt) -> Block:
            if stmt in bursts:
                return bursts[stmt]
            if isinstance(stmt, For) and bursts.keys().isdisjoint(walk(stmt.body)):
                stmt = replace(stmt, unroll=0)
            return (with_blocks(stmt, lambda block: tuple(new for inner in block for new in opened(inner))),)

        return opened(replace(loop, pipeline=None))


def _steady_conditions(loop: For, inner: Stmt) -> list[Expr]:
    """Of the branches around a statement of the loop, those that go one way throughout it."""
    path = path_to((loop,), inner)
    counters = {stmt.var for stmt in path if isinstance(stmt, For)}
    conditions = (stmt.condition for stmt in path if isinstance(stmt, If))
    return [c for c in conditions if is_total(c) and not loaded_by(c) and counters.isdisjoint(symbols_in(c))]


def _is_guarded(block: Block, arrays: Collection[Buffer]) -> bool:
    return any(_guards(block, arrays))


def _missed(design: Design, in_memory: Collection[Buffer]) -> list[str]:
    """A note for each array that a pipeline still uses under a condition."""
    pipelines = [x for f in reachable(design) for x in loops_in(f.body) if is_pipelined(x)]
    names = (a.name for a in in_memory if any(_is_guarded(loop.body, [a]) for loop in pipelines))
    return [
        f"a pipeline uses {name} under a condition, so the HLS tool may move it an element at a time, not in "
        "bursts; move it in tiles with cache_read or cache_write"
        for name in sorted(set(names))
    ]


def _guards(block: Block, arrays: Collection[Buffer]) -> Iterator[tuple[Expr, bool]]:
    """Each condition of which just one arm touches memory, outermost first, and whether that is the first."""
    for stmt in walk(block):
        choices = [
            (e.operands[0], [loaded_by(arm) for arm in e.operands[1:]])
            for e in subexpressions(expressions(stmt))
            if is_op(e, Op.SELECT)
        ]
        if isinstance(stmt, If):
            choices.append((stmt.condition, [buffers_in(stmt.then), buffers_in(stmt.otherwise)]))
        for condition, arms in reversed(choices):
            yes, no = (any(buffer in arrays for buffer in arm) for arm in arms)
            if yes != no:
                yield condition, yes


def _terms(condition: Expr, holds: bool) -> list[Expr]:
    """The conditions that are all true exactly when this one has the value `holds`."""
    condition = bare(condition)
    if is_op(condition, Op.NOT):
        return _terms(condition.operands[0], not holds)
    parts = connective(condition)
    if parts and parts[0] == ("and" if holds else "or"):
        return _terms(parts[1], holds) + _terms(parts[2], holds)
    return [condition if holds else negation(condition)]


def _slack(term: Expr) -> Linear | None:
    """A value that is at least 0 exactly when the comparison holds."""
    if not (isinstance(term, Operation) and all(arg.is_integer for arg in term.args)):
        return None
    if term.op not in (Op.LT, Op.LE, Op.GT, Op.GE):
        return None
    less, more = term.args if term.op in (Op.LT, Op.LE) else term.args[::-1]
    return linear(more) - linear(less) - int(term.op in (Op.LT, Op.GT))


def _span_of(loop: For, terms: Sequence[Expr]) -> tuple[Expr, Expr] | None:
    """The start and the stop of the iterations in which all terms hold."""
    var, starts, stops, steady = Var(loop.var), [loop.start], [loop.stop], []
    for term in terms:
        if loaded_by(term) or not is_total(term):
            return None
        slack = _slack(term)
        if loop.var not in symbols_in(term):
            steady.append(term)
        elif slack and _slope(slack.expr(), loop.var) == 1:
            starts.append((linear(var) - slack).expr())
        elif slack and _slope(slack.expr(), loop.var) == -1:
            stops.append((slack + linear(var) + 1).expr())
        else:
            return None
    first = exact(
        Op.MIN, reduce(lambda a, b: exact(Op.MAX, a, b), starts), exact(Op.MAX, loop.start, loop.stop)
    )
    stop = exact(Op.MAX, reduce(lambda a, b: exact(Op.MIN, a, b), stops), first)
    return bare(first), bare(select(all_of(steady), stop, first))


def _unguarded(loop: For, arrays: Collection[Buffer]) -> Block:
    if loaded_by(loop.start, loop.stop):
        return (loop,)
    for condition, holds in _guards(loop.body, arrays):
        if span := _span_of(loop, _terms(condition, holds)):
            before = _part(loop, loop.start, span[0], condition, not holds)
            inside = _part(loop, *span, condition, holds)
            after = _part(loop, span[1], loop.stop, condition, not holds)
            return (*before, *(new for part in inside for new in _unguarded(part, arrays)), *after)
    return (loop,)


def _part(loop: For, start: Expr, stop: Expr, condition: Expr, value: bool) -> list[For]:
    """Some of the loop's iterations, in all of which the condition has one value."""
    body = transform_exprs(loop.body, lambda e: (TRUE if value else FALSE) if e == condition else e)
    if not body or start == stop or start.lo >= stop.hi:
        return []
    copies = substituted((replace(loop, start=start, stop=stop, body=body),), {})
    return [copy for copy in copies if isinstance(copy, For)]
