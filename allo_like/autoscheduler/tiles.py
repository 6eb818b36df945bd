"""The unroll factors that are worth pricing, as a table with a row for each choice."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from allo_like.analysis.points import Column
from allo_like.autoscheduler.stages import Stage
from allo_like.ir.expr import Var
from allo_like.ir.symbols import Symbol

_MOST_ROWS = 12_000
#: A factor that suits only another loop has to keep this part of its lanes busy.
_LEAST_BUSY = 0.8
#: For a loop whose length varies.
_ROUND_FACTORS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)


@dataclass(frozen=True)
class Tiles:
    stage: Stage
    #: A column for each loop of the band.
    factors: Column

    def __len__(self) -> int:
        return len(self.factors)

    def lanes(self, *symbols: Symbol) -> Column:
        """The copies that unrolling makes along these loops."""
        total = np.ones(len(self), int)
        columns = {loop.var: column for loop, column in zip(self.stage.band, self.factors.T, strict=True)}
        for symbol in symbols:
            total = total * columns.get(symbol, self.stage.unrolled.get(symbol, 1))
        return total

    def is_whole(self, symbol: Symbol) -> Column:
        """Whether no loop is left of this one."""
        for loop, (length, is_constant) in zip(self.stage.band, self.stage.lengths, strict=True):
            if loop.var is symbol:
                return (self.lanes(symbol) >= length) & is_constant
        return np.full(len(self), Var(symbol) in self.stage.gone)


def tight_factors(length: int) -> set[int]:
    """The least factor for each number of tiles."""
    root = math.isqrt(length) + 1
    return {*range(1, root), *(-(-length // tiles) for tiles in range(1, root + 1))}


def tilings(stage: Stage, most_lanes: int, others: Collection[int]) -> Column:
    """The first row is all ones. `others` are factors that other stages may want to agree on."""
    factors, busy = np.ones((1, 0), int), np.ones(1)
    for loop, (length, is_constant) in zip(stage.band, stage.lengths, strict=True):
        if loop.var in stage.rigid or not (stage.can_reorder or loop is stage.band[-1]):
            listed = {1}
        elif is_constant:
            fair = (n for n in others if n <= length and length >= _LEAST_BUSY * n * -(-length // n))
            listed = {*tight_factors(length), *fair}
        else:
            listed = {n for n in _ROUND_FACTORS if n <= length}
        choices = np.array(sorted(n for n in listed if n <= most_lanes))
        rows, columns = np.nonzero(np.outer(factors.prod(axis=1), choices) <= most_lanes)
        factors = np.column_stack([factors[rows], choices[columns]])
        busy = busy[rows] * (length / (choices * -(-length // choices)))[columns]
        # Among equals, fewer split loops make less control and fewer banks.
        kept = best_of_each_size(factors.prod(axis=1), 0.002 * (factors > 1).sum(axis=1) - busy, _MOST_ROWS)
        factors, busy = factors[kept], busy[kept]
    return factors


def best_of_each_size(sizes: Column, scores: Column, count: int) -> Column:
    """At most `count` rows, in order: the lowest scores among those of about the same size."""
    classes = np.rint(6 * np.log2(np.maximum(sizes, 1)))
    order = np.lexsort((scores, classes))
    ranks = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    best: Column = np.sort(order[np.argsort(ranks, kind="stable")[:count]])
    return best
