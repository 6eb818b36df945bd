"""Hardware has no call stack, so every call is replaced by its callee."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from allo_like.errors import KernelError
from allo_like.ir.build import once
from allo_like.ir.stmt import Block, Call, Declare, Design, Stmt
from allo_like.ir.substitute import inlined
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.ir.visit import (
    loops_in,
    pruned,
    transform,
    walk,
)


def inline_everything(design: Design) -> Design:
    """A loop of one iteration keeps a callee together as one stage."""
    for param in design.top.params:
        if isinstance(param, Buffer) and param.is_unbounded:
            raise KernelError(
                f"Verilog needs the length of {param.name}, since its RAM port has a fixed address width",
                param.span,
                remedy="give the length a maximum: `n = allo.Dim(max=1024)`, and `T[n]`",
            )

    def expand(call: Stmt) -> Stmt | Block:
        if not isinstance(call, Call) or design.functions[call.callee].external:
            return call
        callee = design.functions[call.callee]
        setup, body = inlined(call, callee)
        body = transform(body, expand)
        if callee.inline or not (callee.dataflow or loops_in(body)):
            return (*setup, *body)
        return (*setup, once(callee.name, body, call.span, callee.dataflow))

    body = _with_state_declared_once(transform(design.top.body, expand))
    return pruned(design.with_functions(replace(design.top, body=body)))


def _with_state_declared_once(body: Block) -> Block:
    """The copies of a function may end up in different modules, and still have to share its state."""
    declarations: dict[Buffer, list[Declare]] = defaultdict(list)
    for stmt in walk(body):
        if isinstance(stmt, Declare) and stmt.buffer.lifetime is Lifetime.STATEFUL:
            declarations[stmt.buffer].append(stmt)
    repeated = [copies for copies in declarations.values() if len(copies) > 1]
    if not repeated:
        return body
    moved = {stmt for copies in repeated for stmt in copies}
    return (*(copies[0] for copies in repeated), *transform(body, lambda stmt: () if stmt in moved else stmt))
