"""Shared units with so many users that choosing the operands would miss the clock."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from allo_like.ir.expr import Apply
from allo_like.ir.stmt import Function
from hls_backends.rtl.planning.control import Branch, Planner, Repeat, Steps, cycles
from hls_backends.rtl.planning.regions import Region

#: With more users than the first, a unit's operands may come late. With more than the second, they do.
_FEW_USERS, MOST_USERS = 4, 8
#: A stage for the choice may cost so many more cycles.
_TOLERANCE = 1.02


def uncrowded(
    planned: Callable[[frozenset[Function]], Planner], has_dsps: Callable[[Function], bool]
) -> Planner:
    """`planned(units)` gives those units a stage for the choice.

    Where that costs cycles, a unit is built again for each `MOST_USERS` instead, unless it has DSPs.
    """
    plain = planned(frozenset())
    if not (busy := _with_more_users(plain.steps, _FEW_USERS)):
        return plain
    staged = planned(busy)
    if cycles(staged.steps) <= _TOLERANCE * cycles(plain.steps):
        return staged
    scarce = frozenset(filter(has_dsps, _with_more_users(plain.steps, MOST_USERS)))
    return planned(scarce) if scarce else plain


def _with_more_users(steps: Steps, most: int) -> frozenset[Function]:
    users = Counter(
        (node.result.function, copy)
        for region in _regions(steps)
        for node, copy in region.table.binding.items()
        if isinstance(node.result, Apply)
    )
    return frozenset(function for (function, _), count in users.items() if count > most)


def _regions(steps: Steps) -> Iterator[Region]:
    for step in steps:
        match step:
            case Region():
                yield step
            case Branch():
                yield from _regions((*step.then, *step.otherwise))
            case Repeat():
                yield from _regions(step.body)
