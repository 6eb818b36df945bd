"""Finding and consuming the marks that `s.pragma` leaves on loops."""

from collections.abc import Callable
from dataclasses import replace

from allo_like.ir.notes import remembered
from allo_like.ir.stmt import Block, Design, For, Function, Pragma, Stmt
from allo_like.ir.visit import map_bodies, reachable, statements_of, transform


def marks_in(design: Design) -> dict[Pragma, For]:
    """Each mark, and a loop that has it."""
    return {mark: loop for f in reachable(design) for loop in _marked(f) for mark in loop.pragmas}


@remembered
def _marked(function: Function) -> tuple[For, ...]:
    return tuple(stmt for stmt in statements_of(function) if isinstance(stmt, For) and stmt.pragmas)


def rewrite_marked(
    design: Design, name: str, rule: Callable[[For, str | int | float | None], Stmt | Block]
) -> Design:
    """Replaces each loop with a mark of this name by `rule(loop, value)`. The rule gets the loop unmarked."""

    def consume(stmt: Stmt) -> Stmt | Block:
        if isinstance(stmt, For):
            for mark in stmt.pragmas:
                if mark.name == name:
                    others = tuple(other for other in stmt.pragmas if other is not mark)
                    return rule(replace(stmt, pragmas=others), mark.value)
        return stmt

    return map_bodies(design, lambda function: transform(function.body, consume))
