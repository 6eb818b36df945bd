"""Prices every plan of a stage at once, without applying any. A plan is a row of the table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from allo_like.analysis.points import Column, typical_trips
from allo_like.autoscheduler.arrays import Arrays, Dimension
from allo_like.autoscheduler.banks import Tap, crowd, spread, tap_of
from allo_like.autoscheduler.bodies import Operator, Reference, Sum
from allo_like.autoscheduler.rhythm import Order, orders, rhythm
from allo_like.autoscheduler.stages import Recurrence, Stage
from allo_like.autoscheduler.tiles import Tiles, tilings
from allo_like.hardware.devices import Area
from allo_like.hardware.fused import fused_sum_cost
from allo_like.hardware.memories import ram_area, rom_area
from allo_like.hardware.operators import Costs
from allo_like.ir.expr import Expr
from allo_like.ir.ops import Op
from allo_like.ir.scalars import Float
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.ir.visit import symbols_in

#: Slower pipelines, for budgets that do not buy each operation a unit.
_INTERVALS = (2, 3, 4, 6, 8, 12, 16, 32, 64)
#: The interval of statements that run once, at which all their operations take turns at one unit.
_ONCE = 1 << 10
#: Of one tile.
_MOST_LANES = 1 << 13
#: Wider fused sums would save few LUTs, and take far longer to compile and to synthesise.
_WIDEST_SUM = 64
#: LUTs for a pipeline's control, for each of its loops, and for each bit of its counters and addresses.
_CONTROL, _LOOP, _COUNTER_BIT, _ADDRESS_BIT = 30, 5, 2.0, 2.0
#: For each bit of a sum: of the multiplexer for its first value, and of its wait for its terms.
_FIRST_BIT, _WAITING_BIT = 1.5, 2.0
#: Beyond a few terms, Yosys adds with rows of full adders. They take so much more for each bit of a term.
_FEW_TERMS, _TREE_BIT = 3, 0.3
#: In a deeper pipeline, counters and addresses also wait in shift registers.
_SHALLOW, _DEEP = 6, 1.5


@dataclass(frozen=True)
class Use:
    """A stage's operations on one kind of unit. Stages share those of the same `size`."""

    kind: str
    size: Column
    operations: Column
    #: Of one unit.
    dsp: Column
    lut: Column
    operand_bits: Column
    #: Units that get the same operand need only one multiplexer for it, if all users have one `pattern`.
    distinct_bits: Column
    pattern: Column
    is_sized: bool = False


@dataclass(frozen=True)
class Plan:
    """One row, as `application` needs it."""

    factors: tuple[int, ...]
    order: Order
    interval: int
    partials: int
    fused: bool
    shares_multipliers: bool


