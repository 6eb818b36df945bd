"""The orders in which a tiled nest can run, and how many cycles each takes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from allo_like.analysis.points import Column
from allo_like.autoscheduler.stages import Recurrence, Stage

#: Forwarding hides the RAM from a recurrence of less than this part of a cycle.
_FORWARDED = 0.6


@dataclass(frozen=True)
class Order:
    #: The band's loops over tiles, outermost first.
    depths: tuple[int, ...]
    #: Its sums take turns among partial results, for want of independent ones.
    partials: bool = False


@dataclass(frozen=True)
class Rhythm:
    cycles: Column
    #: The least and the greatest over the band's trip counts.
    interval: Column
    longest_interval: Column
    #: How many times longer than needed the shortest float recurrence may take.
    slack: Column
    partials: Column


def orders(stage: Stage) -> list[Order]:
    """As written; then with the loops that carry something outside ever more of the others."""
    natural = tuple(range(len(stage.band)))
    if not stage.is_open:
        return [Order(natural)]
    carriers = [depth for depth in natural if stage.band[depth].var in stage.carriers]
    free = [depth for depth in natural if depth not in carriers]
    moved = [(*free[:cut], *carriers, *free[cut:]) for cut in reversed(range(len(free) + 1))]
    found = [Order(depths) for depths in dict.fromkeys([natural, *moved * stage.can_reorder])]
    is_one_sum = all(r.sum and r.carriers == stage.carriers <= r.commuting for r in stage.recurrences)
    if carriers and is_one_sum and natural == (*free, *carriers):
        found.append(Order(natural, partials=True))
    return found


def rhythm(
    stage: Stage,
    order: Order,
    counts: Column,
    interval: Column,
    waits: Mapping[Recurrence, Column],
    depth: Column,
) -> Rhythm:
    """`counts` has the tiles of each loop, by plan, row of trip counts and depth. `waits` are in cycles."""
    weights, intervals = stage.shape[1], np.broadcast_to(interval[:, None], counts.shape[:2])
    slack, partials = np.full(len(counts), np.inf), np.zeros(len(counts), int)
    fillings, ending = np.full(len(counts), stage.fillings), depth
    through_ram = stage.costs.through_ram
    if order.partials:
        partials = np.max([np.ceil(wait).astype(int) for wait in waits.values()], axis=0) + through_ram
        free = [n for n in order.depths if stage.band[n].var not in stage.recurrences[0].carriers]
        fillings = counts[:, :, free].prod(axis=2) @ weights
        joining = max(math.ceil(recurrence.cycles) for recurrence in waits)
        ending = depth + partials * (joining + 1) + joining + 2 * through_ram
    else:
        for recurrence, wait in waits.items():
            distance = _distance(stage, order, counts, recurrence)
            cycles = np.ceil(wait - 1e-9)[:, None]
            in_ram = np.where(wait[:, None] < _FORWARDED, 1, cycles + through_ram)
            needed = np.where((distance == 1) & recurrence.in_place, cycles, in_ram)
            intervals = np.maximum(intervals, np.ceil(needed / distance))
            slack = np.minimum(
                slack, np.where(wait < _FORWARDED, np.inf, (distance / needed.clip(1)).max(axis=1))
            )
    total = (counts.prod(axis=2) * intervals) @ weights + fillings * np.maximum(ending - interval, 0)
    return Rhythm(total, intervals.min(axis=1), intervals.max(axis=1), slack, partials)


def _distance(stage: Stage, order: Order, counts: Column, recurrence: Recurrence) -> Column:
    """The iterations between two that meet: those of the loops inside the innermost carrier that is left."""
    inside, distance = np.ones(counts.shape[:2]), np.full(counts.shape[:2], np.inf)
    for depth in reversed(order.depths):
        if stage.band[depth].var in recurrence.carriers:
            distance = np.where(np.isinf(distance) & (counts[:, :, depth] > 1), inside, distance)
        inside = inside * counts[:, :, depth]
    return distance
