"""Finds the process networks of a design, and gives each the canonical form of a dataflow region.

Afterwards a function with `dataflow=True` holds only declarations and one call for each process. A loop
with `dataflow=True` holds one call of such a function, and its iterations may overlap in any way.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from allo_like.analysis.accesses import Access
from allo_like.analysis.limits import check_instances
from allo_like.analysis.trips import constant_trips, most_trips
from allo_like.ir.expr import Const, Var
from allo_like.ir.names import unused_name
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Function, Get, If, Put, Stmt, View
from allo_like.ir.substitute import deepened, inline_calls, substituted
from allo_like.ir.symbols import Buffer, Lifetime, Stream
from allo_like.ir.visit import (
    buffers_in,
    loops_in,
    map_bodies,
    mentioned_by,
    pruned,
    reachable,
    replaced,
    transform,
    with_blocks,
)
from allo_like.lowering.grids import boxed, grid_of, processes, wanted_banking
from allo_like.lowering.layouts import with_banking
from allo_like.lowering.overlap import stages_of
from allo_like.lowering.replication import is_independent, replicate_parallel_loops


def outline_processes(design: Design, leading_views: bool = True) -> Design:
    """Without `leading_views`, a process may take any slice of an array, as hardware can and C++ cannot."""
    design = replicate_parallel_loops(map_bodies(design, lambda function: _dissolved(design, function)))
    design = map_bodies(design, lambda function: transform(function.body, boxed))
    check_instances(design)
    grids = [loop for f in design.functions.values() for loop in loops_in(f.body) if loop.spatial]
    wanted = [request for loop in grids for request in wanted_banking(design, loop)]
    design, _ = with_banking(design, wanted, insist=False)
    outliner = _Outliner(design, leading_views)
    for function in reachable(design):
        outliner.add(function)
    return pruned(outliner.design)


def _dissolved(design: Design, function: Function) -> Block:
    """An inline callee's stages are the caller's own."""
    if not function.dataflow and not any(loop.dataflow for loop in loops_in(function.body)):
        return function.body
    return inline_calls(design, function.body, lambda call: design.functions[call.callee].inline)


def _has_stages(loop: For) -> bool:
    doubled = any(stmt.buffer.ahead for stmt in loop.body if isinstance(stmt, Declare))
    return (loop.dataflow or doubled) and bool(stages_of(loop.body))


def _uses(stmt: Stmt) -> Sequence[Buffer]:
    return () if isinstance(stmt, Declare) else mentioned_by(stmt)


def _users(uses: Iterable[Iterable[Buffer]]) -> dict[Buffer, list[int]]:
    """For each buffer, the positions of the entries that have it."""
    users = defaultdict(list)
    for position, used in enumerate(uses):
        for buffer in used:
            users[buffer].append(position)
    return users


def _regions(block: Block) -> list[range]:
    """The runs of statements that FIFOs of this block join, and the grids."""
    streams = [stmt.buffer for stmt in block if isinstance(stmt, Declare) and isinstance(stmt.buffer, Stream)]
    users = _users(map(_uses, block)) if streams else {}
    spans = [(n, n) for n, stmt in enumerate(block) if isinstance(stmt, For) and stmt.spatial]
    spans += [(users[stream][0], users[stream][-1]) for stream in streams if stream in users]
    regions: list[range] = []
    for first, last in sorted(spans):
        if regions and first < regions[-1].stop:
            first, last = regions[-1].start, max(last, regions.pop().stop - 1)
        regions.append(range(first, last + 1))
    return regions


def _stage_name(stage: Block) -> str:
    first = stage[0]
    if isinstance(first, If) and (inner := stages_of(first.then)):
        return _stage_name(inner[0])
    if isinstance(first, Call):
        return first.callee
    return (first.label or first.origin or first.var.name) if isinstance(first, For) else "stage"


class _Outliner:
    def __init__(self, design: Design, leading_views: bool) -> None:
        self.design, self.leading_views = design, leading_views

    def add(self, function: Function) -> None:
        match [stmt for stmt in function.body if not isinstance(stmt, Declare)]:
            case [For(dataflow=True) as region] if constant_trips(region) == 1:
                body = replaced(function.body, {region: substituted(region.body, {region.var: region.start})})
                function = replace(function, body=body, dataflow=True, concurrent=region.concurrent)
        work = [n for n, stmt in enumerate(function.body) if not isinstance(stmt, Declare)]
        whole = any(work[0] in region and work[-1] in region for region in _regions(function.body))
        self.design = self.design.with_functions(function)
        if function.dataflow or whole:
            function = replace(function, body=self.network(function), dataflow=True)
        else:
            function = replace(function, body=self.block(function.body, function))
        self.design = self.design.with_functions(function)

    def named(self, function: Function, name: str) -> str:
        function = replace(function, name=unused_name(name, self.design.functions))
        self.add(function)
        return function.name

    def statement(self, stmt: Stmt, owner: Function) -> Stmt:
        if isinstance(stmt, For) and _has_stages(stmt):
            body = self.block(stmt.body, owner, stmt)
            overlaps = most_trips(stmt) > 1 and is_independent(self.design, stmt)
            return replace(stmt, body=body, dataflow=overlaps, concurrent=False)
        return with_blocks(stmt, lambda inner: self.block(inner, owner))

    def block(self, block: Block, owner: Function, staged: For | None = None) -> Block:
        """All of the block is one region if it is the body of `staged`."""
        regions = [range(len(block))] if staged else _regions(block)
        if not regions:
            return tuple(self.statement(stmt, owner) for stmt in block)
        region = regions[0]
        before, inside, after = block[: region.start], block[region.start : region.stop], block[region.stop :]
        elsewhere = {buffer for stmt in (*before, *after) for buffer in _uses(stmt)}
        declarations = [stmt for stmt in (*before, *inside) if isinstance(stmt, Declare)]
        moved = [stmt for stmt in declarations if stmt.buffer not in elsewhere]
        body = (*moved, *(stmt for stmt in inside if not isinstance(stmt, Declare)))
        span = inside[0].span
        (process,) = processes(self.design, [], body, span, self.leading_views)
        outlined = replace(process.function, dataflow=True, concurrent=bool(staged and staged.concurrent))
        name = self.named(outlined, f"{owner.name}_dataflow")
        kept = [
            stmt
            for stmt in (*before, *inside)
            if stmt not in moved and (stmt in before or stmt in declarations)
        ]
        return self.block((*kept, Call(name, process.instances[()], span=span), *after), owner)

    def network(self, function: Function) -> Block:
        stages = stages_of(function.body)
        waits = [{} for _ in stages] if function.concurrent else _ordering(self.design, stages)
        uses = [buffers_in(stage) for stage in stages]
        shared, private = _declarations(function.body, stages, uses)
        instances: list[tuple[str, ...]] = []
        calls: list[Stmt] = []
        taken: dict[str, None] = {}
        for number, stage in enumerate(stages):
            # The groups of a region's kernel share its name, and differ in their points.
            is_kernel = function.concurrent and bool(grid_of(stage)[0])
            name = unused_name(_stage_name(stage), () if is_kernel else taken)
            taken[name] = None
            after = tuple(
                name for earlier in waits[number] if earlier < number for name in instances[earlier]
            )
            why = ", ".join(dict.fromkeys(waits[number].values()))
            made = self.calls((*private[number], *stage), name)
            for position, call in enumerate(made):
                previous = (made[position - 1].instance,) if position and number in waits[number] else after
                calls.append(replace(call, after=previous, why=why))
            instances.append(tuple(call.instance for call in made))
        used = set(buffers_in(calls))
        body = (*(stmt for stmt in shared if stmt.buffer in used), *calls)
        # With room for everything, keeping processes in order cannot deadlock.
        return deepened(body, _starved(uses, waits))

    def calls(self, stage: Block, name: str) -> list[Call]:
        last, span = stage[-1], stage[-1].span
        if len(stage) == 1 and isinstance(last, Call) and _is_plain(last):
            return [replace(last, instance=name)]
        by_point = {}
        for process in processes(self.design, *grid_of(stage), span, self.leading_views):
            callee = self.named(process.function, name)
            for point, args in process.instances.items():
                instance = "_".join([name, *map(str, point)]).replace("-", "m")
                by_point[point] = Call(callee, args, instance, point=point, span=span)
        return [by_point[point] for point in sorted(by_point)]


def _declarations(
    body: Block, stages: Sequence[Block], uses: Sequence[Sequence[Buffer]]
) -> tuple[list[Declare], list[list[Declare]]]:
    """Those that stay in the network, and for each stage those that move into its one process."""
    users = _users(uses)
    shared: list[Declare] = []
    private: list[list[Declare]] = [[] for _ in stages]
    for stmt in (stmt for stmt in body if isinstance(stmt, Declare)):
        match users.get(stmt.buffer):
            case [only] if not grid_of(stages[only])[0] and not isinstance(stmt.buffer, Stream):
                private[only].append(stmt)
            case _:
                shared.append(stmt)
    return shared, private


def _is_plain(call: Call) -> bool:
    def plain(arg: object) -> bool:
        if isinstance(arg, View):
            return arg == View.of(arg.buffer) and arg.buffer.lifetime is not Lifetime.CONSTANT
        return isinstance(arg, Const | Var)

    return all(map(plain, call.args))


def _ordering(design: Design, stages: Sequence[Block]) -> list[dict[int, str]]:
    """For each stage, those that must finish first, and over which array. A grid that waits for itself
    has PEs that take turns."""
    from allo_like.analysis.dependences import carried, dependences
    from allo_like.analysis.model import Model

    model = Model(design, tuple(stmt for stage in stages for stmt in stage))
    stage_of: dict[Stmt | None, int] = {stmt: number for number, stage in enumerate(stages) for stmt in stage}
    waits: list[dict[int, str]] = [{} for _ in stages]

    def is_news(first: Access, second: Access) -> bool:
        earlier, later = stage_of[first.site.stage], stage_of[second.site.stage]
        if earlier >= later or earlier in waits[later]:
            return False
        if not isinstance(first.buffer, Stream):
            return True
        # A cut through a stage leaves two at one end of its FIFOs, where they have to take turns.
        return not first.buffer.register and {type(first.stmt), type(second.stmt)} in ({Put}, {Get})

    for dependence in dependences(model, model.earlier, is_news):
        first, second = dependence.first, dependence.second
        waits[stage_of[second.site.stage]][stage_of[first.site.stage]] = first.buffer.name
    for number, stage in enumerate(stages):
        for loop in grid_of(stage)[0]:
            if found := next(
                carried(model, loop, lambda first, _: not isinstance(first.buffer, Stream)), None
            ):
                waits[number][number] = found.first.buffer.name
    return waits


def _starved(uses: Sequence[Sequence[Buffer]], waits: Sequence[Iterable[int]]) -> set[Buffer]:
    """The FIFOs whose reader may not start until their writer has finished."""
    links = [
        (number, buffer) for number, used in enumerate(uses) for buffer in used if isinstance(buffer, Stream)
    ]
    orders = [(earlier, later) for later, all_earlier in enumerate(waits) for earlier in all_earlier]
    if not links or not orders:
        return set()
    import networkx

    graph = networkx.DiGraph([*orders, *links, *((stream, number) for number, stream in links)])
    return {
        member
        for component in networkx.strongly_connected_components(graph)
        if any(earlier in component and later in component for earlier, later in orders)
        for member in component
        if isinstance(member, Stream)
    }
