"""Carries out plans, with nothing but the public primitives."""

from __future__ import annotations

import itertools
from typing import Any

from allo_like.autoscheduler.naming import handle_at, place_of
from allo_like.autoscheduler.plans import Plan
from allo_like.autoscheduler.stages import Stage
from allo_like.autoscheduler.totals import SCOPES, Totals
from allo_like.ir.symbols import Partition
from allo_like.schedule.handles import LoopHandle
from allo_like.schedule.schedule import Schedule

#: A loop of the band by its depth, and whether it is the part that runs as lanes.
Piece = tuple[int, bool]


def apply_plan(schedule: Schedule, stage: Stage, plan: Plan | None) -> None:
    """With no plan, only the innermost loop is pipelined."""
    if plan is None:
        schedule.pipeline(handle_at(schedule, stage.function.name, place_of(stage, stage.loops[-1])))
    else:
        _Tiling(schedule, stage, plan).run()


def apply_layouts(schedule: Schedule, totals: Totals) -> None:
    for dimension, count in totals.banking.items():
        assert dimension.target
        array, dim = dimension.target
        if count >= dimension.extent > 1:
            schedule.partition(array, Partition.Complete, dim=dim)
        elif count > 1:
            schedule.partition(array, Partition.Cyclic, dim=dim, factor=int(count))
    for storage, scope in totals.scopes.items():
        is_ram = any(totals.banks_along(each) < each.extent for each in storage.dimensions)
        if storage.handle and is_ram and scope:
            schedule.set_scope(storage.handle, SCOPES[int(scope)])


def describe(stage: Stage, plan: Plan | None) -> str:
    if plan is None:
        return "as written"
    names = [loop.var.name for loop in stage.band]
    lanes = [f"{factor} of {name}" for name, factor in zip(names, plan.factors, strict=True) if factor > 1]
    parts = [f"order {', '.join(names[depth] for depth in plan.order.depths)}"]
    parts += [f"{' by '.join(lanes)} at once"] * bool(lanes) + ["fused sum"] * plan.fused
    parts += [f"{plan.partials} partial sums"] * bool(plan.partials)
    return "; ".join([*parts, *[f"interval {plan.interval}"] * (plan.interval > 1)])


class _Tiling:
    def __init__(self, schedule: Schedule, stage: Stage, plan: Plan) -> None:
        self._schedule, self._stage, self._plan = schedule, stage, plan
        self._first = place_of(stage, stage.band[0])
        #: The band's loops as they now stand, outermost first.
        self._pieces: list[Piece] = [
            (depth, factor > 1 and stage.lengths[depth] == (factor, True))
            for depth, factor in enumerate(plan.factors)
        ]

    def _handle(self, piece: Piece) -> LoopHandle:
        return handle_at(self._schedule, self._stage.function.name, self._first + self._pieces.index(piece))

    def run(self) -> None:
        s, stage, plan = self._schedule, self._stage, self._plan
        for depth, factor in reversed(list(enumerate(plan.factors))):
            if factor > 1 and (depth, False) in self._pieces:
                s.split(self._handle((depth, False)), factor)
                self._pieces.insert(self._pieces.index((depth, False)) + 1, (depth, True))
        summed = {var for recurrence in stage.recurrences if recurrence.sum for var in recurrence.carriers}
        depths = sorted(plan.order.depths, key=lambda depth: stage.lengths[depth] != (1, True))
        tiles = [(depth, False) for depth in depths if (depth, False) in self._pieces]
        lanes = [piece for piece in self._pieces if piece[1]]
        lanes.sort(key=lambda piece: stage.band[piece[0]].var in stage.carriers)
        self._reorder([*tiles, *lanes])
        if plan.partials:
            s.rfactor(self._handle(tiles[-1]), plan.partials)
        if plan.fused:
            terms = [self._handle(piece) for piece in lanes if stage.band[piece[0]].var in summed]
            s.fuse_sum(s.fuse(*terms) if len(terms) > 1 else terms[0])
        # The script shows only what differs from the defaults.
        options: dict[str, Any] = {"initiation_interval": plan.interval} if plan.interval > 1 else {}
        s.pipeline(self._handle(tiles[-1]), **options, **({"share": True} if plan.shares_multipliers else {}))

    def _reorder(self, wanted: list[Piece]) -> None:
        """Each perfect part is sorted first, so that statements between loops move no deeper than needed."""
        band = self._stage.band
        parts = list(itertools.accumulate([0, *(len(loop.body) > 1 for loop in band)]))
        for order in (sorted(wanted, key=lambda piece: parts[piece[0]]), wanted):
            changed = [n for n, piece in enumerate(order) if piece != self._pieces[n]]
            # One step for each stretch of loops that trade places among themselves.
            stretch: list[Piece] = []
            for position in range(changed[0], changed[-1] + 1) if changed else ():
                stretch.append(order[position])
                start = position + 1 - len(stretch)
                if set(stretch) == set(self._pieces[start : position + 1]):
                    if len(stretch) > 1:
                        self._schedule.reorder(*map(self._handle, stretch))
                    self._pieces[start : position + 1], stretch = stretch, []
