"""Reductions: their axes, the reducers, and the results that a `compute` may return."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from allo_like.errors import KernelError, Span
from allo_like.frontend.conversions import convert, typed
from allo_like.frontend.values import describe
from allo_like.ir import build
from allo_like.ir import expr as ir
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL, AlloType
from allo_like.ir.visit import loaded_by
from allo_like.te import dtypes
from allo_like.te.expr import Expr, IterVar, Value, Var, number, operate, variables_in, whole
from allo_like.te.functions import condition, max_value, min_value
from allo_like.te.position import caller, checked_name


def reduce_axis(dom: Sequence[object], name: str = "rv") -> IterVar:
    """A variable that runs from `dom[0]` up to `dom[1]`. The ends may use sizes, axes and elements."""
    span = caller()
    if not isinstance(dom, tuple | list) or len(dom) != 2:
        raise KernelError(f"a reduction's range is a pair, not {describe(dom)}", span, remedy="write (0, n)")
    start, stop = (whole(end, "an end of a range", span) for end in dom)
    return IterVar(checked_name(name, span), start, stop, span, reduces=True)


@dataclass(frozen=True, eq=False)
class Reduction:
    """The `totals` start as `first`. At each point of `axes` `where` it holds, they become the `updates`."""

    axes: tuple[IterVar, ...]
    #: The start and stop of each axis, kept here so that a schedule can rewrite what they read.
    ranges: tuple[tuple[ir.Expr, ir.Expr], ...]
    where: ir.Expr
    totals: tuple[Var, ...]
    first: tuple[ir.Expr, ...]
    updates: tuple[ir.Expr, ...]
    span: Span

    def varying_axes(self) -> list[IterVar]:
        """Those whose range depends on another axis, or on data."""
        return [
            axis
            for axis, ends in zip(self.axes, self.ranges, strict=True)
            if loaded_by(*ends) or any(isinstance(variable, IterVar) for variable in variables_in(ends))
        ]

    def mapped(self, change: Callable[[ir.Expr], ir.Expr]) -> Reduction:
        return replace(
            self,
            ranges=tuple((change(start), change(stop)) for start, stop in self.ranges),
            where=change(self.where),
            first=tuple(map(change, self.first)),
            updates=tuple(map(change, self.updates)),
        )


class Reduced(Value):
    """One result of a reduction."""

    def __init__(self, reduction: Reduction, position: int) -> None:
        self.reduction, self.position = reduction, position
        self.dtype = reduction.totals[position].dtype

    def node(self, span: Span) -> ir.Expr:
        raise KernelError(
            "a reduction must be the whole body of a `te.compute`",
            span if span.line == self.reduction.span.line else (span, self.reduction.span),
            remedy="compute the reduction as a tensor of its own, and use its elements here",
        )


class Reducer:
    """Folds values along reduction axes or, as in `te.max(a, b)`, combines the values that it is given."""

    def __init__(self, fcombine: Callable[..., object], fidentity: Callable[..., object], name: str) -> None:
        self.fcombine, self.fidentity, self.name = fcombine, fidentity, name

    def __call__(
        self, expr: object, *others: object, axis: object = None, where: object = None, init: object = None
    ) -> Any:
        span = caller()
        if others and axis is None and _names_axes(others[0]):
            axis, where, init, *others = *others, *(where, init)[len(others) - 1 :]  # type: ignore[assignment]
        if others and axis is None and where is None and init is None:
            return functools.reduce(self.fcombine, others, expr)
        axes = tuple(axis) if isinstance(axis, tuple | list) else (axis,)
        if others or not all(isinstance(a, IterVar) and a.reduces for a in axes):
            remedy = f"write `k = te.reduce_axis((0, n))`, and then `{self.name}(x, axis=k)`"
            raise KernelError(
                f"`{self.name}` needs one reduction axis, or a list of them", span, remedy=remedy
            )
        if len(set(axes)) < len(axes):
            raise KernelError(f"`{self.name}` is given one axis twice", span)
        reduction = self.reduction(expr, axes, where, init, span)
        results = tuple(Reduced(reduction, position) for position in range(len(reduction.totals)))
        return results if isinstance(expr, tuple | list) else results[0]

    def reduction(
        self, expr: object, axes: tuple[IterVar, ...], where: object, init: object, span: Span
    ) -> Reduction:
        terms = [typed(number(term, span), span) for term in listed(expr)]
        types = [term.dtype for term in terms]
        if self is sum and BOOL in types:
            raise KernelError("a sum of conditions would have one bit", span, remedy='add `.astype("int32")`')
        totals = tuple(Var("total", dtype, span) for dtype in types)
        left, right = totals, tuple(map(Expr, terms))
        combined = (
            self.fcombine(left, right) if isinstance(expr, tuple | list) else self.fcombine(*left, *right)
        )
        first = self.fidentity(*map(dtypes.spelt, types)) if init is None else init
        return Reduction(
            axes,
            tuple((axis.start, axis.stop) for axis in axes),
            build.TRUE if where is None else condition(where, span),
            totals,
            self._one_each(first, types, "its identity" if init is None else "`init`", span),
            self._one_each(combined, types, "its combining function", span),
            span,
        )

    def _one_each(
        self, values: object, types: Sequence[AlloType], source: str, span: Span
    ) -> tuple[ir.Expr, ...]:
        given = listed(values)
        if len(given) != len(types) or not given:
            raise KernelError(
                f"`{self.name}` reduces {len(types)} values, but {source} gives {len(given)}", span
            )
        return tuple(convert(number(v, span), dtype, span) for v, dtype in zip(given, types, strict=True))


def listed(value: object) -> tuple[object, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _names_axes(value: object) -> bool:
    return any(isinstance(item, IterVar) and item.reduces for item in listed(value))


def comm_reducer(
    fcombine: Callable[..., object], fidentity: Callable[..., object], name: str = "reduce"
) -> Reducer:
    """`fcombine(x, y)` joins two values, or two tuples. `fidentity` takes the dtype of each value."""
    span = caller()
    if not (callable(fcombine) and callable(fidentity)):
        remedy = "write `te.comm_reducer(lambda x, y: x * y, lambda t: te.const(1, t))`"
        raise KernelError("a reducer is made of two functions", span, remedy=remedy)
    return Reducer(fcombine, fidentity, checked_name(name, span))


def operator_reducer(op: Op) -> Reducer:
    def combine(x: object, y: object) -> object:
        if isinstance(x, tuple) and isinstance(y, tuple):
            return tuple(map(combine, x, y))
        return operate(op, (x, y), caller())

    def identity(dtype: object) -> object:
        return {Op.MUL: 1, Op.AND: -1, Op.MIN: max_value(dtype), Op.MAX: min_value(dtype)}.get(op, 0)

    name = "sum" if op is Op.ADD else op.value
    return Reducer(combine, lambda *types: tuple(map(identity, types)), f"te.{name}")


sum, min, max = map(operator_reducer, (Op.ADD, Op.MIN, Op.MAX))
