"""The instances of a kernel that share one body.

Their ids are loop variables. Where the compiler needs a constant and the instances disagree on it, the group
splits by outcome and each part is compiled afresh.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from allo_like.analysis.effects import is_decided
from allo_like.analysis.kernels import Point
from allo_like.errors import Span
from allo_like.frontend.values import Array, Quotient, Shape, Subscripts, identity, known
from allo_like.ir import build
from allo_like.ir.expr import Const, Expr, Var
from allo_like.ir.interpreter import Interpreter
from allo_like.ir.linear import Linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Design, Stmt

#: One value for each instance of a group.
Column = Sequence[object]


class Disagreement(Exception):
    def __init__(self, parts: list[list[Point]]) -> None:
        self.parts = parts


class Group:
    def __init__(
        self,
        points: list[Point],
        names: Sequence[str],
        span: Span,
        table: Callable[[Shape, list[object]], Array],
    ) -> None:
        self.points, self._table = points, table
        self._axes = list(zip(*points, strict=True))
        #: The smallest box around the points.
        self.box = [range(min(axis), max(axis) + 1) for axis in self._axes]
        self.ids = [
            build.counter(name, build.as_expr(side.start), build.as_expr(side.stop), span)
            for name, side in zip(names, self.box, strict=True)
        ]
        #: Declarations of what each instance keeps from call to call. They stand outside the grid.
        self.state: list[Stmt] = []
        self._columns: dict[object, Column | None] = {
            Var(symbol): axis for symbol, axis in zip(self.ids, self._axes, strict=True)
        }

    @property
    def pids(self) -> tuple[Expr | int, ...]:
        pairs = zip(self.ids, self.box, strict=True)
        return tuple(Var(symbol, span=symbol.span) if len(side) > 1 else side.start for symbol, side in pairs)

    @property
    def shape(self) -> Shape:
        return tuple(map(len, self.box))

    @property
    def place(self) -> Subscripts:
        """An instance's subscripts in an array of the box's shape."""
        return tuple(build.exact(Op.SUB, pid, s.start) for pid, s in zip(self.pids, self.box, strict=True))

    @property
    def membership(self) -> Expr:
        """Whether a point of the box is in the group."""
        if len(self.points) == math.prod(self.shape):
            return build.TRUE
        member = self._tabulated([1] * len(self.points), 0)
        assert isinstance(member, Expr)
        return build.exact(Op.NE, member, 0)

    def column(self, value: object) -> Column | None:
        """What the value is in each instance, if it varies with the ids and nothing else."""
        value = value.value if isinstance(value, Quotient) else value
        if isinstance(value, Const) or not isinstance(value, Hashable) or isinstance(value, tuple):
            return None
        if isinstance(value, Expr) and value not in self._columns:
            self._columns[value] = None
            if value.is_integer and is_decided(value, self.ids):
                evaluate = Interpreter(Design({}, "")).evaluator([value], self.ids)
                self._columns[value] = [evaluate(point)[0] for point in self.points]
        return self._columns.get(value)

    def split(self, column: Column) -> list[list[Point]]:
        parts: dict[Hashable, list[Point]] = {}
        for point, value in zip(self.points, column, strict=True):
            parts.setdefault(identity(value), []).append(point)
        return list(parts.values())

    def agreed(self, column: Column) -> object:
        """The one value that all instances have."""
        if len(column) > 1 and len(parts := self.split(column)) > 1:
            raise Disagreement(parts)
        return column[0]

    def settled(self, value: object) -> object:
        """The value as a constant, if the ids decide it."""
        if isinstance(value, tuple | list):
            return type(value)(map(self.settled, value))
        column = self.column(value)
        return known(value) if column is None else self.agreed(column)

    def varying(self, column: Column) -> object:
        """One value that stands for the column. Numbers, and tuples of them, need not split the group."""
        first = column[0]
        kinds = set(map(type, column))
        if len(column) > 1 and kinds == {tuple}:
            rows = [row for row in column if isinstance(row, tuple)]
            if len(set(map(len, rows))) == 1:
                return tuple(map(self.varying, zip(*rows, strict=True)))
        if kinds not in ({int}, {float}) or len(set(map(repr, column))) == 1:
            return self.agreed(column)
        integers = [value for value in column if isinstance(value, int)]
        value = (self._affine(integers) if integers else None) or self._tabulated(column, first)
        self._columns[value] = column
        return value

    def _affine(self, column: list[int]) -> Expr | None:
        steps = np.array(self.points, dtype=float) - self.points[0]
        if max(map(abs, column)) >> 40:
            return None
        solved = np.linalg.lstsq(steps, np.array(column, dtype=float) - column[0], rcond=None)[0].round()
        if (steps @ solved + column[0]).tolist() != column:
            return None
        total = Linear({}, column[0])
        for symbol, slope, start in zip(self.ids, solved.astype(int).tolist(), self.points[0], strict=True):
            total += Linear({Var(symbol): 1}, -start) * slope
        return total.expr()

    def _tabulated(self, column: Column, elsewhere: object) -> object:
        by_point = dict(zip(self.points, column, strict=True))
        items = [by_point.get(point, elsewhere) for point in itertools.product(*self.box)]
        return self._table(self.shape, items).element(self.place)

    def keeps_apart(self, a: Sequence[Expr | None], b: Sequence[Expr | None]) -> bool:
        """Whether the ids alone show that two lists of subscripts differ in every instance."""
        pairs = (self.column(build.exact(Op.NE, x, y)) for x, y in zip(a, b, strict=True) if x and y)
        columns = [column for column in pairs if column]
        return bool(columns) and all(map(any, zip(*columns, strict=True)))

    def counted_from_start(self, key: object, extent: int) -> object:
        """Ids are constants, so a subscript that they make negative counts from the end."""
        if not isinstance(key, Expr) or (key.lo >= 0 and key.hi < extent):
            return key
        column = self.column(key) or ()
        inside = [value % extent for value in column if isinstance(value, int) and -extent <= value < extent]
        if not inside or len(inside) < len(column):
            return key
        key = key if inside == column else self.varying(inside)
        # The analyses see ranges and not tables, and would otherwise check this at run time.
        if isinstance(key, Expr):
            return build.exact(Op.MIN, build.exact(Op.MAX, key, 0), extent - 1)
        return key
