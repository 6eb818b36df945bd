"""Names one PE of an unfolded band: PE `(i, j)` calls `f_<j>_<i>`, innermost axis first."""

from __future__ import annotations

from dataclasses import replace

from allo_like.errors import ScheduleError
from allo_like.ir.build import all_of, exact, guarded
from allo_like.ir.expr import Expr, Var
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Call, Design, For, If, Stmt
from allo_like.ir.substitute import cloned, substituted
from allo_like.ir.visit import loops_in, replaced, transform, walk
from allo_like.lowering.grids import grid_of
from allo_like.schedule.handles import with_body

#: Each is one more branch around the rest, and one more module.
_MOST_SINGLED_OUT = 64


def _callee_of(stmt: Stmt) -> str:
    return stmt.callee if isinstance(stmt, Call) else stmt.origin if isinstance(stmt, For) else ""


def with_own_pe(design: Design, name: str) -> Design:
    """If `name` is that of a PE which still shares its body with the others, gives it a copy."""
    if not name[-1:].isdigit() or name in design.functions:
        return design
    for function in design.functions.values():
        for loop in loops_in(function.body):
            grid, body = grid_of((loop,))
            callee, *suffixes = name.rsplit("_", len(grid))
            callees = {_callee_of(stmt) for stmt in walk(body)} if grid else set()
            if name in callees:
                return design
            if callee not in callees or len(suffixes) != len(grid) or not all(map(str.isdecimal, suffixes)):
                continue
            here = all_of(
                exact(Op.EQ, Var(x.var), x.start.lo + int(n))
                for x, n in zip(grid, suffixes[::-1], strict=True)
            )
            if here.hi:
                if callee in design.functions:
                    design = design.with_functions(cloned(design.functions[callee], name))
                split = _singled_out(body, here, callee, name, 0)
                return with_body(
                    design, function, replaced(function.body, {grid[-1]: (replace(grid[-1], body=split),)})
                )
    return design


def _singled_out(body: Block, here: Expr, callee: str, name: str, depth: int) -> Block:
    if depth >= _MOST_SINGLED_OUT:
        raise ScheduleError(
            f"cannot give more than {_MOST_SINGLED_OUT} PEs a schedule of their own",
            body[0].span,
            remedy=f'schedule all of them at once, as "{callee}:..."',
        )
    match body:
        case (If() as earlier,) if callee not in map(_callee_of, walk(earlier.then)):
            return (
                replace(earlier, otherwise=_singled_out(earlier.otherwise, here, callee, name, depth + 1)),
            )

    def renamed(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Call) and stmt.callee == callee:
            return replace(stmt, callee=name)
        return replace(stmt, origin=name) if isinstance(stmt, For) and stmt.origin == callee else stmt

    return guarded(here, transform(substituted(body, {}), renamed), body[0].span, body)
