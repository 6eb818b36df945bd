"""Whether an array parameter is an input of its function, or only an output."""

from collections.abc import Sequence

import islpy as isl

from allo_like.analysis.model import Model
from allo_like.ir.stmt import Design, View
from allo_like.ir.symbols import Buffer


def needs_old_value(design: Design, param: Buffer) -> bool:
    """Whether the top function may read an element before writing it, or may leave one as it was."""
    return param not in design.top.results and bool(inputs_among(design, [param]))


def inputs_among(design: Design, params: Sequence[Buffer], effort: int = 0) -> list[Buffer]:
    """`needs_old_value` for several parameters, from one model.

    With an `effort`, one that takes ISL more operations than that counts as an input.
    """
    model = Model(design, design.top.body)

    def is_input(param: Buffer) -> bool:
        accesses = model.of_buffer(param)
        unwritten = model.elements(View.of(param))
        # One at a time: the complement of a union of many strided sets, as unrolled code has, is vast.
        for access in (access for access in accesses if access.writes and model.is_exact(access)):
            unwritten = unwritten.subtract(model.touched(access).range()).coalesce()
        return not unwritten.is_empty() or any(
            not access.writes and not model.exposed(access).is_empty() for access in accesses
        )

    def may_be_input(param: Buffer) -> bool:
        context = isl.DEFAULT_CONTEXT
        context.reset_operations()
        context.set_max_operations(effort)
        try:
            return is_input(param)
        except isl.Error:
            return True
        finally:
            context.set_max_operations(0)

    return list(filter(may_be_input if effort else is_input, params))
