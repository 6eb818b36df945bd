"""The search: price every form, apply the best, and check it against the Verilog back end's own timetable."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from allo_like import progress
from allo_like.autoscheduler.application import apply_layouts, apply_plan, describe
from allo_like.autoscheduler.balancer import Balancer, Outcome
from allo_like.autoscheduler.budgets import BudgetError, budget_for, excess_of, refusal, shares_of
from allo_like.autoscheduler.forms import forms
from allo_like.autoscheduler.naming import last_first
from allo_like.autoscheduler.outline import Outline
from allo_like.autoscheduler.stages import Stage
from allo_like.autoscheduler.systolic import fastest_grid
from allo_like.customize import customize
from allo_like.errors import KernelError, ScheduleError
from allo_like.hardware.devices import Area, Device, device_named, require_clock
from allo_like.hardware.estimates import Estimate, Share
from allo_like.hardware.operators import Costs
from allo_like.ir.visit import loops_in
from allo_like.schedule.schedule import Schedule

Kernel = Callable[..., Any] | str | Schedule

#: The checks of one search may compile so many memory accesses or multipliers. A larger design has only
#: the model's figures.
_CHECKED_ACCESSES = 2000
_MOST_ATTEMPTS = 8
_CLEAR_GAIN = 0.7
#: A tile that drives an operand into more lanes gives way to a systolic array at most so much slower.
_MOST_FAN_OUT, _ARRAY_SLACK = 16, 1.05
#: Each budget of `candidates` is this part of the design before.
_STEP = 0.65


@dataclass(frozen=True)
class Candidate:
    schedule: Schedule
    estimate: Estimate

    @property
    def area(self) -> Area:
        return Area(self.estimate.dsp, self.estimate.lut, self.estimate.bram)


@dataclass(frozen=True)
class _Trial:
    """A design that has been applied."""

    candidate: Candidate
    #: The back end's count, or else the model's.
    cycles: float
    score: float
    #: The stages whose pipelines came out slower than planned.
    laggards: list[Stage]
    is_counted: bool
    #: An operand goes to so many lanes that its wires may limit the clock.
    is_far_flung: bool


def autoschedule(
    kernel: Kernel,
    device: str = "ecp5-85f",
    *,
    dsp: int | None = None,
    lut: int | None = None,
    bram: int | None = None,
    frequency: float = 100,
) -> Schedule:
    """The fastest schedule found that fits the budget, which by default is the whole device.

    `kernel` may be a schedule, which is left as it is; nests that have directives keep them.
    The result's `cost_estimate` has the expected cycles and area. Raises `BudgetError` if nothing fits.
    """
    target = device_named(device)
    budget = budget_for(target, dsp, lut, bram)
    with progress.task("Autoscheduling"):
        return _Search(kernel, target, frequency, budget).best(budget).schedule


def candidates(
    kernel: Kernel,
    device: str = "ecp5-85f",
    *,
    dsp: int | None = None,
    lut: int | None = None,
    bram: int | None = None,
    frequency: float = 100,
) -> list[Candidate]:
    """The best schedules for ever smaller budgets, from the smallest to the fastest."""
    target = device_named(device)
    budget = budget_for(target, dsp, lut, bram)
    with progress.task("Autoscheduling") as task:
        search = _Search(kernel, target, frequency, budget)
        found = [search.best(budget)]
        while True:
            task.detail, last = f"{len(found)} designs", found[-1].area
            try:
                found.append(search.best(replace(budget, lut=math.floor(last.lut * _STEP))))
            except BudgetError as error:
                if error.smallest.lut < 0.95 * last.lut:
                    found.append(search.best(error.smallest))
                return found[::-1]


class _Search:
    def __init__(self, kernel: Kernel, device: Device, mhz: float, budget: Area) -> None:
        require_clock(device, mhz)
        self._start = kernel.copy() if isinstance(kernel, Schedule) else customize(kernel)
        self._configs = {"device": device.name, "frequency": mhz}
        self._forms: dict[Balancer, Schedule] = {}
        for schedule, outline in forms(self._start, Costs(device.fabric, mhz)):
            for shares in (False, True)[: 1 + _could_share(outline)]:
                self._forms[Balancer(outline, budget, shares)] = schedule
        self._spent = 0.0
        first = next(iter(self._forms))
        self._plain = self._tried(first, first.outcome(first.plain))

    def best(self, budget: Area) -> Candidate:
        self._spent = 0.0
        trials = [self._plain]
        floor = self._plain.cycles if self._plain.candidate.area.fits(budget) else math.inf
        for balancer in self._forms:
            balancer.restart(budget, may_slow_down=floor == math.inf)
        outcomes = {balancer: balancer.best() for balancer in self._forms}
        for _ in range(_MOST_ATTEMPTS):
            balancer = min(outcomes, key=lambda each: outcomes[each].rank)
            outcome = outcomes.pop(balancer)
            known = [t.score for t in trials if t is not self._plain and t.candidate.area.fits(budget)]
            if known and (outcome.excess or outcome.score > 0.98 * min(known)):
                break
            is_covered = known or floor < math.inf
            if is_covered and self._spent and self._spent + _effort(balancer, outcome) > _CHECKED_ACCESSES:
                break
            if self._attempt(balancer, outcome, budget, trials):
                outcomes[balancer] = balancer.best()
            if not outcomes:
                break
        fitting = [trial for trial in trials if trial.candidate.area.fits(budget) and trial.cycles <= floor]
        if not fitting:
            nearest = min(
                (t.candidate.area for t in trials), key=lambda area: excess_of(shares_of(area, budget))
            )
            raise refusal(self._start.top_func_name, nearest, budget)
        winner = min(fitting, key=lambda trial: trial.score * (1 + 0.1 * (trial is self._plain)))
        array = self._array(budget, min(_ARRAY_SLACK * winner.cycles, floor)) if winner.is_far_flung else None
        best = array or winner.candidate
        best.schedule.cost_estimate = best.estimate
        return best

    def _array(self, budget: Area, most_cycles: float) -> Candidate | None:
        balancer, written = next(iter(self._forms.items()))
        grid = fastest_grid(balancer.outline, budget)
        if grid is None or grid.cycles > most_cycles:
            return None
        schedule = written.copy()
        try:
            grid.apply(schedule)
            hardware: Any = schedule.build("verilog", configs=self._configs)
        except (ScheduleError, KernelError):
            return None
        report = hardware.report
        found = Candidate(
            schedule, grid.estimate(report.estimated_cycles or grid.cycles, report.estimated_dsp)
        )
        stores_operands = any(memory.kind == "ram" for memory in report.memories)
        is_as_planned = (
            all(x.ii == 1 for x in report.loops) and not stores_operands and found.area.fits(budget)
        )
        return found if is_as_planned and (report.estimated_cycles or 0) <= most_cycles else None

    def _attempt(self, balancer: Balancer, outcome: Outcome, budget: Area, trials: list[_Trial]) -> bool:
        """Adds the design to the trials. Returns whether the balancer has learnt enough to try again."""
        try:
            trial = self._tried(balancer, outcome)
        except _RefusedPlanError as refused:
            balancer.ban(refused.stage, outcome.rows[refused.stage])
            return True
        for stage in trial.laggards:
            balancer.ban(stage, outcome.rows[stage])
        # Without the back end's count, only a clear gain over the plain kernel is trusted.
        is_clear = not trial.laggards and trial.cycles < _CLEAR_GAIN * self._plain.cycles
        if trial.is_counted or is_clear or not self._plain.candidate.area.fits(budget):
            trials.append(trial)
        is_over = not outcome.excess and trial.candidate.area.dsp > budget.dsp
        if is_over:
            unforeseen = trial.candidate.area.dsp - float(outcome.totals.area.dsp)
            balancer.budget = replace(
                budget, dsp=max(min(budget.dsp - unforeseen, balancer.budget.dsp - 1), 0)
            )
        return is_over or bool(trial.laggards)

    def _tried(self, balancer: Balancer, outcome: Outcome) -> _Trial:
        schedule, plans = self._forms[balancer].copy(), balancer.plans(outcome.rows)
        for stage in last_first(balancer.outline.stages):
            try:
                apply_plan(schedule, stage, plans[stage])
            except ScheduleError as error:
                raise _RefusedPlanError(stage) from error
        apply_layouts(schedule, outcome.totals)
        estimate, cycles = _estimate(balancer, outcome), float(outcome.totals.cycles)
        laggards: list[Stage] = []
        counted = None
        if report := self._report(schedule, balancer, outcome):
            counted = report.estimated_cycles
            estimate = replace(estimate, dsp=report.estimated_dsp, cycles=counted or estimate.cycles)
            if counted is None or counted > 1.03 * cycles:
                laggards = _laggards(balancer, outcome, report)
            cycles = counted or cycles
        score = outcome.score * cycles / float(outcome.totals.cycles)
        fan_out = max((balancer.tables[stage].fan_out[row] for stage, row in outcome.rows.items()), default=1)
        candidate = Candidate(schedule, estimate)
        return _Trial(candidate, cycles, score, laggards, counted is not None, fan_out > _MOST_FAN_OUT)

    def _report(self, schedule: Schedule, balancer: Balancer, outcome: Outcome) -> Any:
        """None for a design that is too large to compile in good time, or that Verilog cannot take."""
        if _size(balancer, outcome) > _CHECKED_ACCESSES:
            return None
        self._spent += _effort(balancer, outcome)
        try:
            hardware: Any = schedule.build("verilog", configs=self._configs)
        except KernelError:
            return None
        return hardware.report


class _RefusedPlanError(Exception):
    def __init__(self, stage: Stage) -> None:
        super().__init__(stage.name)
        self.stage = stage


def _could_share(outline: Outline) -> bool:
    """Whether two nests of one process multiply integers."""

    def multiplies(stage: Stage) -> bool:
        return stage.is_open and any(o.cost.multiplies and not o.cost.unit for o in stage.body.operators)

    return any(sum(map(multiplies, process.stages)) > 1 for process in outline.processes)


def _size(balancer: Balancer, outcome: Outcome) -> float:
    """A tile shares its operands, so it may have far more multipliers to compile than memory accesses."""
    multipliers = sum(balancer.tables[stage].multipliers[row] for stage, row in outcome.rows.items())
    return max(float(outcome.totals.accesses), float(multipliers))


def _effort(balancer: Balancer, outcome: Outcome) -> float:
    """Of compiling the design, in memory accesses."""
    return _size(balancer, outcome) + float(outcome.totals.crossings)


def _laggards(balancer: Balancer, outcome: Outcome, report: Any) -> list[Stage]:
    planned = {
        stage: (balancer.tables[stage].longest_interval[row], {loop.span for loop in loops_in(stage.block)})
        for stage, row in outcome.rows.items()
    }
    found: list[Stage] = []
    for loop in report.loops:
        owners = [stage for stage, (_, spans) in planned.items() if loop.span in spans]
        if all(loop.ii > planned[stage][0] for stage in owners):
            found += [stage for stage in owners if outcome.rows[stage]]
    return found


def _estimate(balancer: Balancer, outcome: Outcome) -> Estimate:
    totals, plans, outline = outcome.totals, balancer.plans(outcome.rows), balancer.outline
    shares = []
    for stage in (stage for stage in outline.stages if stage.loops):
        table, row, part = balancer.tables[stage], outcome.rows[stage], totals.parts[stage]
        points = float(stage.shape[0].prod(axis=1) @ stage.shape[1])
        multipliers = math.ceil(table.multipliers[row] / table.interval[row])
        work = round(points * stage.products)
        figures = (
            round(table.cycles[row]),
            work,
            multipliers,
            round(float(part.dsp), 1),
            round(float(part.lut)),
        )
        shares.append(Share(stage.name, stage.loops[0].span, describe(stage, plans[stage]), *figures))
    is_exact = all(stage.is_exact for stage in outline.stages)
    dsp, lut, bram = (math.ceil(used - 1e-6) for used in (totals.area.dsp, totals.area.lut, totals.area.bram))
    cycles = round(float(totals.cycles)) if is_exact else None
    return Estimate(cycles, dsp, lut, bram, int(totals.banks), tuple(shares))
