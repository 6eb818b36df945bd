"""The cycles in which a process that never waits would use each of its FIFOs.

A loop bound may be a `Dim`. A cycle is then a polynomial in the sizes, which ISL cannot hold, so it is a
point instead: one coordinate for each loop whose stride depends on a size, and a last one in cycles.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import islpy as isl

from allo_like.analysis.affine import Parameters, Writer
from allo_like.analysis.polynomials import Polynomial
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.linear import linear
from allo_like.ir.printer import expr_text
from allo_like.ir.sizes import is_size
from allo_like.ir.stmt import Block, For, Store, While
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.visit import named_buffers, symbols_in, transform_expr, walk
from hls_backends.rtl.planning.control import Repeat, Steps
from hls_backends.rtl.planning.regions import Region
from hls_backends.rtl.scheduling.banks import Bank
from hls_backends.rtl.scheduling.graph import Kind


@dataclass(frozen=True, eq=False)
class Beats:
    """A FIFO is used in the cycles `first + pattern`, counted from the process's first cycle."""

    first: int
    pattern: isl.Set
    #: The cycles before the pattern, and those for a step of each coordinate but the last.
    scale: tuple[Polynomial, ...]
    #: The values that the sizes in `pattern` can have.
    context: isl.Set

    def is_like(self, other: Beats) -> bool:
        """Whether both have one rhythm, whatever the sizes are."""
        return self.scale == other.scale and bool(
            self.pattern.intersect_params(other.context).is_equal(
                other.pattern.intersect_params(self.context)
            )
        )

    @cached_property
    def least_gap(self) -> float:
        """No two uses are closer."""
        cycles = self.pattern.project_out(isl.dim_type.set, 0, len(self.scale) - 1)
        gaps = cycles.lex_lt_set(cycles).deltas()
        if len(self.scale) > 1:
            writer = _writer({})
            onward = isl.Map(writer.text("[s] -> [t]", [f"t = s + {writer.sum(self.scale[-1].linear())}"]))
            gaps = gaps.union(isl.Map.from_domain_and_range(cycles, cycles.apply(onward)).deltas())
        return math.inf if gaps.is_empty() else max(1, _least(gaps))

    @cached_property
    def length(self) -> float:
        """From the first use to the last, in cycles, at most."""
        return math.inf if len(self.scale) > 1 else 1 - _least(self.pattern.neg())


Tempo = dict[tuple[Bank, Kind], Beats]


@dataclass(frozen=True)
class _Loop:
    symbol: Symbol
    first: int
    trips: Polynomial
    #: The cycles from one iteration to the next.
    stride: Polynomial


@dataclass(frozen=True)
class _Use:
    #: In the first iteration of all the loops.
    start: Polynomial
    loops: tuple[_Loop, ...]
    guard: Expr


class _UnsteadyError(Exception):
    """Data decides how long a step takes."""


def tempo_of(steps: Steps, body: Block) -> Tempo | None:
    """None unless the sizes alone decide every cycle of the process. `steps` are the plan of `body`."""
    timer = _Timer(body)
    uses: dict[tuple[Bank, Kind], list[_Use]] = defaultdict(list)
    try:
        for end, use in timer.uses(steps, Polynomial.of(0), ()):
            uses[end].append(use)
        return {end: beats for end, own in uses.items() if (beats := _beats(own))}
    except _UnsteadyError:
        return None


