"""Whether an array parameter is an input of its function, or only an output."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import islpy as isl

from allo_like.analysis.accesses import Access
from allo_like.analysis.effort import unless_too_hard
from allo_like.analysis.model import Model
from allo_like.ir.stmt import Design, If, Stmt, Store, View
from allo_like.ir.symbols import Buffer


def needs_old_value(design: Design, param: Buffer) -> bool:
    """Whether the top function may read an element before writing it, or may leave one as it was."""
    return param not in design.top.results and bool(inputs_among(design, [param]))


def inputs_among(design: Design, params: Sequence[Buffer], exact: bool = True) -> list[Buffer]:
    """`needs_old_value` for several parameters, from one model.

    Unless `exact`, one that is too hard for ISL counts as an input.
    """
    model = Model(design, design.top.body)

    def may_be_input(param: Buffer) -> bool:
        question = partial(is_input, model, param)
        return question() if exact else unless_too_hard(question, True)

    return list(filter(may_be_input, params))


def is_input(model: Model, array: Buffer) -> bool:
    """Whether the model's block may read an element that it has not written, or leave one as it was."""
    accesses = model.of_buffer(array)
    unwritten = model.elements(View.of(array))
    # One at a time: the complement of a union of many strided sets, as unrolled code has, is vast.
    for written in (
        found for access in accesses if access.writes for found in _surely_written(model, access)
    ):
        unwritten = unwritten.subtract(written).coalesce()
    return not unwritten.is_empty() or any(
        not access.writes and not model.exposed(access).is_empty() for access in accesses
    )


def _surely_written(model: Model, write: Access) -> Iterator[isl.Set]:
    """A condition does not count if the element is stored whichever way it goes."""

    def stores(stmt: Stmt) -> bool:
        if isinstance(stmt, If):
            return any(map(stores, stmt.then)) and any(map(stores, stmt.otherwise))
        return isinstance(stmt, Store) and stmt.buffer is write.buffer and stmt.index == write.index

    site = write.site
    branches = [stmt for stmt in site.path if isinstance(stmt, If)]
    kept = tuple(c for c, branch in zip(site.conditions, branches, strict=True) if not stores(branch))
    relation, exact = model.relation(replace(site, conditions=kept), View(write.buffer, write.index))
    if exact:
        yield relation.range()
