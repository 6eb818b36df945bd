"""The cycles in which a process that never waits would use each of its FIFOs."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import islpy as isl

from allo_like.analysis.affine import Parameters, Writer
from allo_like.ir.expr import Expr, Var
from allo_like.ir.linear import Linear
from allo_like.ir.symbols import Symbol
from hls_backends.rtl.control import Repeat, Steps, all_steps, cycles, is_predictable
from hls_backends.rtl.graph import Bank, Kind
from hls_backends.rtl.regions import Region


@dataclass(frozen=True, eq=False)
class Beats:
    """A FIFO is used in the cycles `first + pattern`, counted from the process's first cycle."""

    first: int
    pattern: isl.Set

    @cached_property
    def least_gap(self) -> float:
        gaps = self.pattern.lex_lt_set(self.pattern).deltas()
        return math.inf if gaps.is_empty() else int(gaps.dim_min_val(0).to_python())

    @cached_property
    def length(self) -> int:
        """From the first use to the last, in cycles."""
        return int(self.pattern.dim_max_val(0).to_python()) + 1


Tempo = dict[tuple[Bank, Kind], Beats]


def tempo_of(steps: Steps) -> Tempo | None:
    """None unless every cycle of the process is known in advance."""
    if not all(isinstance(step, Region | Repeat) and is_predictable(step) for step in all_steps(steps)):
        return None
    uses: dict[tuple[Bank, Kind], list[isl.Set | None]] = defaultdict(list)
    _collect(steps, Linear({}), [], uses)
    tempo: Tempo = {}
    for end, parts in uses.items():
        times = isl.Set("{ [t] : false }")
        for part in parts:
            if part is None:
                return None
            times = times.union(part)
        if not times.is_empty():
            first = int(times.dim_min_val(0).to_python())
            tempo[end] = Beats(first, times.apply(isl.Map(f"{{ [t] -> [t - {first}] }}")).coalesce())
    return tempo


def _collect(
    steps: Steps, start: Linear, counters: list[Symbol], uses: dict[tuple[Bank, Kind], list[isl.Set | None]]
) -> None:
    for step in steps:
        if isinstance(step, Repeat):
            assert step.var
            turn = Linear({Var(step.var): 1}, -step.first) * round(cycles(step.body))
            _collect(step.body, start + turn, [*counters, step.var], uses)
        else:
            assert isinstance(step, Region)
            graph, iteration = step.table.problem.graph, Linear({})
            for counter in graph.counters:
                iteration = iteration * (counter.stop.lo - counter.first) + Linear(
                    {Var(counter.symbol): 1}, -counter.first
                )
            symbols = [*counters, *(counter.symbol for counter in graph.counters)]
            for node in graph.of_kind(Kind.GET, Kind.PUT):
                time = start + iteration * step.table.ii + step.table.start[node]
                uses[node.bank, node.kind] += [_times(time, symbols, guard) for guard in node.guards]
        start += round(cycles((step,)))


def _times(time: Linear, symbols: list[Symbol], guard: Expr) -> isl.Set | None:
    names = {symbol: f"i{depth}" for depth, symbol in enumerate(symbols)}
    writer = Writer(Parameters(), names, lambda _: False)
    constraints = [f"{Var(symbol).lo} <= {name} <= {Var(symbol).hi}" for symbol, name in names.items()]
    constraints += [writer.condition(guard), f"t = {writer.sum(time)}"]
    times = isl.Set(writer.text(f"[{', '.join(['t', *names.values()])}]", constraints))
    return times.project_out(isl.dim_type.set, 1, len(names)) if writer.exact else None
