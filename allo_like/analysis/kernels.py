"""The kernels of a region as the front end leaves them: a grid of spatial loops for each group."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from allo_like.analysis.effects import is_decided
from allo_like.ir.interpreter import Interpreter
from allo_like.ir.stmt import Block, Design, For, Function, If
from allo_like.ir.symbols import Symbol

Point = tuple[int, ...]


def instance_name(kernel: str, point: Point) -> str:
    return "_".join([kernel, *map(str, point)]).replace("-", "m")


def grid_from(stage: For) -> list[For]:
    """A labelled loop further in starts a grid of the kernel's own."""
    grid = [stage]
    while len(body := grid[-1].body) == 1 and isinstance(inner := body[0], For):
        if not inner.spatial or inner.label:
            break
        grid.append(inner)
    return grid


@dataclass(frozen=True)
class KernelGroup:
    """Instances of one kernel that share a body."""

    design: Design
    function: Function
    stage: For

    @cached_property
    def grid(self) -> list[For]:
        return grid_from(self.stage)

    @property
    def ids(self) -> list[Symbol]:
        return [loop.var for loop in self.grid]

    @cached_property
    def guards(self) -> list[If]:
        """The branches that keep the other points of the grid's box out of the group."""
        guards: list[If] = []
        body = self.grid[-1].body
        while len(body) == 1 and isinstance(guard := body[0], If):
            if guard.otherwise or not is_decided(guard.condition, self.ids):
                break
            guards.append(guard)
            body = guard.then
        return guards

    @property
    def body(self) -> Block:
        return self.guards[-1].then if self.guards else self.grid[-1].body

    @cached_property
    def instances(self) -> dict[str, Point]:
        holds = Interpreter(self.design).evaluator([guard.condition for guard in self.guards], self.ids)
        box = itertools.product(*(range(loop.start.lo, loop.stop.lo) for loop in self.grid))
        return {instance_name(self.stage.label, point): point for point in box if all(holds(point))}


def groups_in(design: Design, function: Function) -> Iterator[KernelGroup]:
    for region in (stmt for stmt in function.body if isinstance(stmt, For) and stmt.concurrent):
        yield from (KernelGroup(design, function, stage) for stage in region.body if isinstance(stage, For))


def groups_named(design: Design, name: str) -> list[KernelGroup]:
    """Of a kernel, or of one instance. `region.name` tells those of different regions apart."""
    if name in design.functions:
        return []
    region, _, plain = name.rpartition(".")
    return [
        group
        for function in design.functions.values()
        for group in (groups_in(design, function) if region in ("", function.name) else ())
        if plain == group.stage.label or (plain.startswith(group.stage.label) and plain in group.instances)
    ]
