"""What a design may use of a device, and how stages that run at once share it."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, Protocol, TypeVar

import numpy as np

from allo_like.errors import ConfigError, ScheduleError
from allo_like.hardware.devices import Area, Device


class BudgetError(ScheduleError):
    """No design fits the budget. `smallest` is one that would do."""

    smallest: Area


class Usage(Protocol):
    """An area. Each figure is a number, or an array with one for each of several designs."""

    @property
    def dsp(self) -> Any: ...

    @property
    def lut(self) -> Any: ...

    @property
    def bram(self) -> Any: ...


class Option(Protocol):
    """One way to build a stage."""

    @property
    def cycles(self) -> float: ...

    @property
    def area(self) -> Area: ...


Chosen = TypeVar("Chosen", bound=Option)


def budget_for(device: Device, dsp: int | None, lut: int | None, bram: int | None) -> Area:
    """The device's own resources, where none is given."""
    given = {"dsp": dsp, "lut": lut, "bram": bram}
    for name, limit in asdict(device.capacity).items():
        value = given[name]
        if value is None:
            given[name] = limit
        elif not isinstance(value, numbers.Integral) or isinstance(value, bool) or value < 0:
            raise ConfigError(f"{name} is a count of at least 0, not {value!r}")
        elif value > limit:
            raise ConfigError(
                f"{name}={value} is more than {device.name} has",
                remedy=f"give at most {limit}, or name a larger device",
            )
    return Area(*(int(value or 0) for value in given.values()))


def shares_of(area: Usage, budget: Area) -> list[Any]:
    """The part of each resource that the area takes. Half a unit stands in for a budget of none."""
    # DSPs are shared out in fractions, whose sum may be a rounding error too high.
    pairs = ((area.dsp - 1e-6, budget.dsp), (area.lut, budget.lut), (area.bram, budget.bram))
    return [used / max(limit, 0.5) for used, limit in pairs]


def excess_of(shares: Iterable[Any]) -> Any:
    """0 if no share is over its limit."""
    return sum(np.maximum(share - 1, 0) for share in shares)


def refusal(name: str, smallest: Area, budget: Area) -> BudgetError:
    needed = {key: math.ceil(value) for key, value in asdict(smallest).items()}
    short = {key: limit for key, limit in asdict(budget).items() if needed[key] > limit}
    error = BudgetError(
        f"no design of {name} fits {', '.join(f'{key}={limit}' for key, limit in short.items())}",
        remedy=f"the smallest budget that fits is {', '.join(f'{key}={needed[key]}' for key in short)}",
    )
    error.smallest = Area(*(max(needed[key], limit) for key, limit in asdict(budget).items()))
    return error


def balance(options: Sequence[Sequence[Chosen]], budget: Area, name: str = "the pipeline") -> list[Chosen]:
    """One option for each stage of a pipeline, so that the slowest is as fast as the budget allows.

    No stage is larger than that interval needs. Raises `BudgetError` if even the smallest do not fit.
    """
    # Each weighting prices one resource far above the others, in case that one runs out first.
    weightings = [(1.0, 1.0, 1.0), (1.0, 0.01, 0.01), (0.01, 1.0, 0.01), (0.01, 0.01, 1.0)]
    shares = {id(option): shares_of(option.area, budget) for stage in options for option in stage}

    def total(chosen: Sequence[Chosen]) -> Area:
        return sum((option.area for option in chosen), Area())

    def cheapest(interval: float, weights: Sequence[float]) -> list[Chosen]:
        def price(option: Chosen) -> tuple[float, float]:
            return sum(map(float.__mul__, weights, shares[id(option)])), option.cycles

        return [
            min((option for option in stage if option.cycles <= interval), key=price) for stage in options
        ]

    def smallest(interval: float) -> list[Chosen]:
        choices = (cheapest(interval, weights) for weights in weightings)
        return min(choices, key=lambda chosen: max(shares_of(total(chosen), budget)))

    floor = max((min(option.cycles for option in stage) for stage in options), default=0)
    intervals = sorted({floor, *(o.cycles for stage in options for o in stage if o.cycles > floor)})
    best = smallest(intervals[-1])
    if not total(best).fits(budget):
        raise refusal(name, total(best), budget)
    low, high = 0, len(intervals) - 1
    while low < high:
        middle = (low + high) // 2
        chosen = smallest(intervals[middle])
        if total(chosen).fits(budget):
            best, high = chosen, middle
        else:
            low = middle + 1
    return best
