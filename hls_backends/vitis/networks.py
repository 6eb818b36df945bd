"""Gives regions and loops of overlapping iterations the forms that Vitis expects."""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import replace
from functools import partial

from allo_like.ir.build import bare
from allo_like.ir.ends import StreamEnds
from allo_like.ir.expr import Const, Var
from allo_like.ir.names import unused_name
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Function, Stmt
from allo_like.ir.visit import loops_in, map_bodies, transform
from allo_like.lowering.grids import processes
from hls_backends.vitis.unrolling import is_pipelined


def order_processes(design: Design) -> Design:
    """Puts the writer of each FIFO before its reader, feedback aside."""
    if not any(function.concurrent for function in design.functions.values()):
        return design
    ends = StreamEnds(design)
    return map_bodies(design, lambda f: _writers_first(f.body, ends) if f.concurrent else f.body)


def _writers_first(body: Block, ends: StreamEnds) -> Block:
    calls = [stmt for stmt in body if isinstance(stmt, Call)]
    holders: dict[object, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for number, call in enumerate(calls):
        for view, puts in ends.given(call):
            pairs = zip(view.index, view.buffer.shape, strict=True)
            for at in itertools.product(*([e.raw] if isinstance(e, Const) else range(n) for e, n in pairs)):
                holders[view.buffer, at][puts].append(number)
    # A process that chooses its FIFO at run time seems to hold them all, which would make false cycles.
    links = [(w[0], r[0]) for r, w in holders.values() if len(r) == len(w) == 1]
    if all(writer <= reader for writer, reader in links):
        return body
    import networkx

    graph = networkx.DiGraph(links)
    graph.add_nodes_from(range(len(calls)))
    cycles = networkx.condensation(graph)
    members = {node: sorted(numbers) for node, numbers in cycles.nodes(data="members")}
    order = networkx.lexicographical_topological_sort(cycles, key=lambda node: members[node][0])
    declarations = (stmt for stmt in body if isinstance(stmt, Declare))
    return (*declarations, *(calls[number] for node in order for number in members[node]))


def is_dataflow_loop(stmt: Stmt) -> bool:
    """Whether the loop asks to overlap its iterations, and counts as Vitis requires."""
    return (
        isinstance(stmt, For)
        and stmt.dataflow
        and stmt.unroll == 1
        and not is_pipelined(stmt)
        and stmt.start.lo == stmt.start.hi == 0
        and isinstance(bare(stmt.stop), Const | Var)
        and stmt.stop.hi < 1 << 31
        and [type(inner) for inner in stmt.body] == [Call]
    )


def outline_dataflow_loops(design: Design) -> Design:
    """Makes each such loop the only statement of a function that returns nothing."""

    def outlined(stmt: Stmt, owner: Function) -> Stmt:
        nonlocal design
        if not is_dataflow_loop(stmt):
            return stmt
        (process,) = processes(design, [], (stmt,), stmt.span, leading_views=True)
        name = unused_name(f"{owner.name}_loop", design.functions)
        design = design.with_functions(replace(process.function, name=name))
        return Call(name, process.instances[()], span=stmt.span)

    for function in list(design.functions.values()):
        loops = [loop for loop in loops_in(function.body) if is_dataflow_loop(loop)]
        if loops and (function.results or function.inline or function.body != (loops[0],)):
            body = transform(function.body, partial(outlined, owner=function))
            design = design.with_functions(replace(function, body=body))
    return design
