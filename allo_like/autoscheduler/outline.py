"""Takes a design apart into stages, and finds which of them run in turn and which at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from allo_like.analysis.effects import Effects, early_exit
from allo_like.analysis.points import TYPICAL_TRIPS, Points
from allo_like.analysis.trips import most_trips
from allo_like.autoscheduler.arrays import Arrays
from allo_like.autoscheduler.stages import Stage, spine
from allo_like.hardware.operators import Costs
from allo_like.ir.stmt import Block, Call, Declare, Design, Fill, For, Function, If, Stmt, Store, While
from allo_like.ir.substitute import inline_calls
from allo_like.ir.symbols import Buffer, Lifetime, Stream, Symbol
from allo_like.ir.visit import (
    buffers_in,
    declared_in,
    is_straight,
    loaded_by,
    loops_in,
    map_bodies,
    pruned,
    walk,
)
from allo_like.lowering.fixed import lower_fixed
from allo_like.lowering.overlap import stage_lags, stages_of

#: A size that is set at run time is planned for at its greatest value, up to this.
_LARGEST_SIZE = 4096
#: Cycles from one step of overlapped stages to the next.
_HANDOVER = 1


@dataclass
class Series:
    """Parts that run in turn."""

    parts: list[Stage | Overlap] = field(default_factory=list)
    #: The cycles that no plan changes.
    overhead: float = 0.0


@dataclass
class Overlap:
    """Processes that run at once, on `items` iterations of a loop, each so many `lags` behind the first."""

    processes: list[Series]
    lags: list[int]
    items: int
    #: For each process, those that must finish first.
    after: list[set[int]] = field(default_factory=list)


@dataclass(frozen=True)
class Precedence:
    after: list[set[int]]
    #: The arrays that two stages may read at once.
    shared: list[Buffer]


@dataclass
class Process:
    """Stages that can take turns at the same arithmetic units."""

    copies: int
    stages: list[Stage] = field(default_factory=list)


@dataclass(frozen=True)
class _Place:
    function: Function
    points: Points
    series: Series
    process: Process
    #: The user has arranged the processes here, so the search leaves their stages alone.
    is_closed: bool = False


class Outline:
    def __init__(self, design: Design, costs: Costs) -> None:
        self.design, self.costs = _for_analysis(design), costs
        self.arrays = Arrays(self.design)
        self.series, self.processes = Series(), [Process(1)]
        self._effects = Effects(self.design)
        self._stages: dict[Stmt, Stage] = {}
        top = self.design.top
        sizes: dict[Symbol, np.ndarray] = {
            size: np.array([min(size.bounds[1], _LARGEST_SIZE)]) for size in top.extents if size.bounds
        }
        self._function(_Place(top, Points(columns=sizes, exact=not sizes), self.series, self.processes[0]))
        self.stages = list(self._stages.values())
        for stage in self.stages:
            self._count_uses(stage)

    def _function(self, place: _Place) -> None:
        function = place.function
        if function.dataflow:
            order = precedence(function.body, self._effects)
            for buffer in order.shared if order else ():
                for array in self.arrays.behind(buffer):
                    array.ports = 1
            work = tuple(stmt for stmt in function.body if not isinstance(stmt, Fill))
            overlap = self._overlap(work, replace(place, is_closed=place.is_closed or not order))
            overlap.after = order.after if order else []
        elif not function.external:
            self._block(function.body, place)

    def _block(self, block: Block, place: _Place, repeats: bool = False) -> None:
        if any(isinstance(stmt, Declare) and isinstance(stmt.buffer, Stream) for stmt in block):
            self._overlap(block, replace(place, is_closed=True))
            return
        plain: list[Stmt] = []
        for position, stmt in enumerate(block):
            if isinstance(stmt, Fill):
                place.series.overhead += place.points.runs * _left_to_fill(stmt, block[position + 1 :])
            if not is_straight(stmt):
                self._stage(tuple(plain), place, repeats=False)
                self._statement(stmt, place)
                plain, repeats = [], False
            else:
                plain.append(stmt)
        self._stage(tuple(plain), place, repeats)

    def _statement(self, stmt: Stmt, place: _Place) -> None:
        points = place.points
        if isinstance(stmt, Call):
            self._function(replace(place, function=self.design.functions[stmt.callee]))
        elif isinstance(stmt, If):
            place.series.overhead += points.runs
            for arm, runs in zip((stmt.then, stmt.otherwise), points.split(stmt.condition), strict=True):
                self._block(arm, replace(place, points=runs))
        elif isinstance(stmt, While):
            inside = replace(place, points=points.times(TYPICAL_TRIPS, exact=False))
            self._block(stmt.body, inside, repeats=True)
        elif isinstance(stmt, For):
            self._loop(stmt, place)

    def _loop(self, loop: For, place: _Place) -> None:
        exits = loops_in([loop]) if _is_nest(loop) else [loop]
        if any(early_exit(each, self._effects) for each in exits):
            place = replace(place, points=place.points.times(1, exact=False), is_closed=True)
        inside = replace(place, points=place.points.inside(loop))
        lags = [] if loop.spatial or loop.concurrent else stage_lags(self.design, loop)
        copies = most_trips(loop) if loop.spatial else loop.units
        if copies > 1 or loop.spatial:
            process = Process(place.process.copies * copies)
            self.processes.append(process)
            points = inside.points.times(1 / max(copies, 1), exact=False)
            self._block(loop.body, _Place(place.function, points, place.series, process, is_closed=True))
        elif loop.dataflow or any(lags):
            items = max(most_trips(loop), 1)
            place.series.overhead += _HANDOVER * place.points.runs * (items + max(lags, default=0))
            self._overlap(
                loop.body, replace(inside, is_closed=place.is_closed or loop.concurrent), lags, items
            )
            self._double(loop.body, lags)
        elif _is_nest(loop):
            self._stage((loop,), place, repeats=True)
        else:
            copies = min(loop.unroll or most_trips(loop), most_trips(loop))
            for _ in range(copies):
                self._block(loop.body, replace(inside, points=inside.points.times(1 / copies)))

    def _overlap(self, block: Block, place: _Place, lags: Sequence[int] = (), items: int = 1) -> Overlap:
        self._declare(tuple(stmt for stmt in block if isinstance(stmt, Declare)), place)
        overlap = Overlap([], list(lags) or [0] * len(stages_of(block)), items)
        place.series.parts.append(overlap)
        for stage in stages_of(block):
            overlap.processes.append(Series())
            self.processes.append(Process(place.process.copies))
            self._block(stage, replace(place, series=overlap.processes[-1], process=self.processes[-1]))
        return overlap

    def _double(self, block: Block, lags: list[int]) -> None:
        """An array between overlapped stages has a copy for each iteration in flight."""
        used = [buffers_in(stage) for stage in stages_of(block)]
        for buffer in (stmt.buffer for stmt in block if isinstance(stmt, Declare) and stmt.buffer.shape):
            if users := [lag for lag, buffers in zip(lags, used, strict=False) if buffer in buffers]:
                (array,) = self.arrays.behind(buffer)
                array.turns = users[-1] - users[0] + 1

    def _declare(self, block: Block, place: _Place) -> None:
        for stmt in walk(block):
            if isinstance(stmt, Declare) and stmt.buffer.shape:
                (array,) = self.arrays.behind(stmt.buffer)
                array.copies += place.process.copies

    def _stage(self, block: Block, place: _Place, repeats: bool) -> None:
        self._declare(block, place)
        work = [stmt for stmt in block if not isinstance(stmt, Declare | Fill)]
        if not work:
            return
        if work[0] not in self._stages:
            self._stages[work[0]] = Stage(self.design, place.function, block, self.costs, repeats)
        stage = self._stages[work[0]]
        stage.visits.append(place.points)
        stage.is_open &= not place.is_closed
        place.series.parts.append(stage)
        place.process.stages.append(stage)

    def _count_uses(self, stage: Stage) -> None:
        references = stage.body.references
        for buffer in dict.fromkeys(reference.buffer for reference in references):
            own = [reference for reference in references if reference.buffer is buffer]
            for array in self.arrays.behind(buffer):
                array.users += len(stage.visits)
                array.moving |= {
                    dim - len(buffer.shape)
                    for reference in own
                    for dim, subscript in enumerate(reference.subscripts)
                    if not stage.gone.issuperset(subscript.terms)
                }
                array.writers += len(stage.visits) * any(reference.writes for reference in own)
        for reference in references:
            for dim in range(len(reference.subscripts)):
                # A choice among banks would lengthen loops whose cycles no model can tell.
                is_irregular = loaded_by(*reference.others(dim)) or (stage.repeats and not stage.is_open)
                if is_irregular or reference.buffer in stage.body.locals:
                    self.arrays.keep(reference.buffer, dim)


def _for_analysis(design: Design) -> Design:
    """Loops and arrays keep their names. Fixed point becomes integers, and a plain callee an expression."""

    def is_plain(call: Call) -> bool:
        callee = design.functions[call.callee]
        inner = list(walk(callee.body))
        calls = (stmt for stmt in inner if isinstance(stmt, Call))
        has_loops = any(isinstance(stmt, For | While) for stmt in inner)
        return not callee.external and not has_loops and all(map(is_plain, calls))

    return lower_fixed(pruned(map_bodies(design, lambda f: inline_calls(design, f.body, is_plain))))


def precedence(block: Block, effects: Effects) -> Precedence | None:
    """Of the block's stages as processes. None if they would need FIFOs, or take turns at a port."""
    stages = stages_of(tuple(stmt for stmt in block if not isinstance(stmt, Fill)))
    uses = [{b for b in buffers_in(stage) if b.lifetime is not Lifetime.CONSTANT} for stage in stages]
    writes, own = [effects.writes(stage) for stage in stages], set(declared_in(block))
    after: list[set[int]] = [set() for _ in stages]
    shared: dict[Buffer, None] = {}
    for later, earlier in ((n, m) for n in range(len(stages)) for m in reversed(range(n))):
        common = uses[earlier] & uses[later]
        if common & own or any(isinstance(buffer, Stream) for buffer in common):
            return None
        if common & (writes[earlier] | writes[later]):
            after[later] |= {earlier, *after[earlier]}
        elif earlier not in after[later]:
            shared |= dict.fromkeys(common)
    is_crowded = any(sum(buffer in used for used in uses) > 2 for buffer in shared)
    return None if is_crowded else Precedence(after, list(shared))


def _is_nest(loop: For) -> bool:
    return spine((loop,), {}) is not None and not any(
        isinstance(stmt, While | Call)
        or (isinstance(stmt, For) and (stmt.spatial or stmt.dataflow or stmt.units > 1))
        or (isinstance(stmt, Declare) and (stmt.buffer.ahead or isinstance(stmt.buffer, Stream)))
        for stmt in walk([loop])
    )


def _left_to_fill(fill: Fill, rest: Block) -> int:
    """Elements that the next statement to use the array writes get their first value there, for free."""
    buffer: Buffer = fill.target.buffer
    user = next((stmt for stmt in rest if buffer in buffers_in([stmt])), None)
    if user is None or any(isinstance(stmt, Call) for stmt in walk([user])):
        return 0
    stores = [stmt for stmt in walk([user]) if isinstance(stmt, Store) and stmt.buffer is buffer]
    written = max((math.prod(e.hi - e.lo + 1 for e in store.index) for store in stores), default=0)
    return max(math.prod(fill.target.shape) - written, 0)