class Plans:
    def __init__(
        self, stage: Stage, arrays: Arrays, costs: Costs, factors: Column, asked: Column, shares: bool
    ) -> None:
        """`asked` is the interval to ask for. With `shares`, integer multipliers are units too."""
        self.stage, self.tiles, self.asked, self._costs = stage, Tiles(stage, factors), asked, costs
        self.shares = (shares | (asked > 1)) & (np.arange(len(asked)) > 0)
        self.shares[0] = any(loop.pipeline and loop.pipeline.share for loop in stage.loops)
        #: What no other stage can use.
        self.dsp, self.lut, self.bram = (np.zeros(len(factors)) for _ in range(3))
        self.uses: dict[str, Use] = {}
        self.multipliers = np.zeros(len(factors), int)
        self.wants: dict[Dimension, Column] = {}
        #: Whether it may read a bank of the array through both ports.
        self.crowded: dict[Buffer, Column] = {}
        #: For each array.
        self.taps: list[list[Tap]] = []
        self.orders = orders(stage)
        self.is_valid = self._keeps_order()
        self.fused = self._can_fuse()
        self._address_bits = np.zeros(len(factors))
        self._depth = np.full(len(factors), stage.body.depth + 2)
        waits = {recurrence: self._wait(recurrence) for recurrence in stage.recurrences}
        for operator in stage.body.operators:
            self._operator(operator, np.ones(len(factors), bool))
        for total in stage.body.sums:
            self._sum(total)
        interval = self._connect(arrays)
        # Lanes that mostly wait for ports are never the way.
        self.is_valid &= interval <= 2
        self._choose_order(interval, waits)
        self.lut += stage.repeats * self._control()

    def _control(self) -> Column:
        """The LUTs of the counters, the addresses and what steers them."""
        stage = self.stage
        outer = sum(np.log2(typical_trips(loop) + 1) for loop in stage.loops[: stage.start])
        lengths = np.array([length for length, _ in stage.lengths], int)
        bits = np.ceil(np.log2(-(-lengths // self.tiles.factors)))
        loops = stage.start + (bits > 0).sum(axis=1)
        stepping = (
            _LOOP * loops + _COUNTER_BIT * (outer + bits.sum(axis=1)) + _ADDRESS_BIT * self._address_bits
        )
        waiting = (self._depth > _SHALLOW) * (_DEEP * stepping + self._depth)
        return np.asarray(self._costs.control_scale * (_CONTROL + stepping) + waiting)

    @property
    def fan_out(self) -> Column:
        """The most lanes that one element of an array goes to."""
        lanes = self.tiles.factors.prod(axis=1)
        band = {loop.var for loop in self.stage.band}
        reads = (tap for taps in self.taps for tap in taps if not tap.reference.writes)
        shared = (lanes // self.tiles.lanes(*band.intersection(tap.reference.symbols)) for tap in reads)
        return np.asarray(np.max([self.tiles.lanes(), *shared], axis=0))

    def __len__(self) -> int:
        return len(self.asked)

    def __getitem__(self, row: int) -> Plan:
        return Plan(
            tuple(map(int, self.tiles.factors[row])),
            self.orders[self.order[row]],
            int(self.asked[row]),
            int(self.partials[row]),
            bool(self.fused[row]),
            bool(self.shares[row] and "multiplier" in self.uses),
        )

    def _keeps_order(self) -> Column:
        """Lanes run inside all loops over tiles, which reorders two carriers unless the inner one is gone."""
        tiles, band = self.tiles, [loop.var for loop in self.stage.band]
        valid = np.ones(len(tiles), bool)
        for recurrence in self.stage.recurrences if self.stage.is_open else ():
            carriers = [var for var in band if var in recurrence.carriers]
            for position, outer in enumerate(carriers):
                for inner in carriers[position + 1 :]:
                    if not {outer, inner} <= recurrence.commuting:
                        valid &= (tiles.lanes(outer) == 1) | tiles.is_whole(inner)
        # With no loop left there would be no pipeline.
        is_gone = np.all([tiles.is_whole(var) for var in band], axis=0) & (tiles.lanes(*band) > 1)
        return np.asarray(valid & ~is_gone)

    def _can_fuse(self) -> Column:
        """Whether the unrolled carriers can become one loop that holds nothing but its sums."""
        stage, tiles = self.stage, self.tiles
        sums = [recurrence for recurrence in stage.recurrences if recurrence.sum]
        if not stage.is_open or len({recurrence.carriers for recurrence in sums}) != 1:
            return np.zeros(len(tiles), bool)
        allowed = {loop.var for loop in stage.band[stage.perfect_from :]}
        allowed = allowed.intersection(*(recurrence.commuting for recurrence in sums))
        lanes = tiles.lanes(*sums[0].carriers)
        stay_apart = tiles.lanes(*sums[0].carriers - allowed)
        return np.asarray((lanes > 1) & (lanes <= _WIDEST_SUM) & (stay_apart == 1))

    def _wait(self, recurrence: Recurrence) -> Column:
        lanes = self.tiles.lanes(*recurrence.carriers)
        self.lut += self._accumulators(recurrence) * recurrence.buffer.dtype.bits * self._costs.control_scale
        if recurrence.balanced and not recurrence.sum:
            self._depth += np.log2(lanes) * recurrence.cycles
            # The adders of a tree are only as wide as its terms.
            others = self.tiles.lanes(*(x.var for x in self.stage.band if x.var not in recurrence.carriers))
            self.lut -= others * (lanes - 1) * max(recurrence.buffer.dtype.bits - recurrence.term_bits - 3, 0)
            terms = others * np.maximum(lanes - _FEW_TERMS, 0)
            self.lut += terms * recurrence.term_bits * _TREE_BIT * self._costs.lut_scale**1.5
            return np.full(len(lanes), recurrence.cycles)
        chain = recurrence.cycles * lanes
        if not recurrence.sum:
            self._depth += chain - recurrence.cycles
            return chain
        dot, _, accumulate = self._fused_units(recurrence.sum, lanes, 2, scaled=False)
        self._depth += np.where(
            self.fused, dot[2] + accumulate[2] - self.stage.body.depth, chain - recurrence.cycles
        )
        rest = max(recurrence.cycles - recurrence.sum.cycles, 0)
        return np.where(self.fused, accumulate[2] * len(recurrence.sum.groups) + rest, chain)

    def _accumulators(self, recurrence: Recurrence) -> Column:
        """Each needs a multiplexer for its first value, and waits in a shift register for its terms."""
        others = [loop.var for loop in self.stage.band if loop.var not in recurrence.carriers]
        return self.tiles.lanes(*others) * (_WAITING_BIT if recurrence.cycles >= 1 else _FIRST_BIT)

    def _fused_units(self, total: Sum, lanes: Column, factors: int, scaled: bool) -> Column:
        """By unit (dot, scale, accumulate) and figure (DSP, LUT, latency), a column."""
        sizes, rows = np.unique(np.clip(lanes, 2, 4 * _WIDEST_SUM), return_inverse=True)
        table = np.array([_fused_figures(total.dtype, int(n), self._costs, factors, scaled) for n in sizes])
        return np.moveaxis(table[rows], 0, -1)

    def _sum(self, total: Sum) -> None:
        tiles, bits = self.tiles, total.dtype.bits
        recurrence = next((r for r in self.stage.recurrences if r.sum is total), None)
        fused = self.fused & (recurrence is not None)
        for operators, when in ((total.plain, ~fused), (total.fused, fused)):
            for operator in operators:
                self._operator(operator, when)
        if recurrence is None or not fused.any():
            return
        apart = {loop.var for loop in total.loops} - recurrence.carriers
        copies = tiles.lanes(*apart) * fused
        for (scale, factors), terms in total.groups.items():
            lanes = tiles.lanes(*recurrence.carriers) * len(terms)
            dot, scaling, accumulate = self._fused_units(total, lanes, factors, scale is not None)
            distinct = [self._copies_of(factor, apart) for factor in terms[0].factors]
            pattern = sum(np.where(n == copies, 0, n) << 16 * place for place, n in enumerate(distinct))
            use = self._use(f"{total.dtype} dot of {factors}", copies, *dot[:2], lanes * factors * bits)
            own = lanes * bits * np.sum(distinct, axis=0) / copies.clip(1)
            self._add(replace(use, size=lanes, is_sized=True, distinct_bits=own, pattern=np.asarray(pattern)))
            self.multipliers += copies * lanes * (factors == 2)
            width = np.ceil(np.log2(lanes))
            for name, unit in [("accumulate", accumulate), *[("scale", scaling)] * (scale is not None)]:
                use = self._use(f"{total.dtype} {name}", copies, *unit[:2], 2.7 * bits)
                self._add(replace(use, size=width, is_sized=True))

    def _copies_of(self, value: Expr, among: Collection[object]) -> Column:
        return self.tiles.lanes(*(symbol for symbol in symbols_in(value) if symbol in among))

    def _operator(self, operator: Operator, when: Column) -> None:
        cost, copies = operator.cost, self.tiles.lanes(*operator.moves_with) * when
        self.multipliers += copies * cost.multiplies
        if cost.unit:
            self._add(self._use(cost.unit, copies, cost.area.dsp, cost.area.lut, cost.operand_bits))
            return
        self.lut += copies * cost.area.lut
        pooled = self.shares & bool(cost.operand_bits)
        self.dsp += copies * cost.area.dsp * ~pooled
        if pooled.any() and cost.area.dsp:
            bits = cost.operand_bits / cost.area.dsp
            self._add(self._use("multiplier", copies * cost.area.dsp * pooled, 1, 0, bits))

    def _use(self, kind: str, operations: Column, *figures: Column | float) -> Use:
        ones = self.tiles.lanes()
        dsp, lut, bits = (ones * figure for figure in figures)
        return Use(kind, ones, operations, dsp, lut, bits, bits, ones)

    def _add(self, use: Use) -> None:
        key = use.kind
        while (known := self.uses.get(key)) and (known.size != use.size).any():
            key += "'"
        self.uses[key] = replace(known, operations=known.operations + use.operations) if known else use

    def _connect(self, arrays: Arrays) -> Column:
        """Finds the taps and their banks, and returns the interval that the ports allow."""
        groups: dict[Buffer, list[Reference]] = defaultdict(list)
        for reference in self.stage.body.references:
            groups[reference.buffer].append(reference)
        interval = self.asked
        for buffer, references in groups.items():
            dimensions = arrays.dimensions(buffer)
            taps = [tap_of(reference, dimensions, self.tiles) for reference in references]
            self._address_bits += sum({tap.reference.subscripts: tap.address_bits for tap in taps}.values())
            if buffer.lifetime is Lifetime.CONSTANT:
                self._look_up(taps)
                continue
            self.taps.append(taps)
            ports = min(array.ports for array in arrays.behind(buffer))
            # The nest as it is written makes do with the ports that it has.
            banks, cycles = spread(taps, np.where(np.arange(len(self)) > 0, self.asked, _ONCE), ports)
            if reads := [tap for tap in taps if not tap.reference.writes]:
                self.crowded[buffer] = crowd(reads, banks) > 1
            self._depth += np.log2(np.maximum(cycles, 1))
            interval = np.maximum(interval, cycles)
            for dimension, count in zip(dimensions, banks, strict=True):
                if dimension.fixed is None and (count > 1).any():
                    self.wants[dimension] = np.lcm(self.wants.get(dimension, 1), count)
        return interval

    def _look_up(self, taps: Sequence[Tap]) -> None:
        """Each lane has a ROM of its own, with the words that it can reach."""
        for tap in taps:
            lut, bram = rom_area(tap.words, tap.reference.buffer.dtype.bits, self._costs.fabric)
            self.lut += tap.elements * lut
            self.bram += tap.elements * bram

    def _choose_order(self, interval: Column, waits: dict[Recurrence, Column]) -> None:
        """Each row takes its fastest order. Of two that are level, it takes the one with more to spare."""
        stage, tiles, rows = self.stage, self.tiles, np.arange(len(self))
        counts = np.maximum(-(-stage.shape[0][None] // tiles.factors[:, None]), 1)
        found = [rhythm(stage, order, counts, interval, waits, self._depth) for order in self.orders]
        held = np.array([self._held(order, counts.max(axis=1)) for order in self.orders])
        scores = np.array([r.cycles * (1 + 0.004 / r.slack.clip(1, 4)) for r in found])
        scores *= 1 + 1e-5 * np.log1p(held[:, 0] + 100 * held[:, 1])
        if self.orders[-1].partials:
            carriers = stage.recurrences[0].carriers
            scores[-1, tiles.lanes(*(x.var for x in stage.band if x.var not in carriers)) > 1] = np.inf
        self.order = np.where(rows > 0, scores.argmin(axis=0), 0)

        def chosen(columns: Sequence[Column]) -> Column:
            return np.array(columns)[self.order, rows]

        self.cycles, self.partials = chosen([r.cycles for r in found]), chosen([r.partials for r in found])
        # Lanes are not counted on to share units just because a recurrence is expected to slow them.
        sharing = np.where(tiles.factors.prod(axis=1) > 1, interval, chosen([r.interval for r in found]))
        self.interval = sharing if stage.repeats else tiles.lanes() * _ONCE
        self.longest_interval = chosen([r.longest_interval for r in found])
        self.lut += chosen(list(held[:, 0]))
        self.bram += chosen(list(held[:, 1]))
        for recurrence in stage.recurrences if self.orders[-1].partials else ():
            assert recurrence.sum
            joining = self._costs.float_unit(Op.ADD, recurrence.sum.dtype)
            self._operator(Operator(joining, frozenset()), (self.partials > 0) & self.fused)
            self.lut += (self.partials > 0) * (2 * _CONTROL + 4 * recurrence.sum.dtype.bits)

    def _held(self, order: Order, counts: Column) -> Column:
        """LUTs and block RAMs for the scalars that become arrays when a loop moves out across them."""
        band, area = self.stage.band, np.zeros((2, len(self)))
        for local, around in self.stage.body.locals.items():
            if local in self.stage.body.written and not local.shape:
                words, crossed = self.tiles.lanes(), np.zeros(len(self), bool)
                for depth in order.depths:
                    if band[depth] in around:
                        words = words * np.where(crossed, counts[:, depth], 1)
                    else:
                        crossed |= counts[:, depth] > 1
                copies = self.tiles.lanes(*(loop.var for loop in around))
                area += copies * np.array(ram_area(words, local.dtype.bits, self._costs.fabric))
        return area


@cache
def _fused_figures(dtype: Float, lanes: int, costs: Costs, factors: int, scaled: bool) -> list[list[int]]:
    cost = fused_sum_cost(dtype, lanes, costs.fabric, costs.mhz, factors == 2, scaled)
    return [[unit.dsp, unit.lut, unit.latency] for unit in (cost.dot, cost.scale, cost.accumulate)]


def choices(stage: Stage, budget: Area, others: Collection[int]) -> tuple[Column, Column]:
    """The factors and the interval of each plan. The first is the nest as it is written."""
    if not stage.is_open:
        asked = [loop.pipeline.ii for loop in stage.loops if loop.pipeline]
        given = [[stage.unrolled[loop.var] for loop in stage.band]]
        return np.array(given, int), np.array([max([1, *asked])])
    everywhere = {loop.var for loop in stage.band}
    lane = sum((o.cost.area for o in stage.body.operators if everywhere <= o.moves_with), Area(0, 4))
    for total in stage.body.sums:
        lane += Area(sum(len(term.factors) - 1 for term in total.terms), 2 * total.dtype.bits)
    most = min(budget.lut / lane.lut, budget.dsp / lane.dsp if lane.dsp else _MOST_LANES, _MOST_LANES)
    tiled = tilings(stage, max(int(most), 1), others)
    factors = np.concatenate([tiled[:1], tiled, np.repeat(tiled[:1], len(_INTERVALS), axis=0)])
    return factors, np.array([1] * (1 + len(tiled)) + list(_INTERVALS))
