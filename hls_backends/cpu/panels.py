"""Copies an operand that a nest reads many times into the order in which its vectors read it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from allo_like.analysis.effects import Effects, surely_inside
from allo_like.ir.build import exact, loop_nest
from allo_like.ir.expr import Expr, Load, Var
from allo_like.ir.linear import Linear, linear, step_along
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Declare, Design, For, Store, View
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.visit import all_expressions, declared_in, symbols_in, transform_exprs
from allo_like.mlir.types import bytes_of, item_bytes
from hls_backends.cpu.work import usual_trips

#: A larger operand falls out of the second-level cache, where its rows are far apart.
_CACHED_BYTES = 512 * 1024
_LARGEST_COPY = 1 << 28
#: Uses of each element that pay for a copy: of rows that are far apart, and of columns.
_LEAST_USES, _LEAST_STRIDED_USES = 16, 3


@dataclass(frozen=True)
class Slice:
    """What one run of a loop reads of an array."""

    loop: For
    #: It fixes the subscripts that only loops further out move.
    view: View
    #: The dimension along which the lanes go, and their part of it.
    dim: int
    first: Linear
    length: int

    @property
    def others(self) -> list[int]:
        return [dim for dim in self.view.kept if dim != self.dim]

    @property
    def rows(self) -> list[int]:
        return [self.view.buffer.shape[dim] for dim in self.others]


def worth_copying(design: Design, nest: Sequence[For], across: For) -> dict[Load, Slice]:
    """The loads of the innermost loop that should read a copy, when `across` becomes lanes."""
    if across.start.lo != 0 or across.start.hi != 0:
        return {}
    changing = Effects(design).writes(nest[:1]) | {*declared_in(nest[:1])}
    found: dict[Load, Slice] = {}
    for load in (e for e in all_expressions(nest[-1].body) if isinstance(e, Load)):
        buffer, used = load.buffer, symbols_in(load)
        if buffer in changing or buffer.dynamic or len(buffer.shape) < 2:
            continue
        # A small copy stays in the cache, so it waits for the first loop that comes back to its elements.
        depth = next(n for n, loop in enumerate(nest) if loop is across or loop.var not in used)
        if part := _slice(load, nest, depth, across) or _slice(load, nest, 0, across):
            size = part.length * math.prod(part.rows)
            uses = math.prod(map(usual_trips, nest[nest.index(part.loop) :])) / size
            is_column = part.dim < len(buffer.shape) - 1
            helps = is_column or bytes_of(buffer) > _CACHED_BYTES
            pays = uses >= (_LEAST_STRIDED_USES if is_column else _LEAST_USES)
            if helps and pays and size * item_bytes(buffer.dtype) <= _LARGEST_COPY:
                found[load] = part
    return found


def _slice(load: Load, nest: Sequence[For], depth: int, across: For) -> Slice | None:
    outside, lane = {loop.var for loop in nest[:depth]}, Var(across.var)
    dims = [dim for dim, subscript in enumerate(load.index) if across.var in symbols_in(subscript)]
    if len(dims) != 1 or step_along(load.index[dims[0]], across.var) != 1:
        return None
    first = linear(load.index[dims[0]]) - linear(lane)
    index = tuple(e if outside.issuperset(symbols_in(e)) else None for e in load.index)
    if (
        first.lo < 0
        or not outside.issuperset(symbols_in(*first.terms))
        or not surely_inside(load.buffer, index)
    ):
        return None
    length = min(lane.hi + 1, load.buffer.shape[dims[0]])
    return Slice(nest[depth], View(load.buffer, index), dims[0], first, length)


def with_panels(across: For, slices: Mapping[Load, Slice], lanes: int) -> tuple[dict[Symbol, Block], For]:
    """The statements that make the copies, by the loop that they go before, and the loop that reads them."""
    panels = {part: _panel(part, lanes) for part in slices.values()}
    place = linear(Var(across.var))

    def redirect(expr: Expr) -> Expr:
        if not isinstance(expr, Load) or expr not in slices:
            return expr
        others = (expr.index[dim] for dim in slices[expr].others)
        index = ((place // lanes).expr(), *others, (place % lanes).expr())
        return Load(panels[slices[expr]], index, span=expr.span)

    copies: dict[Symbol, Block] = defaultdict(tuple)
    for part, panel in panels.items():
        copies[part.loop.var] += _copy(part, panel)
    return copies, replace(across, body=transform_exprs(across.body, redirect))


def _panel(part: Slice, lanes: int) -> Buffer:
    buffer = part.view.buffer
    shape = (-(-part.length // lanes), *part.rows, lanes)
    return Buffer(f"{buffer.name}_panels", buffer.dtype, shape, buffer.span)


def _copy(part: Slice, panel: Buffer) -> Block:
    buffer, span, lanes = part.view.buffer, panel.span, panel.shape[-1]

    def row(outer: tuple[Expr, ...]) -> Block:
        first, subscripts = (
            part.first + linear(outer[0]) * lanes,
            dict(zip(part.others, outer[1:], strict=True)),
        )

        def move(lane: tuple[Expr, ...]) -> Block:
            place = subscripts | {part.dim: (first + linear(lane[0])).expr()}
            index = part.view.element(tuple(place[dim] for dim in part.view.kept))
            return (Store(panel, (*outer, *lane), Load(buffer, index), span=span),)

        left = (first * -1 + buffer.shape[part.dim]).expr()
        return loop_nest(["lane"], [exact(Op.MIN, lanes, left)], move, span)

    names = [f"{panel.name}_i{number}" for number in range(len(panel.shape) - 1)]
    return (Declare(panel, span=span), *loop_nest(names, panel.shape[:-1], row, span))
