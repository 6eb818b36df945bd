"""Decides which subscripts stay inside their arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from allo_like.analysis.accesses import Access, Collector
from allo_like.analysis.effort import unless_too_hard
from allo_like.errors import KernelError
from allo_like.ir.stmt import Design, View

if TYPE_CHECKING:
    import islpy as isl

    from allo_like.analysis.model import Model


def doubtful_dims(access: Access) -> list[int]:
    """The dimensions whose subscripts are not inside by their ranges alone."""
    dynamic = dict(access.buffer.dynamic)
    return [
        dim
        for dim, (subscript, extent) in enumerate(zip(access.index, access.buffer.shape, strict=True))
        if subscript is not None and (subscript.lo < 0 or subscript.hi >= extent or dim in dynamic)
    ]


def strays(model: Model, access: Access) -> Iterator[tuple[int, isl.Map, bool]]:
    """`(dim, time to element, exact)` for each dimension where the access may leave its array."""
    for dim in doubtful_dims(access):
        alone = tuple(subscript if d == dim else None for d, subscript in enumerate(access.index))
        touched, exact = model.relation(access.site, View(access.buffer, alone))
        outside = touched.subtract_range(model.elements(View.of(access.buffer)))
        if not outside.is_empty():
            yield dim, outside, exact and touched.params().is_subset(outside.params())


def check_bounds(design: Design) -> None:
    """Refuses an access that leaves its array whatever the arguments are."""
    if not any(map(doubtful_dims, Collector(design, design.top.body, through_calls=True).accesses)):
        return
    # Most kernels never get here, and so never load ISL.
    from allo_like.analysis.model import Model

    model = Model(design, design.top.body)
    for access in filter(doubtful_dims, model.accesses):
        # What is not decided here keeps its check at run time.
        unless_too_hard(partial(_check_access, model, access), None)


def _check_access(model: Model, access: Access) -> None:
    from allo_like.analysis.model import element_text

    for _, outside, certain in strays(model, access):
        if certain:
            wrong = model.relation(access.site, View(access.buffer, access.index))[0]
            values, given = model.sample(wrong.intersect_domain(outside.domain()).wrap().flatten())
            element = element_text(replace(access, private=0), values[model.width :])
            shape = ", ".join(map(str, access.buffer.shape))
            raise KernelError(
                f"this access is out of bounds: {access.buffer.name} has the shape [{shape}]",
                access.span,
                witness=f"{model.describe(access, values)} touches {element}{given}",
                remedy="narrow the loop, guard the access, or enlarge the array",
            )