class _Timer:
    def __init__(self, body: Block) -> None:
        stores = [stmt for stmt in walk(body) if isinstance(stmt, Store)]
        mentions = Counter(buffer for stmt in walk(body) for buffer in named_buffers(stmt))
        #: The registers that hold a size: each is declared, and stored once.
        self._held: dict[Buffer, Expr] = {}
        for store in (store for store in stores if not store.index and mentions[store.buffer] == 2):
            if is_size(value := self._seen_through(store.value)):
                self._held[store.buffer] = value

    def _seen_through(self, value: Expr) -> Expr:
        return transform_expr(value, lambda e: self._held.get(e.buffer, e) if isinstance(e, Load) else e)

    def _trips(self, loop: For | While) -> Polynomial:
        if isinstance(loop, While):
            raise _UnsteadyError
        stop = self._seen_through(loop.stop)
        if not (isinstance(stop, Const) or is_size(stop)) or linear(stop).lo <= loop.start.lo:
            raise _UnsteadyError
        return Polynomial.of(stop) - loop.start.lo

    def cycles(self, steps: Steps) -> Polynomial:
        total = Polynomial.of(0)
        for step in steps:
            if isinstance(step, Repeat) and step.flag is None:
                total += self._trips(step.source) * self.cycles(step.body)
            elif isinstance(step, Region) and (not step.loops or step.table.problem.graph.counted):
                iterations = math.prod(map(self._trips, step.loops), start=Polynomial.of(1))
                total += (iterations - 1) * step.table.ii + step.table.depth
            else:
                raise _UnsteadyError
        return total

    def uses(
        self, steps: Steps, start: Polynomial, around: tuple[_Loop, ...]
    ) -> Iterator[tuple[tuple[Bank, Kind], _Use]]:
        for step in steps:
            length = self.cycles((step,))
            if isinstance(step, Repeat):
                assert step.var
                loop = _Loop(step.var, step.first, self._trips(step.source), self.cycles(step.body))
                yield from self.uses(step.body, start, (*around, loop))
            else:
                assert isinstance(step, Region)
                graph, stride = step.table.problem.graph, Polynomial.of(step.table.ii)
                loops: list[_Loop] = []
                for counter, source in reversed(list(zip(graph.counters, step.loops, strict=True))):
                    loops.insert(0, _Loop(counter.symbol, counter.first, self._trips(source), stride))
                    stride *= loops[0].trips
                for node in graph.of_kind(Kind.GET, Kind.PUT):
                    if node.tries:
                        raise _UnsteadyError
                    when = start + step.table.start[node]
                    yield from (
                        ((node.bank, node.kind), _Use(when, (*around, *loops), g)) for g in node.guards
                    )
            start += length


def _beats(uses: Sequence[_Use]) -> Beats | None:
    """None if the uses never happen."""
    tested = set(symbols_in(*(use.guard for use in uses)))
    parts = [_times(replace(use, loops=_merged(use.loops, tested))) for use in uses]
    times, scale, context = parts[0]
    for more, own_scale, own_context in parts[1:]:
        if own_scale != scale:
            raise _UnsteadyError
        times, context = times.union(more), context.intersect(own_context)
    if times.is_empty():
        return None
    outer = "".join(f"c{n}, " for n in range(len(scale) - 1))
    first = _least(times.project_out(isl.dim_type.set, 0, len(scale) - 1))
    pattern = times.intersect_params(context).apply(isl.Map(f"{{ [{outer}t] -> [{outer}t - {first}] }}"))
    return Beats(first, pattern.coalesce(), scale, context)


def _merged(loops: Sequence[_Loop], tested: set[Symbol]) -> tuple[_Loop, ...]:
    """Neighbours that no guard tells apart count as one, so that a nest equals the loop over its product."""
    merged: list[_Loop] = []
    for loop in loops:
        outer = merged[-1] if merged else None
        if (
            outer
            and tested.isdisjoint((outer.symbol, loop.symbol))
            and outer.stride == loop.stride * loop.trips
        ):
            loop = replace(loop, trips=merged.pop().trips * loop.trips)
        merged.append(loop)
    return tuple(merged)


def _times(use: _Use) -> tuple[isl.Set, tuple[Polynomial, ...], isl.Set]:
    names = {loop.symbol: f"i{depth}" for depth, loop in enumerate(use.loops)}
    writer = _writer(names)
    counts = [f"(i{depth} - {loop.first})" for depth, loop in enumerate(use.loops)]
    pairs = list(zip(counts, use.loops, strict=True))
    constraints = [f"0 <= {count} < {writer.sum(loop.trips.linear())}" for count, loop in pairs]
    sized = [(count, loop.stride) for count, loop in pairs if loop.stride.has_sizes]
    constraints += [f"c{n} = {count}" for n, (count, _) in enumerate(sized)]
    cycle = [f"{loop.stride.constant}*{count}" for count, loop in pairs if not loop.stride.has_sizes]
    constraints += [writer.condition(use.guard), f"t = {' + '.join([*cycle, str(use.start.constant)])}"]
    if not writer.exact:
        raise _UnsteadyError
    coordinates = [*(f"c{n}" for n in range(len(sized))), "t"]
    times = isl.Set(writer.text(f"[{', '.join([*coordinates, *names.values()])}]", constraints))
    scale = (use.start - use.start.constant, *(stride for _, stride in sized))
    return times.project_out(isl.dim_type.set, len(coordinates), len(names)), scale, isl.Set(writer.context())


class _Sizes(Parameters):
    """Each process has its own symbol for a `Dim`, so parameters go by their text."""

    def name(self, expr: Expr) -> str:
        return f"p{expr_text(expr).encode().hex()}"


def _writer(names: Mapping[Symbol, str]) -> Writer:
    return Writer(_Sizes(), names, is_size)


def _least(cycles: isl.Set) -> int:
    return int(cycles.project_out_all_params().dim_min_val(0).to_python())
