"""Shared units with so many users that choosing the operands would miss the clock."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from allo_like.ir.expr import Apply
from allo_like.ir.stmt import Function
from hls_backends.rtl.planning.control import Branch, Planner, Repeat, Steps, cycles
from hls_backends.rtl.planning.regions import Region

#: Of a unit that chooses its operands within its first stage.
MOST_USERS = 8
#: A stage for the choice may cost so many more cycles. Past that, the unit is built once more.
_TOLERANCE = 1.02


def uncrowded(
    planned: Callable[[frozenset[Function]], Planner], has_dsps: Callable[[Function], bool]
) -> Planner:
    """`planned(units)` gives those units a stage for the choice. One with DSPs is never built again."""
    plain = planned(frozenset())
    crowded = _crowded(plain.steps)
    if not crowded:
        return plain
    staged = planned(crowded)
    if cycles(staged.steps) <= _TOLERANCE * cycles(plain.steps):
        return staged
    return planned(frozenset(filter(has_dsps, crowded)))


def _crowded(steps: Steps) -> frozenset[Function]:
    users = Counter(
        (node.result.function, copy)
        for region in _regions(steps)
        for node, copy in region.table.binding.items()
        if isinstance(node.result, Apply)
    )
    return frozenset(function for (function, _), count in users.items() if count > MOST_USERS)


def _regions(steps: Steps) -> Iterator[Region]:
    for step in steps:
        match step:
            case Region():
                yield step
            case Branch():
                yield from _regions((*step.then, *step.otherwise))
            case Repeat():
                yield from _regions(step.body)
