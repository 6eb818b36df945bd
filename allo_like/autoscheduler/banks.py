"""The banks that the lanes of a tile need, and the interval that their ports then allow."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from allo_like.analysis.points import Column
from allo_like.autoscheduler.arrays import Dimension
from allo_like.autoscheduler.bodies import Reference
from allo_like.autoscheduler.tiles import Tiles
from allo_like.ir.linear import Linear


@dataclass(frozen=True)
class Reach:
    """What a reference touches along one dimension in one iteration."""

    dimension: Dimension
    #: From its first element to its last.
    span: Column
    #: The part of that which is due to constant offsets.
    spread: int
    elements: Column
    #: It moves by multiples of this; 0 if it stands still.
    step: Column
    #: With so many banks, no two lanes of one access meet.
    period: Column


@dataclass(frozen=True)
class Tap:
    """The hardware between a reference and its array."""

    reference: Reference
    reaches: tuple[Reach, ...]
    elements: Column
    #: Whether it writes, and its subscripts without the loops that the user has unrolled.
    address: Hashable

    @property
    def words(self) -> Column:
        """How many elements one lane can reach."""
        reached = [np.where(r.step, -(-r.dimension.extent // r.step.clip(1)), 1) for r in self.reaches]
        return np.asarray(np.prod(reached, axis=0))

    @property
    def address_bits(self) -> Column:
        return np.asarray(np.ceil(np.log2(self.words)))

    def crowd(self, banks: Sequence[Column]) -> Column:
        """The most accesses that meet at one bank."""
        box = each = np.ones_like(self.elements)
        for reach, count in zip(self.reaches, banks, strict=True):
            box = box * np.minimum(-(-reach.span // count), reach.elements)
            each = each * -(-(reach.span - reach.spread) // count)
        return np.asarray(np.min([box, self.elements, each * len(self.reference.offsets)], axis=0))


def tap_of(reference: Reference, dimensions: Sequence[Dimension], tiles: Tiles) -> Tap:
    reaches = tuple(_reach(reference, dim, dimension, tiles) for dim, dimension in enumerate(dimensions))
    lanes = tiles.lanes(*reference.symbols)
    box = np.prod([reach.elements for reach in reaches], axis=0)
    gone = tiles.stage.gone
    moving = tuple(Linear({a: n for a, n in s.terms.items() if a not in gone}) for s in reference.subscripts)
    return Tap(
        reference, reaches, np.minimum(box, lanes * len(reference.offsets)), (reference.writes, moving)
    )


def _reach(reference: Reference, dim: int, dimension: Dimension, tiles: Tiles) -> Reach:
    ones = tiles.lanes()
    span, period = ones + reference.spread(dim), ones
    step = ones * np.gcd.reduce([0, *reference.others(dim).values()])
    strides = reference.strides(dim)
    for symbol, stride in strides.items():
        lanes = tiles.lanes(symbol)
        span = span + stride * (lanes - 1)
        period = np.maximum(period, np.where(lanes > 1, stride * lanes, 1))
        moves = np.where(tiles.is_whole(symbol), 0, stride * lanes)
        step = np.gcd(step, stride if symbol in tiles.stage.adrift else moves)
    offsets = len({offset[dim] for offset in reference.offsets})
    elements = np.minimum(span, offsets * tiles.lanes(*strides))
    return Reach(dimension, span, reference.spread(dim), elements, step, period)


def crowd(taps: Sequence[Tap], banks: Sequence[Column]) -> Column:
    """The accesses of the busiest bank. Those that differ only in loops that are gone share an address."""
    crowds: dict[Hashable, Column] = {}
    for tap in taps:
        crowds[tap.address] = np.maximum(crowds.get(tap.address, 0), tap.crowd(banks))
    is_ram = np.any(
        [count < reach.dimension.extent for count, reach in zip(banks, taps[0].reaches, strict=True)], axis=0
    )
    total: Column = np.sum(list(crowds.values()), axis=0) * is_ram
    return total


def spread(taps: Sequence[Tap], interval: Column, ports: int) -> tuple[list[Column], Column]:
    """For the taps of one array: the banks of each dimension, and the cycles that an iteration needs.

    Each lane gets a bank. Where that leaves too many accesses for `interval` cycles, as in a stencil, one
    dimension after another gets a multiple of that.
    """
    dimensions = [reach.dimension for reach in taps[0].reaches]
    banks = [
        np.minimum(np.lcm.reduce([tap.reaches[dim].period for tap in taps]), dimension.extent)
        if dimension.fixed is None
        else np.full_like(interval, dimension.fixed)
        for dim, dimension in enumerate(dimensions)
    ]

    def cycles(counts: Sequence[Column]) -> Column:
        return -(-crowd(taps, counts) // ports)

    first = list(banks)
    for dim, dimension in enumerate(dimensions):
        span = np.max([tap.reaches[dim].span for tap in taps], axis=0)
        for sharing in (ports, 1) if dimension.fixed is None else ():
            wider = np.minimum(-(-span // (sharing * first[dim])) * first[dim], dimension.extent)
            banks[dim] = np.where(cycles(banks) > interval, wider, banks[dim])
    helps = cycles(banks) < cycles(first)
    banks = [np.where(helps, grown, count) for grown, count in zip(banks, first, strict=True)]
    return banks, cycles(banks)
