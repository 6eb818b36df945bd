"""Finds loops by their place in a function, since both their names and their counters change with a step."""

from __future__ import annotations

from allo_like.autoscheduler.stages import Stage
from allo_like.ir.stmt import For
from allo_like.ir.visit import loops_in
from allo_like.schedule.handles import LoopHandle, handle_of
from allo_like.schedule.schedule import Schedule


def loops_of(schedule: Schedule, function: str) -> list[For]:
    """In source order, outer ones first. A step on one nest leaves the earlier ones in their places."""
    return loops_in(schedule.design.functions[function].body)


def handle_at(schedule: Schedule, function: str, place: int) -> LoopHandle:
    return handle_of(schedule.design, function, loops_of(schedule, function)[place].var)


def place_of(stage: Stage, loop: For) -> int:
    return loops_in(stage.function.body).index(loop)


def last_first(stages: list[Stage]) -> list[Stage]:
    """The open stages, in an order in which changing one moves none of the rest."""
    return sorted((stage for stage in stages if stage.is_open), key=lambda s: -place_of(s, s.loops[0]))
