"""Copies an operand that a nest reads many times into the order in which its vectors read it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from allo_like.analysis.effects import Effects
from allo_like.ir.build import exact, loop_nest
from allo_like.ir.expr import Expr, Load, Var
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Declare, Design, For, Store
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import all_expressions, declared_in, symbols_in, transform_exprs
from allo_like.mlir.types import item_bytes
from hls_backends.cpu.work import typical_trips

#: A larger operand falls out of the second-level cache, where its rows are far apart.
_CACHED_BYTES = 512 * 1024
_LARGEST_COPY = 1 << 28
#: Uses of each element that pay for a copy.
_LEAST_USES = 16


def worth_copying(design: Design, nest: Sequence[For], across: For) -> dict[Load, int]:
    """The loads of the innermost loop that should read a copy, with the dimension that `across` walks."""
    if across.start.lo != 0 or across.start.hi != 0:
        return {}
    changing = Effects(design).writes(nest[:1]) | {*declared_in(nest[:1])}
    found: dict[Load, int] = {}
    for load in (
        e for e in all_expressions(nest[-1].body) if isinstance(e, Load) and e.buffer not in changing
    ):
        buffer = load.buffer
        dims = [dim for dim, subscript in enumerate(load.index) if across.var in symbols_in(subscript)]
        if (
            len(dims) != 1
            or load.index[dims[0]] != Var(across.var)
            or buffer.dynamic
            or len(buffer.shape) < 2
        ):
            continue
        size = buffer.size * item_bytes(buffer.dtype)
        helps = dims[0] < len(buffer.shape) - 1 or size > _CACHED_BYTES
        if (
            helps
            and size <= _LARGEST_COPY
            and math.prod(map(typical_trips, nest)) >= _LEAST_USES * buffer.size
        ):
            found[load] = dims[0]
    return found


def with_panels(across: For, loads: dict[Load, int], lanes: int) -> tuple[Block, For]:
    """The statements that make the copies, and the loop that reads them."""
    panels = {(load.buffer, dim): _panel(load.buffer, dim, lanes) for load, dim in loads.items()}

    def redirect(expr: Expr) -> Expr:
        if not isinstance(expr, Load) or expr not in loads:
            return expr
        dim, index = loads[expr], expr.index
        place = linear(index[dim])
        moved = ((place // lanes).expr(), *index[:dim], *index[dim + 1 :], (place % lanes).expr())
        return Load(panels[expr.buffer, dim], moved, span=expr.span)

    copies = tuple(stmt for (buffer, dim), panel in panels.items() for stmt in _copy(buffer, dim, panel))
    return copies, replace(across, body=transform_exprs(across.body, redirect))


def _panel(buffer: Buffer, dim: int, lanes: int) -> Buffer:
    shape = (-(-buffer.shape[dim] // lanes), *buffer.shape[:dim], *buffer.shape[dim + 1 :], lanes)
    return Buffer(f"{buffer.name}_panels", buffer.dtype, shape, buffer.span)


def _copy(buffer: Buffer, dim: int, panel: Buffer) -> Block:
    span, lanes = buffer.span, panel.shape[-1]

    def row(outer: tuple[Expr, ...]) -> Block:
        first, others = linear(outer[0]) * lanes, outer[1:]

        def move(lane: tuple[Expr, ...]) -> Block:
            index = (*others[:dim], (first + linear(lane[0])).expr(), *others[dim:])
            return (Store(panel, (*outer, *lane), Load(buffer, index), span=span),)

        return loop_nest(
            ["lane"], [exact(Op.MIN, lanes, (first * -1 + buffer.shape[dim]).expr())], move, span
        )

    names = [f"{panel.name}_i{number}" for number in range(len(buffer.shape))]
    return (Declare(panel, span=span), *loop_nest(names, panel.shape[:-1], row, span))
