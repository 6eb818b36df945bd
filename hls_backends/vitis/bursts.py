"""Gives the loops that move data to or from an AXI master the form in which Vitis infers a burst.

That is a pipelined loop whose every iteration touches the next address, under no condition. So a copy of a
tile that may hang over the array's edge becomes three loops: before, inside and after the array.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from allo_like.analysis.effects import is_total
from allo_like.ir.build import FALSE, TRUE, all_of, bare, connective, exact, is_op, negation, select
from allo_like.ir.expr import Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.linear import Linear, linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Declare, Design, For, Get, If, Pipeline, Put, Stmt, Store
from allo_like.ir.substitute import substituted
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import (
    all_expressions,
    buffers_in,
    expressions,
    loaded_by,
    loops_in,
    map_bodies,
    reachable,
    subexpressions,
    symbols_in,
    transform,
    transform_exprs,
    walk,
)


def _is_moved(value: Expr) -> bool:
    if is_op(value, Op.SELECT):
        return all(map(_is_moved, value.operands[1:]))
    return _is_moved(value.value) if isinstance(value, Cast) else isinstance(value, Load | Const)


def _elements(block: Block, arrays: Collection[Buffer]) -> list[Load | Store]:
    loads = [e for e in all_expressions(block) if isinstance(e, Load) and e.buffer in arrays]
    return [*loads, *(stmt for stmt in walk(block) if isinstance(stmt, Store) and stmt.buffer in arrays)]


def _slope(value: Linear, var: Var) -> int | None:
    """What one iteration adds to the value, if that is a constant."""
    others = [atom for atom in value.terms if atom != var]
    return None if var.symbol in symbols_in(*others) or loaded_by(*others) else value.terms.get(var, 0)


def is_sweep(stmt: Stmt, arrays: Collection[Buffer]) -> bool:
    """Whether this is an innermost loop that only moves data, along the rows of these arrays."""
    if not isinstance(stmt, For) or not (elements := _elements(stmt.body, arrays)):
        return False
    var = Var(stmt.var)
    moves = all(
        isinstance(inner, If | Declare | Get) or (isinstance(inner, Store | Put) and _is_moved(inner.value))
        for inner in walk(stmt.body)
    )
    return moves and all(
        [_slope(linear(e), var) for e in element.index] == [0] * (len(element.index) - 1) + [1]
        for element in elements
    )


def shape_bursts(design: Design, in_memory: Collection[Buffer]) -> Design:
    """`in_memory` has the arrays behind masters, as each function names them."""

    def shaped(stmt: Stmt) -> Stmt | Block:
        if not (isinstance(stmt, For) and stmt.unroll and is_sweep(stmt, in_memory)):
            return stmt
        return _unguarded(replace(stmt, pipeline=stmt.pipeline or Pipeline()), in_memory)

    def outside_pipelines(block: Block) -> Block:
        # A pipeline unrolls the loops in it, which must then keep their constant bounds.
        unrolled = {
            inner.var
            for loop in walk(block)
            if isinstance(loop, For) and loop.pipeline and loop.pipeline.ii
            for inner in walk(loop.body)
            if isinstance(inner, For)
        }
        return transform(block, lambda s: s if isinstance(s, For) and s.var in unrolled else shaped(s))

    return map_bodies(design, lambda function: outside_pipelines(function.body)) if in_memory else design


def missed_bursts(design: Design, in_memory: Collection[Buffer]) -> list[str]:
    """A note for each array that a pipeline still uses under a condition, after `shape_bursts`."""
    pipelines = [x for f in reachable(design) for x in loops_in(f.body) if x.pipeline and x.pipeline.ii]
    names = (a.name for a in in_memory if any(next(_guards(loop.body, [a]), None) for loop in pipelines))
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
        elif slack and _slope(slack, var) == 1:
            starts.append((linear(var) - slack).expr())
        elif slack and _slope(slack, var) == -1:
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
