"""Counts how often a place runs, by listing the values of the counters that bounds and conditions use."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from allo_like.analysis.trips import most_trips, trips
from allo_like.ir.expr import Cast, Expr, Load, Operation, Var
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Declare, For, If, Store, While
from allo_like.ir.symbols import Lifetime, Symbol
from allo_like.ir.visit import (
    blocks,
    expressions,
    loaded_by,
    loops_in,
    named_buffers,
    subexpressions,
    symbols_in,
    walk,
)

Column = NDArray[Any]

#: Stands in for a trip count that depends on data.
TYPICAL_TRIPS = 16
#: Listing more rows than this would take longer than the count is worth.
_MOST_ROWS = 1 << 21

_OPERATORS: dict[Op, Callable[..., Any]] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.NEG: np.negative,
    Op.MUL: np.multiply,
    Op.FLOORDIV: np.floor_divide,
    Op.MOD: np.mod,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.SHR: np.right_shift,
    Op.LT: np.less,
    Op.LE: np.less_equal,
    Op.GT: np.greater,
    Op.GE: np.greater_equal,
    Op.EQ: np.equal,
    Op.NE: np.not_equal,
    Op.NOT: np.logical_not,
    Op.SELECT: np.where,
}


@dataclass(frozen=True)
class Points:
    """Each row stands for `weights` runs, in which the symbols have the values of `columns`."""

    weights: Column = field(default_factory=lambda: np.ones(1))
    columns: Mapping[Symbol, Column] = field(default_factory=dict)
    #: No typical figure stands in for one that depends on data.
    exact: bool = True
    #: The loads of scalars that only name a value, each with that value.
    named: Mapping[Expr, Expr] = field(default_factory=dict)

    @property
    def runs(self) -> float:
        return float(self.weights.sum())

    def value(self, root: Expr) -> Column | None:
        """None if it depends on more than the columns."""
        values: dict[Expr, Column] = {}
        for expr in subexpressions([root]):
            operands = [values[operand] for operand in expr.operands]
            if not expr.is_integer or max(-expr.lo, expr.hi) >> 62:
                return None
            if expr.lo == expr.hi:
                values[expr] = np.full(len(self.weights), expr.lo)
            elif isinstance(expr, Var) and expr.symbol in self.columns:
                values[expr] = self.columns[expr.symbol]
            elif expr in self.named and (meant := self.value(self.named[expr])) is not None:
                values[expr] = meant
            elif isinstance(expr, Cast) and expr.keeps_value:
                values[expr] = operands[0]
            elif isinstance(expr, Operation) and expr.op in _OPERATORS:
                with np.errstate(divide="ignore"):
                    values[expr] = _OPERATORS[expr.op](*operands).astype(np.int64)
            else:
                return None
        return values[root]

    def trips(self, loop: For) -> tuple[Column, bool]:
        """For each row, and whether that is exact."""
        start, stop = self.value(loop.start), self.value(loop.stop)
        if start is None or stop is None:
            return np.full(len(self.weights), typical_trips(loop)), False
        return np.maximum(stop - start, 0), True

    def times(self, repeats: float | Column, exact: bool = True) -> Points:
        return replace(self, weights=self.weights * repeats, exact=self.exact and exact)

    def inside(self, loop: For) -> Points:
        """The runs of the loop's body. Its counter gets a column only if something inside asks for it."""
        trips, exact = self.trips(loop)
        start = self.value(loop.start)
        if start is None or not exact or trips.sum() > _MOST_ROWS or not self._steers(loop):
            return self.times(trips, exact)
        rows = np.repeat(np.arange(len(trips)), trips)
        counter = start[rows] + np.arange(len(rows)) - (np.cumsum(trips) - trips)[rows]
        columns = {symbol: column[rows] for symbol, column in self.columns.items()}
        return replace(self, weights=self.weights[rows], columns={**columns, loop.var: counter})

    def _steers(self, loop: For) -> bool:
        """Whether the loop's counter decides how often any loop inside it runs."""
        deciding = (stmt for stmt in walk(loop.body) if isinstance(stmt, For | If) and loops_in([stmt]))
        roots = [root for stmt in deciding for root in expressions(stmt)]
        for root in roots:
            roots += [self.named[value] for value in subexpressions([root]) if value in self.named]
        return loop.var in symbols_in(*roots)

    def split(self, condition: Expr) -> tuple[Points, Points]:
        """The runs in which the condition holds, and the others. Data is taken to split them evenly."""
        holds = self.value(condition)
        if holds is None:
            return self.times(0.5, exact=False), self.times(0.5, exact=False)
        return self.times(holds != 0), self.times(holds == 0)


def typical_trips(loop: For | While, unknown: int = TYPICAL_TRIPS) -> int:
    """Midway between the fewest and the most, unless the most is only what the type of a bound allows."""
    if isinstance(loop, While):
        return unknown
    least, most = max(trips(loop).lo, 1), max(most_trips(loop), 1)
    is_telling = most < 1 << (15 if loaded_by(loop.start, loop.stop) else 30)
    return (least + most) // 2 if is_telling else max(least, unknown)


def named_values(body: Block) -> dict[Expr, Expr]:
    """The local scalars that are set where they are declared and nowhere else, as a loop's bound may be."""
    mentions = Counter(buffer for stmt in walk(body) for buffer in named_buffers(stmt))
    return {
        Load(store.buffer): store.value
        for block in (body, *(inner for stmt in walk(body) for inner in blocks(stmt)))
        for declaration, store in itertools.pairwise(block)
        if isinstance(declaration, Declare)
        and isinstance(store, Store)
        and store.buffer is declaration.buffer
        if not store.index and store.buffer.lifetime is Lifetime.LOCAL and mentions[store.buffer] == 2
        if store.buffer not in loaded_by(store.value)
    }
