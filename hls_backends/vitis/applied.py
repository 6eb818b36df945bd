"""Makes each unit that a design applies, as `fuse_sum` leaves them, an ordinary function that it calls."""

from dataclasses import replace

from allo_like.ir.expr import Apply, Expr, Load
from allo_like.ir.names import Namer
from allo_like.ir.stmt import Block, Call, Declare, Design, Function, Stmt, View
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import all_expressions, map_bodies, transform, transform_expr, with_expressions


def call_units(design: Design) -> Design:
    applied = (e for f in design.functions.values() for e in all_expressions(f.body) if isinstance(e, Apply))
    namer = Namer(design.functions)
    units: dict[Function, Function] = {}
    for node in applied:
        if node.function not in units:
            units[node.function] = replace(node.function, name=namer.fresh(node.function.name))

    def with_calls(stmt: Stmt) -> Block:
        calls: list[Stmt] = []

        def called(node: Expr) -> Expr:
            if not isinstance(node, Apply):
                return node
            answer = Buffer("sum", node.dtype, (), node.span)
            call = Call(units[node.function].name, (*node.args, View.of(answer)), span=node.span)
            calls.extend([Declare(answer, span=node.span), call])
            return Load(answer, span=node.span)

        changed = with_expressions(stmt, lambda root: transform_expr(root, called))
        return (*calls, changed) if calls else (stmt,)

    if not units:
        return design
    return map_bodies(design, lambda f: transform(f.body, with_calls)).with_functions(*units.values())
