"""The calls of a region as loops over tables, so that the code does not grow with the grid."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from allo_like.ir.build import as_expr, cast, loop_nest
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.scalars import INDEX, IntegerType
from allo_like.ir.stmt import Block, Call, Declare, View
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.ir.visit import expressions


def tabulated(numbers: Mapping[Call, int]) -> Block:
    """One call for all those that differ only in constants. Its last argument is the instance's number."""
    groups: dict[object, list[Call]] = defaultdict(list)
    for call, number in numbers.items():
        groups[call.callee, *map(_form, call.args)].append(replace(call, args=(*call.args, as_expr(number))))
    return tuple(stmt for calls in groups.values() for stmt in _loop(calls))


def _is_entry(expr: Expr | None) -> bool:
    return isinstance(expr, Const) and isinstance(expr.dtype, IntegerType) and expr.fits(INDEX)


def _form(arg: Expr | View | None) -> object:
    if isinstance(arg, View):
        return (arg.buffer, *map(_form, arg.index))
    return "entry" if _is_entry(arg) else arg


def _loop(calls: list[Call]) -> Block:
    first, span = calls[0], calls[0].span
    if len(calls) == 1:
        return (first,)
    rows = [[e.lo for e in expressions(call) if _is_entry(e)] for call in calls]
    data = tuple(entry for row in rows for entry in row)
    table = Buffer(
        f"{first.callee}_instances", INDEX, (len(rows), len(rows[0])), span, Lifetime.CONSTANT, data
    )

    def start(at: tuple[Expr, ...]) -> Block:
        entries = (Load(table, (*at, as_expr(column))) for column in range(table.shape[1]))

        def looked_up(expr: Expr) -> Expr:
            return next(entries) if _is_entry(expr) else expr

        args = [
            View(arg.buffer, tuple(e and looked_up(e) for e in arg.index))
            if isinstance(arg, View)
            else cast(looked_up(arg), arg.dtype)
            for arg in first.args[:-1]
        ]
        return (Call(first.callee, (*args, next(entries)), span=span),)

    return (Declare(table, span=span), *loop_nest(["instance"], [len(calls)], start, span))
