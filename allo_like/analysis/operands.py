"""Whether an array parameter is an input of its function, or only an output."""

from collections.abc import Sequence

from allo_like.analysis.model import Model
from allo_like.ir.stmt import Design, View
from allo_like.ir.symbols import Buffer


def needs_old_value(design: Design, param: Buffer) -> bool:
    """Whether the top function may read an element before writing it, or may leave one as it was."""
    return param not in design.top.results and bool(inputs_among(design, [param]))


def inputs_among(design: Design, params: Sequence[Buffer]) -> list[Buffer]:
    """`needs_old_value` for several parameters, from one model."""
    model = Model(design, design.top.body)

    def is_input(param: Buffer) -> bool:
        accesses = model.of_buffer(param)
        sure = [access for access in accesses if access.writes and model.is_exact(access)]
        covered = model.elements(View.of(param)).is_subset(model.union(sure, param).range())
        return not covered or any(not a.writes and not model.exposed(a).is_empty() for a in accesses)

    return list(filter(is_input, params))
