"""The loops of a folded stage, and in which iteration each thing happens."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from allo_like.ir.build import is_op
from allo_like.ir.expr import Expr, Var
from allo_like.ir.linear import Linear, linear, quotient_parts
from allo_like.ir.ops import Op
from allo_like.ir.substitute import Substitution
from allo_like.ir.symbols import Symbol
from allo_like.networks.pipeline.folding import Folding
from allo_like.networks.stages import counter, extent_of

Integers = NDArray[np.int64]
#: The values of some loops, each along an axis of its own.
Grid = Mapping[Symbol, Integers]


def grid_of(loops: Sequence[Symbol]) -> Grid:
    return dict(zip(loops, np.indices(list(map(extent_of, loops)), np.int64, sparse=True), strict=True))


def bounds(form: Linear, grid: Grid) -> tuple[Integers, Integers]:
    """The least and the greatest value at each point of the grid, whatever the other variables are."""
    least = greatest = np.asarray(form.constant, np.int64)
    for atom, coefficient in form.terms.items():
        lo, hi = _atom_bounds(atom, grid)[:: 1 if coefficient > 0 else -1]
        least, greatest = least + lo * coefficient, greatest + hi * coefficient
    return least, greatest


def _atom_bounds(atom: Expr, grid: Grid) -> tuple[Integers, Integers]:
    if isinstance(atom, Var) and atom.symbol in grid:
        return grid[atom.symbol], grid[atom.symbol]
    if parts := quotient_parts(atom):
        (lo, hi), divisor = bounds(parts[0], grid), parts[1]
        if is_op(atom, Op.FLOORDIV):
            return lo // divisor, hi // divisor
        wraps = lo // divisor < hi // divisor
        return np.where(wraps, 0, lo % divisor), np.where(wraps, divisor - 1, hi % divisor)
    # Data may be anything. No array is longer than this, and sums of it do not overflow.
    return np.asarray(max(atom.lo, -(2**31))), np.asarray(min(atom.hi, 2**31))


@dataclass(frozen=True)
class Nest:
    """One pipelined nest. Its loops are `outer`, those of the fold, and those of the sums that take turns."""

    outer: tuple[Symbol, ...]
    fold: tuple[Symbol, ...]
    turns: tuple[Symbol, ...]
    #: For each result of an iteration and each of its terms, the stage's variables in terms of the loops.
    lanes: tuple[tuple[Substitution, ...], ...]
    #: The iterations of each loop, and last of one more inside them all. Those beyond its extent are idle.
    trips: tuple[int, ...]

    @property
    def loops(self) -> tuple[Symbol, ...]:
        return (*self.outer, *self.fold, *self.turns)

    @property
    def iterations(self) -> int:
        return math.prod(self.trips)

    def stride(self, var: Symbol) -> int:
        return math.prod(self.trips[self.loops.index(var) + 1 :])

    def times(self, loops: Sequence[Symbol]) -> Integers:
        """The first iteration of each point of these loops, in order."""
        return np.ravel(
            sum((values * self.stride(var) for var, values in grid_of(loops).items()), np.int64(0))
        )

    @property
    def result_times(self) -> Integers:
        last = sum((extent_of(var) - 1) * self.stride(var) for var in self.fold)
        return self.times((*self.outer, *self.turns)) + last


def nest_of(folding: Folding, least: int, most: int) -> Nest:
    """With idle iterations if it needs `least` to take in its operands: evenly spread, and up to `most`."""
    stage, span = folding.stage, folding.stage.span
    forms: dict[Symbol, Linear] = {}

    def loop(var: Symbol, suffix: str, extent: int, step: int) -> list[Symbol]:
        new = counter(var.name + suffix, extent, span)
        forms[var] = forms.get(var, Linear({})) + linear(Var(new)) * step
        return [new] if extent > 1 else []

    def steps(var: Symbol) -> tuple[int, int]:
        return folding.steps(var), folding.lanes.get(var, 1)

    outer: list[Symbol] = []
    turns: list[Symbol] = []
    left = folding.turns
    for var in reversed(stage.space):
        count, step = steps(var)
        inside = min(left, count)
        left //= inside
        turns[:0] = loop(var, "_turn", inside, step)
        outer[:0] = loop(var, "", count // inside, step * inside)
    fold = [new for var in stage.inner for new in loop(var, "", *steps(var))]

    def offsets(variables: Sequence[Symbol]) -> list[dict[Symbol, Expr]]:
        points = itertools.product(*(range(folding.lanes.get(var, 1)) for var in variables))
        return [{v: (forms[v] + n).expr() for v, n in zip(variables, point, strict=True)} for point in points]

    lanes = tuple(
        tuple(Substitution(result | term) for term in offsets(stage.inner)) for result in offsets(stage.space)
    )
    extents = (*map(extent_of, (*outer, *fold, *turns)), 1)
    return Nest(tuple(outer), tuple(fold), tuple(turns), lanes, _padded(extents, least, most))


def _padded(extents: tuple[int, ...], least: int, most: int) -> tuple[int, ...]:
    total = math.prod(extents)
    if total >= least:
        return extents
    # The outermost loop would leave all the waiting to the end.
    depths = range(len(extents) - 1, min(0, len(extents) - 2), -1)
    choices = [(*extents[:d], -(-extents[d] * least // total), *extents[d + 1 :]) for d in depths]
    return min(choices, key=lambda trips: max(math.prod(trips), most))
