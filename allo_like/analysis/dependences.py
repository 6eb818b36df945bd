"""Finds two iterations that share an element, which is the evidence behind every refusal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import islpy as isl

from allo_like.analysis.accesses import Access
from allo_like.analysis.model import Model, agree, element_text
from allo_like.errors import ScheduleError
from allo_like.ir.places import rivals
from allo_like.ir.scalars import Float
from allo_like.ir.stmt import For, Get, Put


@dataclass(frozen=True)
class Dependence:
    """`first` and then `second` touch one element, at each of the `pairs` of times."""

    model: Model
    first: Access
    second: Access
    pairs: isl.Map

    @property
    def proven(self) -> bool:
        return self.model.is_exact(self.first) and self.model.is_exact(self.second)

    def witness(self) -> str:
        model, width = self.model, self.model.width
        both = model.touched(self.first).reverse().range_product(model.touched(self.second).reverse())
        values, given = model.sample(both.intersect_range(self.pairs.wrap()).reverse().wrap().flatten())
        element = element_text(self.first, values[2 * width :])
        return (
            f"{model.describe(self.first, values)} {self._verb(self.first)} {element}, then "
            f"{model.describe(self.second, values[width:])} {self._verb(self.second)} it{given}"
        )

    def _verb(self, access: Access) -> str:
        verb = "read" if not access.writes or isinstance(access.stmt, Get) else "write"
        return f"{verb}s" if self.model.is_exact(access) else f"may {verb}"

    def refusal(self, cause: str, remedy: str) -> ScheduleError:
        if not self.proven:
            cause += " (as far as can be told: a subscript or a condition depends on data)"
        return ScheduleError(
            cause, (self.first.span, self.second.span), witness=self.witness(), remedy=remedy
        )


Wanted = Callable[[Access, Access], bool]


def _any_pair(first: Access, second: Access) -> bool:
    return True


def dependences(model: Model, among: isl.Map, wanted: Wanted = _any_pair) -> Iterator[Dependence]:
    """The dependences between the pairs of times `among`. The first of each pair is the earlier."""
    for accesses in model.by_buffer.values():
        if not any(access.writes for access in accesses):
            continue
        for first, near in zip(accesses, rivals([access.index for access in accesses]), strict=True):
            for second in map(accesses.__getitem__, near):
                if (first.writes or second.writes) and wanted(first, second):
                    shared = model.touched(first).apply_range(model.touched(second).reverse())
                    pairs = shared.intersect(among)
                    if not pairs.is_empty():
                        yield Dependence(model, first, second, pairs)


def across(model: Model, loop: For) -> isl.Map:
    """The pairs of times in different iterations of one run of `loop`."""
    position = 2 * len(model.bodies[loop].loops) - 1
    return model.pairs(f"{agree(range(position))} and s{position} < t{position}")


def carried(model: Model, loop: For, wanted: Wanted = _any_pair) -> Iterator[Dependence]:
    """The dependences between different iterations of one run of `loop`."""
    depth = len(model.bodies[loop].loops)

    def is_asked(first: Access, second: Access) -> bool:
        # Each iteration has its own copy of a local that the loop declares.
        return loop in first.site.loops and first.private < depth and wanted(first, second)

    return dependences(model, across(model, loop), is_asked)


def is_handover(first: Access, second: Access) -> bool:
    """Whether the two are the ends of a FIFO, which keeps its own order."""
    ends = [
        access.stmt for access in (first, second) if access.buffer is getattr(access.stmt, "stream", None)
    ]
    return {type(stmt) for stmt in ends} == {Put, Get}


def require_commuting(
    model: Model, reordered: isl.Map, cause: str, remedy: str, wanted: Wanted = _any_pair
) -> bool:
    """Refuses unless each reordered pair of times may run in either order.

    Returns whether a float sum gets reordered, as `reduction` loops permit.
    """
    reassociates = False
    for dependence in dependences(model, reordered, wanted):
        first, second = dependence.first, dependence.second
        if first.update is None or first.update is not second.update:
            raise dependence.refusal(cause, remedy)
        if isinstance(first.buffer.dtype, Float):
            shared = [a for a, b in zip(first.site.loops, second.site.loops, strict=False) if a is b]
            plain = [
                2 * d + 1 for d, loop in enumerate(shared) if not (isinstance(loop, For) and loop.reduction)
            ]
            forbidden = dependence.pairs
            if len(plain) < len(shared):
                forbidden = forbidden.subtract(model.pairs(agree(plain)))
            if not forbidden.is_empty():
                raise Dependence(model, first, second, forbidden).refusal(
                    f"{cause.partition(':')[0]}: a float sum would round differently",
                    "write the loops of the sum with `allo.reduction` to permit that",
                )
            reassociates = True
    return reassociates
