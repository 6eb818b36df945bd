"""The cycles of a plan that never stalls, counted over the bounds of its loops."""

from __future__ import annotations

from collections.abc import Mapping

from allo_like.analysis.points import Points, named_values
from allo_like.ir.stmt import Block, Call, For
from hls_backends.rtl.planning.control import Branch, Repeat, Steps
from hls_backends.rtl.planning.frames import Await
from hls_backends.rtl.planning.regions import Region


class _DependsOnDataError(Exception):
    pass


def counted_cycles(body: Block, steps: Steps, of_callee: Mapping[str, float]) -> float | None:
    """Of the steps that were planned for `body`. None if data decides."""
    try:
        return _cycles(steps, Points(named=named_values(body)), of_callee)
    except _DependsOnDataError:
        return None


def _cycles(steps: Steps, points: Points, of_callee: Mapping[str, float]) -> float:
    if not points.exact:
        raise _DependsOnDataError
    total = 0.0
    for step in steps:
        match step:
            case Region():
                waits = (_iterations(step, points) - points.runs) * step.table.ii if step.loops else 0
                total += waits + points.runs * step.table.depth
            case Branch(condition=condition) if condition:
                arms = zip((step.then, step.otherwise), points.split(condition), strict=True)
                total += points.runs + sum(_cycles(arm, runs, of_callee) for arm, runs in arms)
            case Repeat(source=For() as loop, flag=None):
                total += _cycles(step.body, points.inside(loop), of_callee)
            case Call():
                total += points.runs * of_callee[step.callee]
            case Await():
                total += points.runs
            case _:
                raise _DependsOnDataError
    return total


def _iterations(region: Region, points: Points) -> float:
    """A flattened loop makes one pass even if it has no iteration."""
    if not region.table.problem.graph.counted:
        raise _DependsOnDataError
    idle = 0.0
    for loop in region.loops:
        assert isinstance(loop, For)
        idle += points.times(points.trips(loop)[0] == 0).runs
        points = points.inside(loop)
    if not points.exact:
        raise _DependsOnDataError
    return idle + points.runs
