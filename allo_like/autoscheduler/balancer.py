"""Chooses a plan for each stage, so that the design is as fast as its budget allows.

Stages pull on each other through shared units, shared banks and the budget, so none can be chosen alone.
Each trial fixes the plan of the stage with the most work, fits the others to it by the product of area and
time, and then spends what is left of the budget, one stage at a time.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from allo_like.analysis.points import Column
from allo_like.autoscheduler.budgets import excess_of, shares_of
from allo_like.autoscheduler.outline import Outline
from allo_like.autoscheduler.plans import Plan, Plans, choices
from allo_like.autoscheduler.stages import Stage
from allo_like.autoscheduler.tiles import best_of_each_size, tight_factors
from allo_like.autoscheduler.totals import Choice, Figure, Totals
from allo_like.hardware.devices import Area

#: Of one stage, after those that waste the most are dropped.
_MOST_PLANS = 2500
#: Beyond these, compiling would take far longer than any gain is worth.
_MOST_BANKS, _MOST_CROSSINGS = 4096, 1500
#: A design is worth twice the share of its budget, or twice the LUTs, if it is faster by 2 to this power.
_THRIFT, _LUT_THRIFT = 0.01, 0.03
#: Evaluations of a whole table, times the stages, that the trials of one search may take.
_EFFORT = 900

Rows = dict[Stage, int]


@dataclass(frozen=True)
class Outcome:
    rows: Rows
    totals: Totals
    #: How far it is over the budget; 0 if it fits.
    excess: float
    score: float

    @property
    def rank(self) -> tuple[float, float]:
        return self.excess, self.score


class Balancer:
    def __init__(self, outline: Outline, budget: Area, shares_multipliers: bool) -> None:
        self.outline, self.budget = outline, budget
        lengths = {length for stage in outline.stages for length, _ in stage.lengths if stage.is_open}
        common = {factor for length in lengths for factor in tight_factors(length)}
        self.tables = {stage: self._table(stage, common, shares_multipliers) for stage in outline.stages}
        #: The plans that a primitive has refused, or that the compiler could not keep up with.
        self._banned = {stage: np.zeros(len(table), bool) for stage, table in self.tables.items()}
        self.plain: Rows = dict.fromkeys(outline.stages, 0)
        free = (stage for stage, table in self.tables.items() if len(table) > 1)
        self._free = sorted(free, key=lambda stage: -self.tables[stage].cycles[0])

    def _table(self, stage: Stage, common: Collection[int], shares: bool) -> Plans:
        outline = self.outline
        factors, asked = choices(stage, self.budget, common)
        plans = Plans(stage, outline.arrays, outline.costs, factors, asked, shares and stage.is_open)
        alone = Totals(outline, {stage: plans}, {stage: slice(None)}, self.budget)
        is_small = factors.prod(axis=1) == 1
        (rows,) = np.nonzero(is_small | (plans.is_valid & (self._excess(alone) == 0)))
        waste = np.where(is_small, 0, plans.cycles * self._load(alone))
        rows = rows[best_of_each_size(plans.cycles[rows], waste[rows], _MOST_PLANS)]
        return Plans(
            stage, outline.arrays, outline.costs, factors[rows], asked[rows], shares and stage.is_open
        )

    def restart(self, budget: Area, may_slow_down: bool) -> None:
        """For another search, under a budget no larger than the first."""
        self.budget = budget
        self._banned = {
            stage: ((table.cycles > table.cycles[0]) | (table.asked > table.asked[0])) & (not may_slow_down)
            for stage, table in self.tables.items()
        }

    def totals(self, choice: Choice) -> Totals:
        return Totals(self.outline, self.tables, choice, self.budget)

    def outcome(self, rows: Rows) -> Outcome:
        totals = self.totals(rows)
        return Outcome(rows, totals, float(self._excess(totals)), float(self._score(totals, _THRIFT)))

    def plans(self, rows: Rows) -> dict[Stage, Plan | None]:
        """None for a stage that stays as it is written."""
        return {stage: self.tables[stage][row] if row else None for stage, row in rows.items()}

    def ban(self, stage: Stage, row: int) -> None:
        """Rules out the plan, and those that unroll the same loops in the same order."""
        table = self.tables[stage]
        unrolled = table.tiles.factors > 1
        alike = (unrolled == unrolled[row]).all(axis=1) & (table.order == table.order[row])
        self._banned[stage][1:] |= (alike & (table.asked == table.asked[row]))[1:]

    def _excess(self, totals: Totals) -> Figure:
        limits = [totals.most_banks / _MOST_BANKS, totals.crossings / _MOST_CROSSINGS]
        return excess_of([*shares_of(totals.area, self.budget), *limits])

    def _load(self, totals: Totals) -> Figure:
        """The share of the scarcest resource, and a little of the others."""
        dsp, lut, bram = shares_of(totals.area, self.budget)
        others = dsp + lut + bram + totals.banks / _MOST_BANKS + totals.crossings / _MOST_CROSSINGS
        return np.maximum(np.maximum(dsp, lut), bram) + 0.1 * others

    def _score(self, totals: Totals, thrift: float) -> Figure:
        return totals.cycles * self._load(totals) ** thrift * totals.area.lut**_LUT_THRIFT

    def _ranks(self, rows: Rows, stage: Stage, thrift: float) -> tuple[Column, Column]:
        """The excess and the score with each plan of the stage."""
        totals = self.totals({**rows, stage: slice(None)})
        excess = np.where(self._banned[stage], np.inf, np.round(self._excess(totals), 6))
        return excess, np.broadcast_to(self._score(totals, thrift), excess.shape)

    def _fitted(self, rows: Rows, stages: Iterable[Stage], thrift: float) -> Rows:
        for stage in stages:
            excess, scores = self._ranks(rows, stage, thrift)
            rows = {**rows, stage: int(np.where(excess == excess.min(), scores, np.inf).argmin())}
        return rows

    def _polished(self, rows: Rows) -> Outcome:
        for thrift in (0.4, _THRIFT, _THRIFT):
            rows = self._fitted(rows, self._free[::-1] if thrift > _THRIFT else self._free, thrift)
        return self.outcome(rows)

    def best(self) -> Outcome:
        """The fastest that fits, or if none does, the nearest."""
        found = [self.outcome(self.plain), self._polished(self.plain)]
        if len(self._free) > 1:
            trials = max(_EFFORT // ((len(self._free) - 1) * len(self._free)), 8)
            outcomes = self._trials(trials)
            # One that is just over the budget may be a step from the best.
            outcomes.sort(key=lambda outcome: outcome.score * (1 + 3 * outcome.excess))
            found += [*outcomes, *(self._polished(outcome.rows) for outcome in outcomes[: 2 + trials // 25])]
        return min(found, key=lambda outcome: outcome.rank)

    def _trials(self, count: int) -> list[Outcome]:
        """First one plan of each speed for the leading stage, and then many near the speed that does best."""
        lead, *others = self._free
        fixed = {stage: 0 for stage in self.plain if stage not in self._free}
        excess, waste = self._ranks(fixed, lead, 1.0)
        cycles, (rows,) = self.tables[lead].cycles, np.nonzero(excess == 0)
        rows = rows[cycles[rows] < 8 * len(self._free) * cycles[rows].min(initial=np.inf)]
        seeds = rows[best_of_each_size(cycles[rows] ** 0.5, waste[rows], min(count // 3, 18))]
        outcomes: list[Outcome] = []
        for _ in range(3 if len(seeds) else 0):
            outcomes += [self.outcome(self._fitted({**fixed, lead: int(row)}, others, 1.0)) for row in seeds]
            speed = cycles[min(outcomes, key=lambda outcome: outcome.rank).rows[lead]]
            rows = np.setdiff1d(rows, seeds)
            near = rows[(cycles[rows] > 0.7 * speed) & (cycles[rows] < 1.3 * speed)]
            seeds = near[best_of_each_size(cycles[near] ** 3, waste[near], count * 2 // 3)]
        return outcomes
